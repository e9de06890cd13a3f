"""Which decoder a model folder holds."""

from __future__ import annotations

from pathlib import Path

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.decoder import LstmDecoder
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.lstm.weights import load_lstm
from diverse_asg.decoders.protocol import Decoder
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime


def load_decoder(folder: Path, lexicon: Lexicon, runtime: Runtime) -> Decoder:
    searcher = Searcher(load_lstm(folder, lexicon), lexicon, runtime)
    if not searcher.config.graph:
        raise InputError(f"{folder}: was trained without graphs; it serves as `evaluate diversity --baseline`")
    return LstmDecoder(searcher)
