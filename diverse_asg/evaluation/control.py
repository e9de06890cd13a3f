"""The control protocol: a reference caption's graph goes in, and the output is scored against that caption.

The decoder gets the graph's boxes and structure, and none of its words. Obedience is measured on drawn graphs.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from diverse_asg.captioner import Captioner
from diverse_asg.data.parser import CaptionParser
from diverse_asg.data.records import Instance, ParsedCaption, Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lexicon import UNKNOWN
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRow, lay_out
from diverse_asg.decoders.lstm.search import Searcher
from diverse_asg.decoders.protocol import CaptionRequest, Search
from diverse_asg.errors import InputError
from diverse_asg.evaluation.parser import tuples_of
from diverse_asg.evaluation.summary import BleuCounts, Scores, compare
from diverse_asg.graph import MAX_NODES, Graph, GraphObject, Relation
from diverse_asg.io.console import note, progress, tracked
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.metrics.ngrams import Words, bleu_counts, rouge_l
from diverse_asg.metrics.semantic import graph_structure, meteor, needleman_wunsch, spice, tuple_f_score
from diverse_asg.options import MAX_WORDS, Options
from diverse_asg.pipeline.limits import limits_for
from diverse_asg.text import detokenize, tokenize
from diverse_asg.training.lstm.examples import caption_nodes
from diverse_asg.vision.scene import RegionTable

GRAPHS_AT_ONCE = 96
References = Sequence[tuple[Record, list[ParsedCaption]]]
Decode = Callable[[References], list[Words]]  # one caption for each reference, in order
VARIANTS = (
    "each output against its one reference; BLEU-4 is corpus-level; NW uses OWL-ViT's word vectors; "
    "tuple F and G use our parser; Div-n and Self-CIDEr are of a photo's first five outputs"
)
Measurement = tuple[dict[str, Any], list[Scores]]  # the scores that only a corpus has, and each photo's
MIN_SIDE = 48  # pixels


def from_store(searcher: Searcher, store: Store, beam: int, detector_boxes: bool, photos: References) -> list[Words]:
    """The LSTM needs only the stored regions."""

    def graph(record: Record, caption: ParsedCaption) -> tuple[list[NodeRow], RegionTable]:
        regions = store.regions_of(record)
        if not searcher.config.graph:
            return lay_out([0] * (record.proposal_count - 1), []), regions[: record.proposal_count]
        nodes, rows = caption_nodes(caption)
        return nodes, regions[[pair[detector_boxes] for pair in rows]]

    graphs = [graph(record, caption) for record, captions in photos for caption in captions]
    order = sorted(range(len(graphs)), key=lambda at: len(graphs[at][0]))
    generated: list[Words] = [()] * len(graphs)
    with progress("decoding", len(graphs), "graphs") as advance:
        for first in range(0, len(order), GRAPHS_AT_ONCE):
            batch = order[first : first + GRAPHS_AT_ONCE]
            found = searcher.generate(GraphBatch.pad([graphs[at] for at in batch]), Search(beam, insist=True))
            for at, sentences in zip(batch, found, strict=True):
                generated[at] = sentences[0].words
            advance(len(batch))
    return generated


def from_photos(captioner: Captioner, store: Store, beam: int, detector_boxes: bool, photos: References) -> list[Words]:
    """The language model, or a server, looks at the photo itself."""

    def generate(photo: tuple[Record, list[ParsedCaption]]) -> list[Words]:
        record, captions = photo
        scene, graphs = captioner.see(str(record.image)), []
        boxes = [scene.pixels(box) for box in store.regions_of(record)["box"]]
        for caption in captions:
            objects = tuple(
                GraphObject(id=str(at), box=boxes[entry.rows[detector_boxes]], attributes=len(entry.attributes))
                for at, entry in enumerate(caption.objects)
            )
            relations = tuple(Relation(subject=str(a), object=str(b)) for a, b in caption.links)
            graphs.append(captioner.box_names(scene).graph(Graph(objects=objects, relations=relations)))
        search, taught = Search(beam, max_words=MAX_WORDS, insist=True), captioner.judge.taught
        requests = [CaptionRequest(one, search, limits_for(scene, one, Options(), taught)) for one in graphs]
        found = captioner.encode_image(scene).generate(requests)
        return [tokenize(detokenize(sentences[0].words)) if sentences else () for sentences in found]

    by_photo = tracked("decoding", captioner.scheduler.map(generate, photos), "photos", len(photos))
    return list(chain.from_iterable(by_photo))


def compare_models(measurements: Mapping[str, Measurement]) -> list[dict[str, Any]]:
    """A row for each model, all measured on the same photos."""
    summaries = compare([photos for _, photos in measurements.values()])
    pairs = zip(measurements.items(), summaries, strict=True)
    return [{"model": model, **corpus, **summary} for (model, (corpus, _)), summary in pairs]


def score_control(decode: Decode, store: Store, records: Sequence[Record], quick: bool) -> Measurement:
    """`quick` leaves out what needs the parser or Java."""
    photos = [(record, captions) for record in records if (captions := list(filter(_fits, record.captions)))]
    if not photos:
        raise InputError("no reference caption names an object")
    generated, references = decode(photos), [caption for _, captions in photos for caption in captions]
    wanted = [[caption.words] for caption in references]

    by_caption = Frequencies.count(wanted)
    columns = {
        "length": [len(words) for words in generated],
        "cider": [100 * cider_d([words], truth, by_caption)[0] for words, truth in zip(generated, wanted, strict=True)],
        "rouge_l": [100 * rouge_l(words, truth) for words, truth in zip(generated, wanted, strict=True)],
    }
    corpus: dict[str, Any] = {"captions": len(generated)}
    if not quick:
        for name, metric in (("meteor", meteor), ("spice", spice)):
            try:
                corpus[name] = 100 * metric(generated, wanted)
            except InputError as error:
                note(f"no {name.upper()}: {error}")
        try:
            parsed = list(CaptionParser().parse(" ".join(words) for words in generated))
        except InputError as error:
            note(f"no G, NW or tuple F: {error}")
        else:
            ours, theirs = ([tuples_of(caption) for caption in captions] for captions in (parsed, references))
            errors = [graph_structure(*pair) for pair in zip(ours, theirs, strict=True)]
            columns |= {name: [error[name] for error in errors] for name in errors[0]}
            columns["tuple_f"] = [100 * tuple_f_score(*pair) for pair in zip(ours, theirs, strict=True)]
            columns["nw"] = [_noun_alignment(store, *pair) for pair in zip(parsed, references, strict=True)]

    by_photo = Frequencies.count([caption.words for caption in record.captions] for record, _ in photos)
    positions, scores = iter(range(len(generated))), list[Scores]()
    for _, captions in photos:
        rows = list(islice(positions, len(captions)))
        sums = {name: (float(sum(values[at] for at in rows)), len(rows)) for name, values in columns.items()}
        bleu = BleuCounts(np.sum([bleu_counts(generated[at], wanted[at]) for at in rows], axis=0).tolist())
        scores.append({**sums, "bleu4": bleu, **asdict(measure_diversity([generated[at] for at in rows], by_photo))})
    return corpus, scores


def _fits(caption: ParsedCaption) -> bool:
    return 1 < len(caption_nodes(caption)[0]) <= MAX_NODES + 1


def _noun_alignment(store: Store, generated: ParsedCaption, reference: ParsedCaption) -> float:
    def likeness(first: str, second: str) -> float:
        a, b = (store.word_vectors[store.lexicon.word_ids.get(word, UNKNOWN)] for word in (first, second))
        return 1.0 if first == second else float(np.dot(a, b))

    ours, theirs = ([caption.words[entry.noun[-1]] for entry in caption.objects] for caption in (generated, reference))
    return needleman_wunsch(ours, theirs, likeness)


def score_obedience(captioner: Captioner, records: Sequence[Record], classes: ClassNames) -> list[Scores]:
    """Percentages of graphs that link a photo's two largest labelled boxes of different classes, in both directions.

    A caption starts from the subject if that is the first class of any kind that it names.
    """
    classes = classes.including(instance.category for record in records for instance in record.instances)
    paired = [record for record in records if largest_pair(record.instances)]
    scores = captioner.scheduler.map(partial(_score_drawn_graphs, captioner, classes), paired)
    return list(tracked("drawn graphs", scores, "photos", len(paired)))


def _score_drawn_graphs(captioner: Captioner, classes: ClassNames, record: Record) -> Scores:
    scene, pair = captioner.see(str(record.image)), largest_pair(record.instances)
    width, height = record.size or (scene.width, scene.height)
    both = first = longer = 0
    for ends in (pair, pair[::-1]) if pair else ():
        graphs = [_graph(ends, scene.width / width, scene.height / height, count) for count in (0, 2)]
        plain, rich = (tokenize(caption.text) for caption in captioner.caption(scene, graph=graphs).captions)
        named, wanted = classes.mentions(plain), [classes.words[end.category] for end in ends]
        both += set(wanted) <= set(named)
        first += named[:1] == wanted[:1]
        longer += len(rich) > len(plain)
    return {"names_both": 50 * both, "subject_first": 50 * first, "longer_with_attributes": 50 * longer}


def largest_pair(instances: Sequence[Instance]) -> tuple[Instance, Instance] | None:
    sizes = [(entry.box[2] - entry.box[0], entry.box[3] - entry.box[1], entry) for entry in instances]
    large = [entry for w, h, entry in sorted(sizes, key=lambda size: -size[0] * size[1]) if min(w, h) >= MIN_SIDE]
    return next(((large[0], other) for other in large if other.category != large[0].category), None)


def _graph(ends: tuple[Instance, Instance], x_scale: float, y_scale: float, attributes: int) -> Graph:
    boxes = [(x1 * x_scale, y1 * y_scale, x2 * x_scale, y2 * y_scale) for x1, y1, x2, y2 in (end.box for end in ends)]
    objects = tuple(GraphObject(id=name, box=box, attributes=attributes) for name, box in zip("ab", boxes, strict=True))
    return Graph(objects=objects, relations=(Relation(subject="a", object="b"),))
