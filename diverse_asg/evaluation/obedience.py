"""Are drawn graphs obeyed? Each photo's two largest labelled boxes of different classes are linked both ways."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from diverse_asg.captioner import Captioner
from diverse_asg.data.records import Instance, Record
from diverse_asg.evaluation.summary import Scores
from diverse_asg.graph import Graph, GraphObject, Relation
from diverse_asg.io.console import progress
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.text import tokenize

MIN_SIDE = 48  # pixels


def score_obedience(captioner: Captioner, records: Sequence[Record], classes: ClassNames) -> list[Scores]:
    """Percentages of the graphs. A caption starts from the subject if that is the first class of any kind it names."""
    classes = classes.including(instance.category for record in records for instance in record.instances)
    paired = [record for record in records if largest_pair(record.instances)]
    photos: list[Scores] = []
    with progress("drawn graphs", len(paired), "photos") as advance:
        for scores in captioner.lanes.map(partial(_score, captioner, classes), paired):
            photos.append(scores)
            advance(1)
    return photos


def _score(captioner: Captioner, classes: ClassNames, record: Record) -> Scores:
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
