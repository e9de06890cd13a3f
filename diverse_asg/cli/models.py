"""The models that `evaluate` compares."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from diverse_asg.cli.shared import find_sampler, load_captioner
from diverse_asg.decoders.choice import ADAPTER, LSTM, choose_model
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER, Options

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.data.store import Store
    from diverse_asg.decoders.server.choice import ServerChoice
    from diverse_asg.evaluation.methods import Experiment
    from diverse_asg.evaluation.reference_graphs import Decode
    from diverse_asg.runtime.device import Runtime

Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="shipped|fast|DIR", help="Repeatable; each later one is compared with the first."),
]
Baseline = Annotated[Path | None, Option(metavar="shipped|fast|DIR", help="One more model to compare.")]
Load = Callable[[Path | None], "Captioner"]
TOP_PS = (0.5, 0.7, 0.9)


def loader(
    device: str,
    precision: str,
    encoder: str | None,
    detector: str | None,
    language_model: str | None,
    cache: Path | None,
    server: ServerChoice | None,
) -> Load:
    backbones = {"encoder": encoder, "detector": detector, "language_model": language_model, "cache": cache}
    return lambda model: load_captioner(model, device=device, precision=precision, server=server, **backbones)


def by_name(
    models: Sequence[Path] | None,
    baseline: Path | None = None,
    must_fit: Store | None = None,
    server: ServerChoice | None = None,
) -> dict[str, Path | None]:
    """Each model under the name that labels its rows. All are checked now, and not when their turn comes."""
    from diverse_asg.decoders.lexicon import Lexicon

    named: dict[str, Path | None] = {}
    listed: Sequence[Path | None] = models or [None]
    for number, model in enumerate([*listed, baseline] if baseline else listed, 1):
        lexicon = Lexicon.load(choose_model(model).folder)
        if must_fit:
            must_fit.check_fits(lexicon)
        name = str(model or "shipped")
        name = f"{server.model} with {name}" if server and _follows_graphs(model) else name
        named[f"{name} ({number})" if name in named else name] = model
    return named


def plan_experiments(
    load: Load,
    models: Mapping[str, Path | None],
    options: Options,
    samplers: Sequence[str] | None,
    levels: Sequence[float] | None,
    without_graphs: bool,
    top_ps: Sequence[float] | None,
) -> list[Callable[[], Experiment]]:
    """A loader for each model. A later one that was trained without graphs runs beside the first, on its scenes."""
    from diverse_asg.evaluation.methods import BaselineLstm, Experiment, WordSampling

    found = {name: find_sampler(name) for name in samplers or [DEFAULT_SAMPLER]}
    levels, top_ps = sorted(set(levels or [DEFAULT_DIVERSITY])), list(dict.fromkeys(top_ps or TOP_PS))
    first, *later = models
    graphless = {name: choose_model(models[name]).folder for name in later if not _follows_graphs(models[name])}

    def experiment(name: str) -> Experiment:
        captioner = load(models[name])
        baselines: list[tuple[str, WordSampling | BaselineLstm]] = []
        if without_graphs:
            baselines.append((name, WordSampling(captioner, top_ps)))
        if name == first:
            baselines += [(key, BaselineLstm(folder, captioner, top_ps)) for key, folder in graphless.items()]
        return Experiment(captioner, name, options, found, levels, baselines)

    return [partial(experiment, name) for name in models if name not in graphless]


def load_for_control(
    load: Load,
    model: Path | None,
    store: Store,
    runtime: Callable[[], Runtime],
    beam: int,
    detector_boxes: bool,
    server: ServerChoice | None,
) -> tuple[Decode, Callable[[], Captioner] | None]:
    """What decodes the references' graphs, and what loads the whole captioner if the model can be given drawn ones."""
    from diverse_asg.decoders.lexicon import Lexicon
    from diverse_asg.decoders.lstm.search import Searcher
    from diverse_asg.decoders.lstm.weights import load_lstm
    from diverse_asg.evaluation.reference_graphs import from_photos, from_store

    choice = choose_model(model)
    captioner = cache(partial(load, model))
    if choice.part == ADAPTER or server:
        return partial(from_photos, captioner(), store, beam, detector_boxes), captioner
    lexicon = Lexicon.load(choice.folder)
    searcher = Searcher(load_lstm(choice.folder, lexicon), lexicon, runtime())
    return partial(from_store, searcher, store, beam, detector_boxes), captioner if searcher.config.graph else None


def _follows_graphs(model: Path | None) -> bool:
    from diverse_asg.decoders.lexicon import Lexicon
    from diverse_asg.decoders.lstm.weights import load_lstm

    choice = choose_model(model)
    return choice.part != LSTM or load_lstm(choice.folder, Lexicon.load(choice.folder)).config.graph
