"""`evaluate` and `score`."""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from diverse_asg.cli.caption import Seed, Verify
from diverse_asg.cli.experiments import Baseline, Comparison, Models, by_name, load_for_control
from diverse_asg.cli.learn import StoreFolder, Synonyms
from diverse_asg.cli.models import Cache, ServerOptions, with_option_groups
from diverse_asg.cli.report import FIGURE_SUFFIXES, Columns, Format, Report, ReportFile, Table, check_output
from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.options import FAST, MAX_CAPTIONS, Options

evaluate = typer.Typer(help="Measure and compare models on a prepared store.", no_args_is_help=True)

Split = Annotated[Literal["train", "val", "test"], Option()]
Limit = Annotated[int | None, Option(min=1, help="Only the first photos of each source.")]
Count = Annotated[int, Option("-n", "--count", min=1, max=MAX_CAPTIONS, help="Captions a photo.")]

SET_COLUMNS = {"captions": ".1f", "length": ".1f", "div1": ".2f", "div2": ".2f", "self_cider": ".3f±", "mbleu4": ".2f"}
SET_COLUMNS |= {"distinct": ".2f", "idle": ".1f±"}
ACCURACY_COLUMNS = dict.fromkeys(
    ("covered", "matched", "supported", "cider_first", "cider_mean5", "cider_oracle"), ".1f±"
)
ACCURACY_COLUMNS |= {"bleu4_first": ".1f", "rouge_l_first": ".1f", "chair_s": ".1f±", "chair_i": ".1f"}
ACCURACY_COLUMNS |= {"grounded": ".1f±"}
SCORE_COLUMNS = {"name": "", "photos": "d", **SET_COLUMNS, **ACCURACY_COLUMNS}
DIVERSITY_COLUMNS = {"model": "", "method": "", "source": "", **SET_COLUMNS, "novel": ".2f", **ACCURACY_COLUMNS}
DIVERSITY_COLUMNS |= {"with_relation": ".2f", "lead": ".2f"}
SUBJECT_COLUMNS = {"model": "", "method": "", "named_first": ".1f±", "named_five": ".1f±", "misses_doubted": ".1f"}
SUBJECT_COLUMNS |= SET_COLUMNS
CONTROL_COLUMNS = {"model": "", "source": "", "captions": "d", "length": ".1f", "bleu4": ".1f", "meteor": ".1f"}
CONTROL_COLUMNS |= {"rouge_l": ".1f", "cider": ".1f±", "spice": ".1f", "tuple_f": ".1f"}
CONTROL_COLUMNS |= dict.fromkeys(("nw", "g", "g_o", "g_a", "g_r", "div1", "div2", "self_cider"), ".2f")
OBEDIENCE_COLUMNS = {"model": "", "source": "", "photos": "d"}
OBEDIENCE_COLUMNS |= dict.fromkeys(("names_both", "subject_first", "longer_with_attributes"), ".1f±")
RELATION_COLUMNS = {"model": "", "features": "", "source": "", "boxes": "", "pairs": "d", "ap": ".3f±", "chance": ".3f"}
PARSER_COLUMNS = {"captions": "d", "tuple_f": ".1f", "exact_match": ".1f"}


def score(
    results: Annotated[
        list[Path],
        Argument(help="Our results, COCO results or folders of .txt files. Later ones are compared with the first."),
    ],
    references: Annotated[
        Path | None,
        Option(metavar="COCO_JSON|FOLDER", help="Needed for CIDEr-D, BLEU and ROUGE. A folder holds a.txt for a.jpg."),
    ] = None,
    instances: Annotated[
        Path | None, Option(metavar="COCO_JSON", help="The photos' labels, for CHAIR and grounded.")
    ] = None,
    synonyms: Synonyms = None,
    form: Format = "table",
    columns: Columns = None,
) -> None:
    """Score anyone's captions, and compare systems."""
    from diverse_asg.evaluation.scoring import score_files

    if (instances or synonyms) and not (instances and synonyms and references):
        raise typer.BadParameter("CHAIR needs all of --instances, --synonyms and --references")
    report = Report(SCORE_COLUMNS, form, columns, None)
    content = score_files(results, references, instances, synonyms)
    table = Table(f"{content['photos']} photos", content.get("systems", [content]), SCORE_COLUMNS)
    report.deliver(content, [table], content["variants"])


@evaluate.command()
@with_option_groups
def diversity(
    store: StoreFolder,
    *,
    split: Split = "test",
    n: Count = 10,
    seed: Seed = 0,
    models: Models = None,
    baseline: Baseline = None,
    comparison: Comparison,
    verify: Verify = False,
    synonyms: Synonyms = None,
    limit: Limit = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw accuracy against diversity (.png, .svg).")] = None,
    save_captions: Annotated[
        Path | None, Option(metavar="DIR", help="A new folder, for files that `score` reads.")
    ] = None,
    form: Format = "table",
    columns: Columns = None,
    output: ReportFile = None,
    cache: Cache = None,
    loader: ServerOptions,
) -> None:
    """The photo alone goes in: compare models, samplers and baselines. CHAIR needs --synonyms."""
    report = Report(DIVERSITY_COLUMNS, form, columns, output)
    check_output("--plot", plot, FIGURE_SUFFIXES)
    if save_captions and save_captions.exists() and (save_captions.is_file() or any(save_captions.iterdir())):
        raise InputError(f"{save_captions}: is not an empty folder; choose a new --save-captions")
    from diverse_asg.data.store import Store
    from diverse_asg.evaluation.caption_sets import VARIANTS
    from diverse_asg.evaluation.diversity import evaluate_diversity
    from diverse_asg.metrics.chair import ClassNames

    prepared, classes = Store(store), ClassNames.load(synonyms) if synonyms else None
    named = by_name(models, baseline, server=loader.chosen_server)
    experiments = comparison.plan(partial(loader.load, cache=cache), named, Options(n, seed, verify=verify))
    sources = evaluate_diversity(experiments, prepared, prepared.photos(split, limit), classes, save_captions)
    tables = [
        Table(
            f"{source}: {rows[0]['photos']} {split} photos", [r | {"source": source} for r in rows], DIVERSITY_COLUMNS
        )
        for source, rows in sources.items()
    ]
    report.deliver({"split": split, "n": n, "seed": seed, "variants": VARIANTS, "sources": sources}, tables, VARIANTS)
    if plot:
        from diverse_asg.evaluation.plot import plot_diversity

        plot_diversity(sources, plot)


@evaluate.command()
@with_option_groups
def subjects(
    table: Annotated[Path, Argument(metavar="SUBJECTS_CSV", help="With the columns file, split and words.")],
    *,
    split: Split = "test",
    n: Count = 10,
    seed: Seed = 0,
    models: Models = None,
    comparison: Comparison,
    limit: Limit = None,
    form: Format = "table",
    columns: Columns = None,
    output: ReportFile = None,
    cache: Cache = None,
    loader: ServerOptions,
) -> None:
    """Do captions name each picture's subject, and is a miss doubted? It needs no store."""
    report = Report(SUBJECT_COLUMNS, form, columns, output, reads=table)
    from diverse_asg.evaluation.subjects import VARIANTS, evaluate_subjects, read_subjects

    pictures = read_subjects(table, split)[:limit]
    named = by_name(models, server=loader.chosen_server)
    experiments = comparison.plan(partial(loader.load, cache=cache), named, Options(n, seed))
    rows = evaluate_subjects(experiments, pictures)
    tables = [Table(f"{len(pictures)} {split} pictures", rows, SUBJECT_COLUMNS)]
    report.deliver({"split": split, "variants": VARIANTS, "subjects": rows}, tables, VARIANTS)


@evaluate.command()
@with_option_groups
def control(
    store: StoreFolder,
    *,
    split: Split = "test",
    models: Models = None,
    beam: Annotated[int, Option(min=1, max=50)] = 5,
    boxes: Annotated[Literal["people", "detector"], Option(help="Whose boxes ground the graphs.")] = "people",
    quick: Annotated[bool, Option("--quick", help="Needs no parser and no Java; with the LSTM, no photos.")] = False,
    synonyms: Synonyms = None,
    limit: Limit = None,
    form: Format = "table",
    columns: Columns = None,
    output: ReportFile = None,
    cache: Cache = None,
    loader: ServerOptions,
) -> None:
    """Each reference's graph goes in: how close is the caption, and are drawn graphs obeyed?"""
    report = Report(CONTROL_COLUMNS | OBEDIENCE_COLUMNS, form, columns, output)
    from diverse_asg.data.store import Store
    from diverse_asg.evaluation.control import VARIANTS, Measurement, compare_models, score_control, score_obedience
    from diverse_asg.metrics.chair import ClassNames
    from diverse_asg.runtime.device import tune_process

    tune_process()
    prepared, classes = Store(store), ClassNames.load(synonyms)
    sources, server = prepared.photos(split, limit), loader.chosen_server
    if quick and not (models or server) and not all(Path(str(r.image)).exists() for rs in sources.values() for r in rs):
        note("note: the store's photos are not here, so the fast model is measured")
        models = [Path(FAST)]
    closeness, obedience = (defaultdict[str, dict[str, Measurement]](dict) for _ in range(2))
    for name, model in by_name(models, must_fit=prepared, server=server).items():
        decode, captioner = load_for_control(loader, model, cache, prepared, beam, boxes == "detector")
        for source, records in sources.items():
            closeness[source][name] = score_control(decode, prepared, records, quick)
            is_labelled = any(record.instances for record in records)
            if is_labelled and captioner and not quick and (photos := score_obedience(captioner(), records, classes)):
                obedience[source][name] = {}, photos
    if obedience and not synonyms:
        note("note: without --synonyms, a class counts as named only by its own name")

    content: dict[str, Any] = {"split": split, "variants": VARIANTS, "control": [], "obedience": []}
    tables = []
    for key, title, measured, formats in (
        ("control", f"{split}, beam {beam}", closeness, CONTROL_COLUMNS),
        ("obedience", "two labelled boxes, linked both ways (% of graphs)", obedience, OBEDIENCE_COLUMNS),
    ):
        for source, measurements in measured.items():
            rows = [{"source": source, **row} for row in compare_models(measurements)]
            content[key] += rows
            tables.append(Table(f"{source}: {title}", rows, formats))
    report.deliver(content, tables, VARIANTS)


@evaluate.command()
def relations(
    store: StoreFolder,
    split: Split = "test",
    models: Models = None,
    baseline: Baseline = None,
    limit: Limit = None,
    plot: Annotated[Path | None, Option(metavar="FILE", help="Draw precision against recall (.png, .svg).")] = None,
    form: Format = "table",
    columns: Columns = None,
    output: ReportFile = None,
) -> None:
    """The classifier's average precision on ordered pairs of boxes."""
    report = Report(RELATION_COLUMNS, form, columns, output)
    check_output("--plot", plot, FIGURE_SUFFIXES)
    from diverse_asg.data.store import Store
    from diverse_asg.evaluation.relations import VARIANTS, evaluate_relations, load_fitting_classifier

    prepared = Store(store)
    classifiers = {name: load_fitting_classifier(m, prepared) for name, m in by_name(models, baseline).items()}
    groups = evaluate_relations(classifiers, prepared, split, limit)
    tables = [Table(title, [row for row, _ in group], RELATION_COLUMNS) for title, group in groups.items()]
    report.deliver({"split": split, "relations": [row for table in tables for row in table.rows]}, tables, VARIANTS)
    if plot:
        from diverse_asg.evaluation.plot import plot_precision_recall

        plot_precision_recall(groups, plot)


@evaluate.command()
def parser(
    factual: Annotated[Path, Argument(metavar="FACTUAL_CSV")], form: Format = "table", output: ReportFile = None
) -> None:
    """The caption parser's tuple F-score against people's scene graphs."""
    report = Report(PARSER_COLUMNS, form, None, output, reads=factual)
    from diverse_asg.evaluation.parser import evaluate_parser

    scores = evaluate_parser(factual)
    report.deliver(scores, [Table("exact matching, no synonyms", [scores], PARSER_COLUMNS)])
