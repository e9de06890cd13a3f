"""A photo's full graph: every proposal, and the classifier's score for every ordered pair."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import permutations

import networkx as nx
import numpy as np
import torch
from numpy.typing import NDArray

from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_NODES, Graph
from diverse_asg.pipeline.judge import HIGH_CONFIDENCE
from diverse_asg.vision.box_namer import MIN_OVERLAP_SHARE
from diverse_asg.vision.boxes import Box, area, as_boxes, intersection, iou, nesting
from diverse_asg.vision.regions import RegionTable
from diverse_asg.vision.scene import Scene
from relclassifier import Boxes, RelationClassifier

SCENE, FOCUS = "scene", "focus"
MIN_SHOWN_SCORE = 0.01
MIN_FOCUS_OVERLAP = 0.25  # of the smaller box


def to_boxes(regions: RegionTable, present: NDArray[np.bool_], proposed: NDArray[np.bool_]) -> Boxes:
    """`regions` and `present` are (photos, boxes); `proposed` is (photos,)."""
    columns = [regions[name].copy() for name in ("box", "feature", "labels", "label_scores")]
    return Boxes(*map(torch.from_numpy, (*columns, present, (present & proposed[:, None]).astype(np.float32))))


@torch.inference_mode()
def link(
    classifier: RelationClassifier, scene: Scene, focus: Box | None = None, judged: Sequence[float] | None = None
) -> nx.DiGraph:
    """The graph that samplers take. With a `focus`, it holds that box and the proposals that overlap it.

    `judged` is the judge's confidence in each proposal. Those that it is not sure of are struck out.
    """
    regions, confidences = scene.regions, list(judged or scene.confidences.tolist())
    found = list(scene.named.regions)
    names = [SCENE, *(f"r{number}" for number in range(1, len(regions)))]
    struck = [name for name, confidence in zip(names, judged or (), strict=False) if confidence < HIGH_CONFIDENCE]
    if focus is not None:
        box = as_boxes(scene.fractions(focus))
        if area(box)[0] <= 0:
            place = f"photo at {scene.photo.box}" if scene.photo.canvas else f"{scene.width}x{scene.height} picture"
            raise InputError(f"{scene.name}: the focus lies outside the {place}")
        shared = nesting(box, scene.proposals)[0]
        dropped = (shared < MIN_FOCUS_OVERLAP) | (iou(box, scene.proposals)[0] > 0.6)  # apart from it, or the same
        struck += [name for name, drop in zip(names, dropped, strict=True) if drop]
        regions, confidences, names = np.append(regions, scene.describe(box)), [*confidences, 1.0], [*names, FOCUS]
        found.append(scene.named.region(scene.fractions(focus)))

    logits = classifier(to_boxes(regions[None], np.ones((1, len(regions)), bool), np.ones(1, bool)))
    links = logits.links[0].sigmoid().tolist()
    is_struck = torch.tensor([name in struck for name in names])
    starts, counts = (
        logits.start[0].masked_fill(is_struck, -torch.inf).softmax(-1).tolist(),
        logits.attributes[0].softmax(-1).tolist(),
    )
    full = nx.DiGraph()
    for index, name in enumerate(names):
        pixels = scene.pixels(regions["box"][index])
        full.add_node(name, box=pixels, score=confidences[index], start=starts[index], attribute_chances=counts[index])
        full.nodes[name].update({"name": text} if (text := found[index].text) else {})
    for subject, target in permutations(range(len(names)), 2):
        full.add_edge(names[subject], names[target], score=links[subject][target])
    full.remove_nodes_from(struck)
    return full


def without_rivals(full: nx.DiGraph, scene: Scene, subject: str) -> nx.DiGraph:
    """For captions that call one subject by name: without others like it, and without what lies on those."""
    keys = [key for key in full if key not in (subject, SCENE)]
    own, *boxes = (scene.fractions(full.nodes[key]["box"]) for key in (subject, *keys))
    name, *others = (scene.named.region(box).name for box in (own, *boxes))
    if name is None or not keys:
        return full
    is_rival = np.array([other is not None and scene.names.could_be_one(name, other) for other in others])
    # A group that contains the subject is no rival whose belongings must go.
    is_apart = intersection(as_boxes(own), as_boxes(boxes))[0] < MIN_OVERLAP_SHARE * area(as_boxes(own))
    on = intersection(as_boxes(boxes), as_boxes([own, *boxes])) / area(as_boxes(boxes)).clip(1e-9)[:, None]
    on_rival = on[:, 1:][:, is_rival & is_apart].max(1, initial=0)
    dropped = is_rival | ((on_rival > MIN_OVERLAP_SHARE) & (on_rival >= on[:, 0]))
    kept = full.copy()
    kept.remove_nodes_from(key for key, drop in zip(keys, dropped, strict=True) if drop)
    return kept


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
