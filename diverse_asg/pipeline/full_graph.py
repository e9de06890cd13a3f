"""A photo's full graph: every proposal, and the classifier's score for every ordered pair."""

from __future__ import annotations

from itertools import permutations

import networkx as nx
import numpy as np
import torch
from numpy.typing import NDArray

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_NODES, Graph
from diverse_asg.vision.boxes import WHOLE, Box, area, as_boxes, iou, nesting
from diverse_asg.vision.regions import RegionTable
from diverse_asg.vision.scene import Scene
from diverse_asg.vision.survey import MOSTLY, Region
from relclassifier import Boxes, RelationClassifier

SCENE, FOCUS = "scene", "focus"
MIN_SHOWN_SCORE = 0.01
SUBJECT_PULL = 0.7  # the share of captions that start from a subject of which SigLIP is sure
UNNAMED_WHOLE = 0.2  # with no name for the whole picture, little can be said of it as a subject
NAMESAKES = 0.02
TRUSTED = 0.75  # a confidence
MIN_FOCUS_OVERLAP = 0.25  # of the smaller box


def to_boxes(regions: RegionTable, present: NDArray[np.bool_], proposed: NDArray[np.bool_]) -> Boxes:
    """`regions` and `present` are (photos, boxes); `proposed` is (photos,)."""
    columns = [regions[name].copy() for name in ("box", "feature", "labels", "label_scores")]
    return Boxes(*map(torch.from_numpy, (*columns, present, (present & proposed[:, None]).astype(np.float32))))


@torch.inference_mode()
def link(classifier: RelationClassifier, scene: Scene, focus: Box | None = None) -> nx.DiGraph:
    """The graph that samplers take. With a `focus`, it holds that box and the proposals that overlap it."""
    regions, confidences = scene.regions, scene.confidences.tolist()
    found = list(scene.survey.regions)
    names = [SCENE, *(f"r{number}" for number in range(1, len(regions)))]
    unrelated = []
    if focus is not None:
        box = as_boxes(scene.fractions(focus))
        if area(box)[0] <= 0:
            place = f"photo at {scene.photo.box}" if scene.photo.canvas else f"{scene.width}x{scene.height} picture"
            raise InputError(f"{scene.name}: the focus lies outside the {place}")
        shared = nesting(box, scene.proposals)[0]
        dropped = (shared < MIN_FOCUS_OVERLAP) | (iou(box, scene.proposals)[0] > 0.6)  # apart from it, or the same
        unrelated = [name for name, drop in zip(names, dropped, strict=True) if drop]
        regions, confidences, names = np.append(regions, scene.describe(box)), [*confidences, 1.0], [*names, FOCUS]
        found.append(scene.survey.region(scene.fractions(focus)))

    logits = classifier(to_boxes(regions[None], np.ones((1, len(regions)), bool), np.ones(1, bool)))
    links = logits.links[0].sigmoid().tolist()
    starts, counts = _starts(logits.start[0].softmax(-1).tolist(), found), logits.attributes[0].softmax(-1).tolist()
    full = nx.DiGraph()
    for index, name in enumerate(names):
        pixels = scene.pixels(regions["box"][index])
        full.add_node(name, box=pixels, score=confidences[index], start=starts[index], attribute_chances=counts[index])
        full.nodes[name].update({"name": text} if (text := found[index].text) else {})
    for subject, target in permutations(range(len(names)), 2):
        full.add_edge(
            names[subject], names[target], score=links[subject][target] * _appeal(scene, found[subject], found[target])
        )
    full.remove_nodes_from(unrelated)
    return full


def _starts(learned: list[float], regions: list[Region]) -> list[float]:
    """The classifier learned from photos of people; SigLIP knows better what any other picture is of."""
    pulls = SUBJECT_PULL * np.array([region.salience**1.5 for region in regions])
    learned = [chance * _trust(region) for chance, region in zip(learned, regions, strict=True)]
    learned[0] *= 1 if regions[0].text else UNNAMED_WHOLE
    starts = np.array(learned) / sum(learned) * max(1 - pulls.sum(), 1 - SUBJECT_PULL) + pulls
    return (starts / starts.sum()).tolist()


def _trust(region: Region) -> float:
    """On val, captions of regions with a confidence under 0.55 were true a third less often than the others."""
    return 1.0 if region.box == WHOLE or region.salience else min(1.0, region.confidence / TRUSTED) ** 4


def _appeal(scene: Scene, subject: Region, target: Region) -> float:
    """Less for a doubtful name, and for a link that would say one noun twice or tie a group to its own member."""
    appeal = _trust(target)
    if subject.box == WHOLE and subject.text is None:
        return appeal * UNNAMED_WHOLE
    if subject.name is None or target.name is None or not scene.names.are_akin(subject.name, target.name):
        return appeal
    apart = nesting(as_boxes(subject.box), as_boxes(target.box))[0, 0] < MOSTLY
    return appeal * (1.0 if apart and subject.text != target.text else NAMESAKES)


def main_subject(full: nx.DiGraph) -> str:
    """The likeliest start; the whole picture only if that is all there is."""
    return str(max(full, key=lambda key: (key != SCENE, full.nodes[key]["start"])))


def likeliest(full: nx.DiGraph) -> Graph:
    """What of the full graph fits within the node limit: all objects, likeliest start first, and the best relations."""
    shown = nx.DiGraph()
    for name, node in sorted(full.nodes.items(), key=lambda item: -item[1]["start"]):
        scores = {key: round(node[key], 4) for key in ("score", "start")}
        shown.add_node(
            name, box=node["box"], name=node.get("name"), attributes=int(np.argmax(node["attribute_chances"])), **scores
        )
    room = MAX_NODES - sum(1 + count for _, count in shown.nodes(data="attributes"))
    for subject, target, score in sorted(full.edges(data="score"), key=lambda edge: -edge[2])[:room]:
        if score >= MIN_SHOWN_SCORE and target != next(iter(shown)):  # a caption starts from nobody's object
            shown.add_edge(subject, target, score=round(score, 4))
    return Graph.from_networkx(shown)
