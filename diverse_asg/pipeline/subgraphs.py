"""From a full graph to the subgraphs that the decoder is asked to say."""

from __future__ import annotations

from threading import RLock

import networkx as nx

import samplers
from diverse_asg.decoders.people import PEOPLE
from diverse_asg.decoders.protocol import Tuning
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.options import Options
from diverse_asg.pipeline.full_graph import main_subject, sayable, without_rivals
from diverse_asg.pipeline.limits import takes_article
from diverse_asg.pipeline.regions import FOCUS, SCENE
from diverse_asg.vision.scene import Scene

SINGLE_OBJECT_SHARE = 0.25  # of graphs without a relation, for a plain picture
START_POWER = 0.3  # so that small things start graphs too; a decoder that is not told their names would guess them
MAX_ATTRIBUTES = 2  # of an object; a third is mostly a guess
LONGEST_TREE = 12  # relations
SUBJECT_GRAPHS = 6
_ONE_SAMPLER = RLock()  # a plug-in may keep state, such as a seeded global generator


def sample_graphs(
    full: nx.DiGraph, scene: Scene, tuning: Tuning, options: Options, of_subject: bool = False
) -> list[Graph]:
    try:
        samplers.find(options.sampler)
    except LookupError as error:
        raise InputError(str(error)) from None
    root = FOCUS if options.focus else main_subject(full) if of_subject or options.subject or options.long else None
    full = without_rivals(full, scene, root) if root and options.subject else full
    if tuning.requires_names and len(full) > 1:  # an object without a name cannot be said
        kept = (root, SCENE) if options.subject else (root,)  # a name by itself is no caption
        full = full.subgraph(key for key, name in full.nodes(data="name") if name or key in kept)
    full = sayable(full, scene, root)
    if len(full) > 1 and SCENE in full and "name" not in full.nodes[SCENE]:  # alone, it would be only a guess
        full.nodes[SCENE]["start"] = 0.0
    for _, node in full.nodes.items() if tuning.requires_names else ():
        node["start"] **= START_POWER
        if options.detail != "high":
            node["attribute_chances"] = node["attribute_chances"][: MAX_ATTRIBUTES + 1]
    wish = samplers.Wish(_detail(scene.named.plainness, tuning, options), root)
    try:
        with _ONE_SAMPLER:
            graphs = samplers.sample(options.sampler, full, tuning.graph_count(options.n), options.seed, wish)
    except samplers.SamplerError as error:
        raise InputError(str(error)) from None
    if not graphs:
        raise InputError(f"{scene.name}: the sampler {options.sampler} gave no graph")
    graphs = [graph.copy() for graph in graphs]  # a plug-in may give views of the full graph
    for graph in graphs:
        for key, node in graph.nodes.items():
            known = full.nodes[key] if key in full and full.nodes[key]["box"] == node.get("box") else {}
            node.update({name: known[name] for name in ("name", "parts") if name in known})
            if len(graph) == 1 or (key == FOCUS and node.get("name") in PEOPLE):  # or it would tell nothing
                node["attributes"] = max(node.get("attributes", 0), int(options.word_range[1] not in (1, 2)))
        if options.subject:
            graph.nodes[root]["label"] = options.subject
    return list(dict.fromkeys(map(Graph.from_networkx, graphs)))


def fact_graphs(full: nx.DiGraph, scene: Scene, tuning: Tuning, options: Options) -> list[Graph]:
    """For a paragraph or tags: a few graphs that link the main subject, and each named thing with an attribute."""
    if not tuning.requires_names:
        return sample_graphs(full, scene, tuning, options)
    sampled = sample_graphs(full, scene, tuning, options, of_subject=not options.steers)
    nodes = ((key, node) for key, node in full.nodes.items() if key != SCENE and "name" in node)
    lone = [
        Graph(objects=(GraphObject(id=key, box=node["box"], attributes=1, name=node["name"], parts=node.get("parts")),))
        for key, node in nodes
    ]
    linked = sampled if options.steers or not lone else [graph for graph in sampled if graph.relations][:SUBJECT_GRAPHS]
    return [*linked, *lone]


def _detail(plainness: float, tuning: Tuning, options: Options) -> samplers.Detail:
    """With a range of words, graphs are of the sizes that people say in so many: about four words an object."""
    detail, (least, most) = samplers.DETAILS[options.detail], options.word_range
    relations = tuple(chance * tuning.relation_odds**count for count, chance in enumerate(detail.relations))
    relations = tuple(chance / sum(relations) for chance in relations)
    if options.subject and not takes_article(options.subject):  # which takes no attribute
        relations = (0.0, *relations[1:])
    elif options.detail != "high":  # a relation would make the decoder guess what a lone thing lies on
        relations = (relations[0] + tuning.lone_share + SINGLE_OBJECT_SHARE * plainness, *relations[1:])
    if (options.min_words or options.max_words) and not options.long:
        smallest, largest = max(0, round(least / 4) - 1), LONGEST_TREE if most is None else max(0, (most - 2) // 4)
        smallest = min(smallest, largest)
        relations = tuple(chance * (smallest <= count <= largest) for count, chance in enumerate(relations))
        if sum(relations) < 0.5:
            nearest = min(largest, max(smallest, len(detail.relations) - 2))
            relations = tuple(
                float(count == nearest or smallest <= count == nearest - 1) for count in range(nearest + 1)
            )
    return samplers.Detail(relations, detail.attribute_odds * tuning.attribute_odds)
