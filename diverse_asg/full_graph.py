"""A photo's full graph: every proposal, and the classifier's score for every ordered pair."""

from __future__ import annotations

from itertools import permutations

import networkx as nx
import numpy as np
import torch
from numpy.typing import NDArray

from diverse_asg.boxes import Array, to_pixels
from diverse_asg.graph import MAX_NODES, Graph
from diverse_asg.regions import RegionTable
from relclassifier import Boxes, RelationClassifier

MIN_SHOWN_SCORE = 0.05


def to_boxes(regions: RegionTable, present: NDArray[np.bool_], proposed: NDArray[np.bool_]) -> Boxes:
    """`regions` and `present` are (photos, boxes); `proposed` is (photos,)."""
    columns = [regions[name].copy() for name in ("box", "feature", "labels", "label_scores")]
    return Boxes(*map(torch.from_numpy, (*columns, present, (present & proposed[:, None]).astype(np.float32))))


@torch.inference_mode()
def link(classifier: RelationClassifier, regions: RegionTable, confidences: Array, size: tuple[int, int]) -> nx.DiGraph:
    """The graph that samplers take. The first region is the whole picture."""
    logits = classifier(to_boxes(regions[None], np.ones((1, len(regions)), bool), np.ones(1, bool)))
    links = logits.links[0].sigmoid().tolist()
    starts, counts = logits.start[0].softmax(-1).tolist(), logits.attributes[0].softmax(-1).tolist()
    names = ["scene", *(f"r{number}" for number in range(1, len(regions)))]
    full = nx.DiGraph(width=size[0], height=size[1])
    for index, name in enumerate(names):
        box, score = to_pixels(regions["box"][index], *size), float(confidences[index])
        full.add_node(name, box=box, score=score, start=starts[index], attribute_chances=counts[index])
    for subject, target in permutations(range(len(names)), 2):
        full.add_edge(names[subject], names[target], score=links[subject][target])
    return full


def likeliest(full: nx.DiGraph) -> Graph:
    """What of the full graph fits within the node limit: all objects, likeliest start first, and the best relations."""
    shown = nx.DiGraph()
    for name, node in sorted(full.nodes.items(), key=lambda item: -item[1]["start"]):
        scores = {key: round(node[key], 4) for key in ("score", "start")}
        shown.add_node(name, box=node["box"], attributes=int(np.argmax(node["attribute_chances"])), **scores)
    room = MAX_NODES - sum(1 + count for _, count in shown.nodes(data="attributes"))
    for subject, target, score in sorted(full.edges(data="score"), key=lambda edge: -edge[2])[:room]:
        if score >= MIN_SHOWN_SCORE:
            shown.add_edge(subject, target, score=round(score, 4))
    return Graph.from_networkx(shown)
