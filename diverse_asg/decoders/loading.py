"""Loads the decoder that was chosen."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from diverse_asg.decoders.choice import ADAPTER, ModelChoice
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lm.decoder import LmDecoder
from diverse_asg.decoders.lm.weights import load_adapter
from diverse_asg.decoders.lstm.decoder import LstmDecoder
from diverse_asg.decoders.lstm.network import load_lstm
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import Decoder
from diverse_asg.decoders.server.choice import ServerChoice
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import plural


def load_decoder(
    choice: ModelChoice,
    lexicon: Lexicon,
    names: Sequence[str],
    runtime: Runtime,
    language_model: str | None = None,
    cache: Path | None = None,
) -> Decoder:
    if choice.part == ADAPTER:
        words = [*lexicon.words, *(word for name in names for word in (*name.split(), plural(name).split()[-1]))]
        return LmDecoder(*load_adapter(choice.folder, language_model), runtime, cache, words)
    searcher = Searcher(load_lstm(choice.folder, lexicon), lexicon, runtime.decoding)
    if not searcher.config.graph:
        raise InputError(f"{choice.folder}: was trained without graphs; it serves as `evaluate diversity --baseline`")
    return LstmDecoder(searcher)


def connect(server: ServerChoice) -> Callable[[Decoder], Decoder]:
    """Checks the server now. What it returns makes the server's decoder, given the local one."""
    from diverse_asg.decoders.server.decoder import ServerDecoder, checked_client  # which no other run needs to import

    return partial(ServerDecoder, checked_client(server))
