"""Loads the models that were chosen. This is the one place that knows the decoders by name."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from diverse_asg.decoders.checkpoint import ADAPTER, ModelChoice
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lm.adapter import load_adapter
from diverse_asg.decoders.lm.decoder import LmDecoder
from diverse_asg.decoders.lstm.decoder import LstmDecoder
from diverse_asg.decoders.lstm.network import load_lstm
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import Decoder
from diverse_asg.decoders.server.choice import ServerChoice
from diverse_asg.errors import InputError
from diverse_asg.models.hub import Unavailable
from diverse_asg.models.vision import Vision
from diverse_asg.pipeline.strategies import AskingStrategy, SearchStrategy, Strategy
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.scheduler import Scheduler
from diverse_asg.text import plural
from diverse_asg.vision.detector import Detector

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Models:
    choice: ModelChoice
    lexicon: Lexicon
    vision: Vision
    decoder: Decoder
    strategy: Strategy
    scheduler: Scheduler


def load_models(
    choice: ModelChoice,
    runtime: Runtime,
    server: ServerChoice | None,
    encoder: str | None,
    detector: str | Detector | None,
    language_model: str | None,
    cache: Path | None,
    one_at_a_time: bool,
) -> Models:
    with_server = _connect(server) if server else None  # first, so that a wrong address does not wait for models
    # Neither MPS nor a detector of the caller's need be safe in threads.
    is_shared = runtime.device.type != "mps" and isinstance(detector, str | None)
    scheduler = Scheduler.choose(under_way=runtime.batch) if is_shared else Scheduler.choose(1)
    scheduler = scheduler.for_one_photo() if one_at_a_time and runtime.int8 else scheduler
    runtime, lexicon = replace(runtime, threads=scheduler.onnx_threads), Lexicon.load(choice.folder)
    vision = Vision(lexicon, runtime, encoder, detector, cache, choice.folder)
    if choice.classifier_folder != choice.folder:
        folder, lacks = (choice.classifier_folder, "decoder") if choice.is_shipped else (choice.folder, "classifier")
        log.warning("note: %s holds no %s, so the shipped one is used", folder, lacks)
    try:
        decoder = _load_decoder(choice, lexicon, vision.names.words, runtime, language_model, cache)
    except Unavailable as error:
        remedy = "run `diverse-asg download` with a network; or pass --model fast, which knows far fewer things"
        raise Unavailable(f"{error}; or {remedy}") from None
    models = Models(choice, lexicon, vision, decoder, SearchStrategy(), scheduler)
    return with_server(models) if with_server else models


def _load_decoder(
    choice: ModelChoice,
    lexicon: Lexicon,
    names: Sequence[str],
    runtime: Runtime,
    language_model: str | None,
    cache: Path | None,
) -> Decoder:
    if choice.part == ADAPTER:
        words = [*lexicon.words, *(word for name in names for word in (*name.split(), plural(name).split()[-1]))]
        return LmDecoder(*load_adapter(choice.folder, language_model), runtime, cache, words)
    searcher = Searcher(load_lstm(choice.folder, lexicon), lexicon, runtime.decoding)
    if not searcher.config.graph:
        raise InputError(f"{choice.folder}: was trained without graphs; it serves as `evaluate diversity --baseline`")
    return LstmDecoder(searcher)


def _connect(server: ServerChoice) -> Callable[[Models], Models]:
    """Checks the server now. What it returns has the server write for the local models."""
    from diverse_asg.decoders.server.decoder import ServerDecoder, checked_client  # which no other run needs to import

    client, strategy = checked_client(server), AskingStrategy(server.instruction.is_shipped, repr(server.settings))

    def with_server(local: Models) -> Models:
        scheduler = replace(local.scheduler, waiting=local.scheduler.waiting + server.requests)
        return replace(local, decoder=ServerDecoder(client, local.decoder), strategy=strategy, scheduler=scheduler)

    return with_server
