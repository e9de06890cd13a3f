"""The models and methods that `evaluate` compares."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from diverse_asg.cli.caption import find_sampler
from diverse_asg.cli.models import ServerOptions
from diverse_asg.decoders.checkpoint import ADAPTER, LSTM, choose_model
from diverse_asg.decoders.server.choice import ServerChoice
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER, Options

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.data.store import Store
    from diverse_asg.evaluation.control import Decode
    from diverse_asg.evaluation.methods import Experiment

Models = Annotated[
    list[Path] | None,
    Option("--model", metavar="shipped|fast|DIR", help="Repeatable; each later one is compared with the first."),
]
Baseline = Annotated[Path | None, Option(metavar="shipped|fast|DIR", help="One more model to compare.")]
TOP_PS = (0.5, 0.7, 0.9)


@dataclass
class Comparison:
    samplers: Annotated[
        list[str] | None,
        Option("--sampler", help=f"A name or module:function. Repeatable.  [default: {DEFAULT_SAMPLER}]"),
    ] = None
    levels: Annotated[list[float] | None, Option("--diversity", min=0, max=1, help="Repeatable.")] = None
    without_graphs: Annotated[
        bool, Option("--without-graphs", help="Also sample words from the same decoder, to compare.")
    ] = False
    top_ps: Annotated[list[float] | None, Option("--top-p", min=0.01, max=1, help="[default: 0.5, 0.7, 0.9]")] = None

    def plan(
        self, load: Callable[[Path | None], "Captioner"], models: Mapping[str, Path | None], options: Options
    ) -> list[Callable[[], "Experiment"]]:
        """A loader for each model. A later one that was trained without graphs shares the first one's scenes."""
        from diverse_asg.evaluation.methods import BaselineLstm, Experiment, WordSampling

        samplers = {name: find_sampler(name) for name in self.samplers or [DEFAULT_SAMPLER]}
        levels, top_ps = sorted(set(self.levels or [DEFAULT_DIVERSITY])), list(dict.fromkeys(self.top_ps or TOP_PS))
        first, *later = models
        graphless = {name: choose_model(models[name]).folder for name in later if not _follows_graphs(models[name])}

        def experiment(name: str) -> Experiment:
            captioner = load(models[name])
            baselines: list[tuple[str, WordSampling | BaselineLstm]] = []
            if self.without_graphs:
                baselines.append((name, WordSampling(captioner, top_ps)))
            if name == first:
                baselines += [(key, BaselineLstm(folder, captioner, top_ps)) for key, folder in graphless.items()]
            return Experiment(captioner, name, options, samplers, levels, baselines)

        return [partial(experiment, name) for name in models if name not in graphless]


def by_name(
    models: Sequence[Path] | None,
    baseline: Path | None = None,
    must_fit: "Store | None" = None,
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


def load_for_control(
    loader: ServerOptions,
    model: Path | None,
    cache_folder: Path | None,
    store: "Store",
    beam: int,
    detector_boxes: bool,
) -> tuple["Decode", Callable[[], "Captioner"] | None]:
    """What decodes the references' graphs, and what loads the whole captioner if the model can be given drawn ones."""
    from diverse_asg.decoders.lexicon import Lexicon
    from diverse_asg.decoders.lstm.network import load_lstm
    from diverse_asg.decoders.lstm.search import Searcher
    from diverse_asg.evaluation.control import from_photos, from_store
    from diverse_asg.runtime.device import Runtime

    choice = choose_model(model)
    captioner = cache(partial(loader.load, model, cache=cache_folder))
    if choice.part == ADAPTER or loader.chosen_server:
        return partial(from_photos, captioner(), store, beam, detector_boxes), captioner
    lexicon = Lexicon.load(choice.folder)
    searcher = Searcher(load_lstm(choice.folder, lexicon), lexicon, Runtime.choose(loader.device, loader.precision))
    return partial(from_store, searcher, store, beam, detector_boxes), captioner if searcher.config.graph else None


def _follows_graphs(model: Path | None) -> bool:
    from diverse_asg.decoders.lexicon import Lexicon
    from diverse_asg.decoders.lstm.network import load_lstm

    choice = choose_model(model)
    return choice.part != LSTM or load_lstm(choice.folder, Lexicon.load(choice.folder)).config.graph
