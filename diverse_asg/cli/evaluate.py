"""`evaluate` and `score`."""

from functools import cache as once
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from diverse_asg.cli import shared
from diverse_asg.cli.shared import load_captioner, print_json, print_table
from diverse_asg.io.console import note
from diverse_asg.io.files import write_json
from diverse_asg.options import DEFAULT_DIVERSITY, DEFAULT_SAMPLER, FAST, Options

evaluate = typer.Typer(help="Measure a model on a prepared store.", no_args_is_help=True)

Split = Annotated[Literal["train", "val", "test"], Option()]
Limit = Annotated[int | None, Option(min=1, help="Only the first photos of each source.")]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Also write the report here, as JSON.")]
Levels = Annotated[list[float] | None, Option("--diversity", min=0, max=1, help="Repeatable.")]
WithoutGraphs = Annotated[bool, Option("--without-graphs", help="Also sample words from the same decoder, to compare.")]
TopPs = Annotated[list[float] | None, Option("--top-p", min=0.01, max=1, help="[default: 0.5, 0.7, 0.9]")]
TOP_PS = (0.5, 0.7, 0.9)

SET_COLUMNS = {"captions": ".1f", "length": ".1f", "div1": ".2f", "div2": ".2f", "self_cider": ".3f±", "mbleu4": ".2f"}
SET_COLUMNS |= {"distinct": ".2f", "novel": ".2f", "cider_first": ".1f±", "cider_mean5": ".1f±", "cider_oracle": ".1f±"}
SET_COLUMNS |= {"covered": ".1f±", "idle": ".1f±"}
CONTROL_COLUMNS = {"source": "", "captions": "d", "length": ".1f", "bleu4": ".1f", "meteor": ".1f", "rouge_l": ".1f"}
CONTROL_COLUMNS |= {"cider": ".1f±", "spice": ".1f", "tuple_f": ".1f"}
CONTROL_COLUMNS |= dict.fromkeys(("nw", "g", "g_o", "g_a", "g_r", "div1", "div2", "self_cider"), ".2f")
OBEDIENCE_COLUMNS = {"source": "", "photos": "d"}
OBEDIENCE_COLUMNS |= dict.fromkeys(("names_both", "subject_first", "longer_with_attributes"), ".1f±")


def score(
    results: Annotated[Path, Argument(help="Our jsonl, json, coco or imagefolder, or a COCO results file.")],
    references: Annotated[
        Path | None,
        Option(metavar="COCO_JSON|FOLDER", help="Needed for CIDEr-D, BLEU and ROUGE. A folder holds a.txt for a.jpg."),
    ] = None,
    form: shared.ReportFormat = "table",
) -> None:
    """Score anyone's captions."""
    from diverse_asg.evaluation.results_file import score_file

    report = score_file(results, references)
    if _wants_table(report, form, None):
        print_table(
            report["variants"], [report], {"photos": "d", **SET_COLUMNS, "bleu4_first": ".1f", "rouge_l_first": ".1f"}
        )


@evaluate.command()
def diversity(
    store: shared.StoreFolder,
    split: Split = "test",
    n: shared.Count = 10,
    seed: shared.Seed = 0,
    samplers: Annotated[
        list[str] | None, Option("--sampler", help=f"Repeatable.  [default: {DEFAULT_SAMPLER}]")
    ] = None,
    levels: Levels = None,
    baseline: Annotated[
        Path | None, Option(metavar="DIR", help="A decoder trained without graphs, to compare.")
    ] = None,
    without_graphs: WithoutGraphs = False,
    top_ps: TopPs = None,
    verify: shared.Verify = False,
    synonyms: shared.Synonyms = None,
    limit: Limit = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw accuracy against diversity (.png, .svg).")] = None,
    form: shared.ReportFormat = "table",
    output: Output = None,
    model: shared.Model = None,
    cache: shared.Cache = None,
    device: shared.Device = "auto",
    precision: shared.Precision = "auto",
    encoder: shared.Encoder = None,
    detector: shared.Detector = None,
    language_model: shared.LanguageModel = None,
) -> None:
    """The photo alone goes in: compare samplers and baselines. CHAIR needs --synonyms."""
    from diverse_asg.data.store import Store
    from diverse_asg.evaluation.diversity import evaluate_diversity
    from diverse_asg.evaluation.methods import Baselines, Comparison, Sampling
    from diverse_asg.evaluation.plot import plot_diversity
    from diverse_asg.metrics.chair import ClassNames

    if plot and plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise typer.BadParameter("--plot must end in .png, .svg or .pdf")
    prepared, classes = Store(store), ClassNames.load(synonyms) if synonyms else None
    captioner = load_captioner(
        model,
        device=device,
        precision=precision,
        encoder=encoder,
        detector=detector,
        language_model=language_model,
        cache=cache,
    )
    rivals: list[Sampling | Baselines] = [Sampling(captioner, top_ps or TOP_PS)] if without_graphs else []
    rivals += [Baselines(baseline, captioner, top_ps or TOP_PS)] if baseline else []
    options, levels = Options(n, seed, verify=verify), sorted(set(levels or [DEFAULT_DIVERSITY]))
    comparison = Comparison(options, samplers or [DEFAULT_SAMPLER], levels, rivals)
    report = evaluate_diversity(captioner, prepared, split, comparison, classes, limit)
    if _wants_table(report, form, output):
        columns = {
            "method": "",
            **SET_COLUMNS,
            "chair_s": ".1f±",
            "chair_i": ".1f",
            "with_relation": ".2f",
            "lead": ".2f",
        }
        for source, rows in report["sources"].items():
            print_table(f"{source}: {rows[0]['photos']} {split} photos", rows, columns)
        typer.echo(f"{report['variants']}. ± is half of the 95% bootstrap interval over photos.")
    if plot:
        plot_diversity(report, plot)


@evaluate.command()
def subjects(
    table: Annotated[Path, Argument(metavar="SUBJECTS_CSV", help="With the columns file, split and words.")],
    split: Split = "test",
    n: shared.Count = 10,
    seed: shared.Seed = 0,
    levels: Levels = None,
    without_graphs: WithoutGraphs = False,
    top_ps: TopPs = None,
    limit: Limit = None,
    form: shared.ReportFormat = "table",
    output: Output = None,
    model: shared.Model = None,
    cache: shared.Cache = None,
    device: shared.Device = "auto",
    precision: shared.Precision = "auto",
    encoder: shared.Encoder = None,
    detector: shared.Detector = None,
    language_model: shared.LanguageModel = None,
) -> None:
    """Do captions name each picture's subject, and is a miss doubted? It needs no store."""
    from diverse_asg.evaluation.methods import Comparison, Sampling
    from diverse_asg.evaluation.subjects import evaluate_subjects, read_subjects

    pictures = read_subjects(table, split)[:limit]
    backbones = {"encoder": encoder, "detector": detector, "language_model": language_model, "cache": cache}
    captioner = load_captioner(model, device=device, precision=precision, **backbones)
    rivals = [Sampling(captioner, top_ps or TOP_PS)] if without_graphs else []
    comparison = Comparison(Options(n, seed), [DEFAULT_SAMPLER], sorted(set(levels or [DEFAULT_DIVERSITY])), rivals)
    rows = evaluate_subjects(captioner, pictures, comparison)
    if _wants_table({"version": 1, "split": split, "subjects": rows}, form, output):
        columns = {"method": "", "named_first": ".1f±", "named_five": ".1f±", "misses_doubted": ".1f", **SET_COLUMNS}
        print_table(f"{len(pictures)} {split} pictures", rows, columns)


@evaluate.command()
def control(
    store: shared.StoreFolder,
    split: Split = "test",
    beam: Annotated[int, Option(min=1, max=50)] = 5,
    boxes: Annotated[Literal["people", "detector"], Option(help="Whose boxes ground the graphs.")] = "people",
    quick: Annotated[bool, Option("--quick", help="Needs no parser and no Java; with the LSTM, no photos.")] = False,
    synonyms: shared.Synonyms = None,
    limit: Limit = None,
    form: shared.ReportFormat = "table",
    output: Output = None,
    model: shared.Model = None,
    cache: shared.Cache = None,
    device: shared.Device = "auto",
    precision: shared.Precision = "auto",
    encoder: shared.Encoder = None,
    detector: shared.Detector = None,
    language_model: shared.LanguageModel = None,
) -> None:
    """Each reference's graph goes in: how close is the caption, and are drawn graphs obeyed?"""
    from diverse_asg.data.store import Store
    from diverse_asg.decoders.choice import ADAPTER, choose_model
    from diverse_asg.decoders.lexicon import Lexicon
    from diverse_asg.decoders.lstm.search import Searcher
    from diverse_asg.decoders.lstm.weights import load_lstm
    from diverse_asg.evaluation.control import VARIANTS, evaluate_control
    from diverse_asg.evaluation.obedience import evaluate_obedience
    from diverse_asg.evaluation.references import from_photos, from_store
    from diverse_asg.metrics.chair import ClassNames
    from diverse_asg.runtime.device import Runtime, tune_process

    tune_process()
    prepared, classes = Store(store), ClassNames.load(synonyms)
    sources = prepared.photos(split, limit)
    if quick and not model and not all(Path(str(r.image)).exists() for rs in sources.values() for r in rs):
        note("note: the store's photos are not here, so the fast model is measured")
        model = Path(FAST)
    choice, follows_graphs = choose_model(model), True
    prepared.check_fits(lexicon := Lexicon.load(choice.folder))
    backbones = {"encoder": encoder, "detector": detector, "language_model": language_model, "cache": cache}
    captioner = once(partial(load_captioner, model or choice.folder, device=device, precision=precision, **backbones))
    if choice.part == ADAPTER:
        say = partial(from_photos, captioner(), prepared, beam, boxes == "detector")
    else:
        searcher = Searcher(load_lstm(choice.folder, lexicon), lexicon, Runtime.choose(device, precision))
        say, follows_graphs = partial(from_store, searcher, prepared, beam, boxes == "detector"), searcher.config.graph
    rows = [{"source": name, **evaluate_control(say, prepared, records, quick)} for name, records in sources.items()]
    obedience = []
    labelled = {name: records for name, records in sources.items() if any(record.instances for record in records)}
    if labelled and follows_graphs and not quick:
        if not synonyms:
            note("without --synonyms, a class counts as named only by its own name")
        scores = {name: evaluate_obedience(captioner(), records, classes) for name, records in labelled.items()}
        obedience = [{"source": name, **found} for name, found in scores.items() if found]
    report = {"version": 1, "split": split, "variants": VARIANTS, "control": rows, "obedience": obedience}
    if _wants_table(report, form, output):
        print_table(f"{split}, beam {beam}: {VARIANTS}", rows, CONTROL_COLUMNS)
        if obedience:
            print_table("two labelled boxes, linked both ways (% of graphs)", obedience, OBEDIENCE_COLUMNS)


@evaluate.command()
def relations(
    store: shared.StoreFolder,
    split: Split = "test",
    baseline: Annotated[Path | None, Option(metavar="DIR", help="A second classifier, such as geometry-only.")] = None,
    form: shared.ReportFormat = "table",
    output: Output = None,
    model: shared.Model = None,
) -> None:
    """The classifier's average precision on ordered pairs of boxes."""
    from diverse_asg.data.store import Store
    from diverse_asg.decoders.choice import choose_model
    from diverse_asg.decoders.lexicon import Lexicon
    from diverse_asg.evaluation.relations import evaluate_relations
    from diverse_asg.pipeline.classifier import load_classifier

    prepared, rows = Store(store), []
    for folder in filter(None, (choose_model(model).folder, baseline)):
        prepared.check_fits(lexicon := Lexicon.load(folder))
        classifier = load_classifier(folder, lexicon)
        about = {"features": "regions and geometry" if classifier.config.appearance else "geometry only"}
        for source, records in prepared.photos(split).items():
            rows += [{"source": source, **about, **row} for row in evaluate_relations(classifier, prepared, records)]
    if _wants_table({"version": 1, "split": split, "relations": rows}, form, output):
        print_table(
            split, rows, {"source": "", "boxes": "", "features": "", "pairs": "d", "ap": ".3f", "chance": ".3f"}
        )


@evaluate.command()
def parser(
    factual: Annotated[Path, Argument(metavar="FACTUAL_CSV")],
    form: shared.ReportFormat = "table",
    output: Output = None,
) -> None:
    """The caption parser's tuple F-score against people's scene graphs."""
    from diverse_asg.evaluation.parser import evaluate_parser

    report = {"version": 1, **evaluate_parser(factual)}
    if _wants_table(report, form, output):
        print_table("exact matching, no synonyms", [report], {"captions": "d", "tuple_f": ".1f", "exact_match": ".1f"})


def _wants_table(report: dict[str, Any], form: str, output: Path | None) -> bool:
    """Delivers the report as JSON wherever that was asked for."""
    if output:
        write_json(output, report)
    if form == "json":
        print_json(report)
    return form == "table"
