"""A photo's full graph, in which the relationship classifier scores every ordered pair; and that model's files."""

from __future__ import annotations

from dataclasses import asdict, replace
from itertools import permutations
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn
from torch.nn import functional as F

from diverse_asg.decoders.checkpoint import CLASSIFIER, load_part, save_part
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from diverse_asg.graph import MAX_NODES, Graph
from diverse_asg.pipeline.regions import FOCUS, SCENE, Regions
from diverse_asg.vision.box_namer import MIN_OVERLAP_SHARE, SAME_BOX
from diverse_asg.vision.boxes import area, as_boxes, intersection, iou, nesting
from diverse_asg.vision.detector import DetectorLexicon
from diverse_asg.vision.scene import RegionTable, Scene
from relclassifier import Boxes, ClassifierConfig, RelationClassifier

APART_WEIGHT = 0.5  # beside the share of the smaller box that lies in the other
MAX_GAP = 0.1  # of the picture, between linked boxes
MIN_SHOWN_SCORE = 0.01
MIN_FOCUS_OVERLAP = 0.25  # of the smaller box


def to_boxes(regions: RegionTable, present: NDArray[np.bool_], proposed: NDArray[np.bool_]) -> Boxes:
    """`regions` and `present` are (photos, boxes); `proposed` is (photos,)."""
    columns = [regions[name].copy() for name in ("box", "feature", "labels", "label_scores")]
    return Boxes(*map(torch.from_numpy, (*columns, present, (present & proposed[:, None]).astype(np.float32))))


@torch.inference_mode()
def link(classifier: RelationClassifier, regions: Regions) -> nx.DiGraph:
    """The graph that samplers take, of the believed regions. With a focus, it holds that and those that overlap it."""
    scene, keys = regions.scene, list(regions.believed)
    boxes = as_boxes([regions.found[key].box for key in keys])
    logits = classifier(to_boxes(scene.describe(boxes)[None], np.ones((1, len(keys)), bool), np.ones(1, bool)))
    is_kept = np.ones(len(keys), bool)
    if FOCUS in keys:
        focus = boxes[[keys.index(FOCUS)]]
        is_kept = (nesting(focus, boxes)[0] >= MIN_FOCUS_OVERLAP) & (iou(focus, boxes)[0] <= SAME_BOX)
        is_kept[keys.index(FOCUS)] = True
    starts = logits.start[0].masked_fill(~torch.from_numpy(is_kept), -torch.inf).softmax(-1).tolist()
    links, counts, full = logits.links[0].sigmoid().tolist(), logits.attributes[0].softmax(-1).tolist(), nx.DiGraph()
    for at, key in enumerate(keys):
        entry = regions.graph_object(key).model_dump(include={"box", "name", "parts"}, exclude_none=True)
        scores = {"score": regions.confidence(key), "start": starts[at], "attribute_chances": counts[at]}
        full.add_node(key, **entry, **scores, said=regions.said[key])
    for (subject, first), (target, second) in permutations(enumerate(keys), 2):
        full.add_edge(first, second, score=links[subject][target], said=regions.said[first, second])
    full.remove_nodes_from(key for key, kept in zip(keys, is_kept, strict=True) if not kept)
    return full


def sayable(full: nx.DiGraph, scene: Scene, root: str | None) -> nx.DiGraph:
    """A link keeps its score only between near things, and in the direction that people say it or from the `root`.

    It links no thing to itself, and clothes or limbs only to their owner. Boxes that overlap are likelier linked.
    """
    kept, names = full.copy(), scene.names
    for subject, target, link in kept.edges(data=True):
        ends = [full.nodes[key] for key in (subject, target)]
        boxes = as_boxes([scene.fractions(end["box"]) for end in ends])
        is_far = (boxes[:, :2].max(0) - boxes[:, 2:].min(0)).max() > MAX_GAP
        first, second = (names.find(end.get("name", "").split() or [""]) for end in ends)
        shared, known = float(nesting(boxes, boxes)[0, 1]), [name for name in (first, second) if name is not None]
        is_one = len(known) == 2 and names.could_be_one(*known) and (first == second or shared > MIN_OVERLAP_SHARE)
        is_odd = is_one or (
            any(map(names.belongs_to_a_body, known)) and not (shared and any(map(names.is_alive, known)))
        )
        is_turned = subject != root and (subject == SCENE or full.edges[target, subject]["score"] > link["score"])
        link["score"] *= (APART_WEIGHT + shared) / (APART_WEIGHT + 1) * (not (is_far or is_odd or is_turned))
    return kept


def without_rivals(full: nx.DiGraph, scene: Scene, subject: str) -> nx.DiGraph:
    """For captions that call one subject by name: without others like it, and without what lies on those."""
    keys = [key for key in full if key not in (subject, SCENE)]
    subject_box, *boxes = (scene.fractions(full.nodes[key]["box"]) for key in (subject, *keys))
    name, *others = (scene.named.region(box).name for box in (subject_box, *boxes))
    if name is None or not keys:
        return full
    is_rival = np.array([other is not None and scene.names.could_be_one(name, other) for other in others])
    # A group that contains the subject is no rival whose belongings must go.
    is_apart = intersection(as_boxes(subject_box), as_boxes(boxes))[0] < MIN_OVERLAP_SHARE * area(as_boxes(subject_box))
    on = intersection(as_boxes(boxes), as_boxes([subject_box, *boxes])) / area(as_boxes(boxes)).clip(1e-9)[:, None]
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
            name,
            box=node["box"],
            name=node.get("name"),
            parts=node.get("parts"),
            attributes=int(np.argmax(node["attribute_chances"])),
            **scores,
        )
    room = MAX_NODES - sum(1 + count for _, count in shown.nodes(data="attributes"))
    for subject, target, score in sorted(full.edges(data="score"), key=lambda edge: -edge[2])[:room]:
        if score >= MIN_SHOWN_SCORE and target != next(iter(shown)):  # a caption starts from nobody's object
            shown.add_edge(subject, target, score=round(score, 4))
    return Graph.from_networkx(shown)


def save_classifier(model: RelationClassifier, lexicon: DetectorLexicon, folder: Path) -> None:
    about = {"backbones": lexicon.revisions, "nouns": list(lexicon.nouns), "config": asdict(model.config)}
    save_part(folder, CLASSIFIER, model, about)


def load_classifier(folder: Path, lexicon: DetectorLexicon) -> RelationClassifier:
    """Made to take the nouns of `lexicon`. One that it was not trained with tells it nothing."""
    trained_with: dict[str, int] = {}

    def build(content: dict[str, Any]) -> RelationClassifier:
        content = content if "nouns" in content else _with_nouns(content, folder)
        if content["backbones"] != lexicon.revisions:
            raise InputError(
                f"{folder / CLASSIFIER}.json: was trained with other backbones; `diverse-asg train relations` makes one"
            )
        trained_with.update({noun: at for at, noun in enumerate(content["nouns"])})
        return RelationClassifier(ClassifierConfig(**content["config"]))

    model = load_part(folder, CLASSIFIER, build)
    if model.config.appearance:
        rows = F.pad(model.labels.weight.detach(), (0, 0, 0, 1))[[trained_with.get(noun, -1) for noun in lexicon.nouns]]
        model.labels = nn.Embedding.from_pretrained(rows)
    model.config = replace(model.config, nouns=len(lexicon.nouns))
    return model


def _with_nouns(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Earlier releases recorded only a fingerprint of the folder's lexicon, or of its nouns."""
    lexicon = Lexicon.load(folder)
    if content["lexicon"] not in (lexicon.noun_fingerprint, lexicon.fingerprint):
        raise InputError(f"{folder / CLASSIFIER}.json: was trained with other nouns or backbones than in lexicon.json")
    return content | {"backbones": lexicon.revisions, "nouns": list(lexicon.nouns)}
