"""From a full graph to subgraphs, and from those to the captions that selection chooses among."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from threading import RLock

import networkx as nx

import samplers
from diverse_asg.decoders.order import nodes_of
from diverse_asg.decoders.people import guesses_origin
from diverse_asg.decoders.protocol import Limits, Search, Sentence, Speaker, Tuning
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import Options
from diverse_asg.pipeline.checks import check
from diverse_asg.pipeline.full_graph import FOCUS, main_subject
from diverse_asg.pipeline.grammar import slips
from diverse_asg.pipeline.limits import is_proper, limits_for, within_range
from diverse_asg.result import Caption, Word
from diverse_asg.text import DETERMINERS, FUNCTION_WORDS, agree_articles, detokenize
from diverse_asg.vision.scene import Scene

USUAL_COUNT = 10  # fewer captions are the first of so many, so that the first never depends on n
LONE_SHARE = 0.25  # of graphs without a relation, for a plain picture
LONGEST_TREE = 12  # relations
_ONE_SAMPLER = RLock()  # a plug-in may keep state, such as a seeded global generator


@dataclass(frozen=True)
class Candidate:
    spoken: Caption  # with the decoder's stand-in for each label; this one is checked and rated
    shown: Caption

    @classmethod
    def of(cls, sentence: Sentence, graph: Graph) -> Candidate:
        nodes, ids = nodes_of(graph), [entry.id for entry in graph.objects]
        words = [
            Word(word, nodes[node].role, tuple(ids[at] for at in nodes[node].objects))
            for word, node in zip(sentence.words, sentence.nodes, strict=True)
        ]
        spoken = caption_of(words, sentence.log_probability, graph)
        labelled = [(entry.id, entry.label) for entry in graph.objects if entry.label]
        for (first, end), (key, label) in sorted(zip(sentence.spans, labelled, strict=True), reverse=True):
            first = _phrase_start(words, first) if is_proper(label) else first
            words[first:end] = [Word(piece, "object", (key,)) for piece in label.split()]
        agreed = agree_articles([unicodedata.normalize("NFD", word.word.lower()) for word in words])
        words = [
            replace(word, word=article) if word.word in ("a", "an") else word
            for word, article in zip(words, agreed, strict=True)
        ]
        return cls(spoken, caption_of(words, sentence.log_probability, graph))


def caption_of(words: Sequence[Word], score: float, graph: Graph) -> Caption:
    return Caption(detokenize([word.word for word in words]), score, graph, tuple(words))


def fits(caption: Caption, options: Options) -> bool:
    least, most = options.word_range
    return least <= len(caption.text.split()) <= (most or len(caption.text))


def sample_graphs(full: nx.DiGraph, plainness: float, tuning: Tuning, options: Options) -> list[Graph]:
    try:
        samplers.find(options.sampler)
    except LookupError as error:
        raise InputError(str(error)) from None
    root = FOCUS if options.focus else main_subject(full) if options.subject or options.long else None
    wish = samplers.Wish(_detail(plainness, tuning, options), root)
    try:
        with _ONE_SAMPLER:
            graphs = samplers.sample(options.sampler, full, tuning.graph_count(options.n), options.seed, wish)
    except samplers.SamplerError as error:
        raise InputError(str(error)) from None
    if options.subject:
        graphs = [graph.copy() for graph in graphs]  # a plug-in may give views of the full graph
        for graph in graphs:
            graph.nodes[root]["label"] = options.subject
    return list(map(Graph.from_networkx, graphs))


def say_all(
    speaker: Speaker, scene: Scene, graphs: Sequence[Graph], tuning: Tuning, options: Options
) -> list[Candidate]:
    """Every different caption that the graphs give, each with the graph that made it likeliest."""
    found, sound = dict[str, Candidate](), 0
    enough = max(options.n, USUAL_COUNT) + tuning.spare_captions
    limits = [limits_for(scene, graph, options) for graph in graphs]
    for search in tuning.searches:
        # Few graphs are each said more often.
        times = 1 if search.top_p is None else max(1, tuning.graph_count(options.n) // len(graphs))
        search = within_range(search, graphs[0], limits[0], options)
        said = say(speaker, [*graphs] * times, search, limits * times, options.seed)
        for candidate in sorted((one for own in said for one in own), key=lambda one: -one.spoken.score):
            if candidate.shown.text not in found and fits(candidate.shown, options):
                found[candidate.shown.text] = candidate
                sound += sound < enough and not faults(scene, candidate.spoken, tuning)
        if sound == enough:
            break
    return list(found.values())


def say_drawn(speaker: Speaker, scene: Scene, graph: Graph, tuning: Tuning, options: Options) -> Candidate:
    """The beam's best caption among those with the fewest faults."""
    limits = limits_for(scene, graph, options)
    search = within_range(tuning.drawn, graph, limits, options)
    for width in (1, 4):
        wide = replace(search, beam=search.beam * width, keep=search.keep * width)
        if found := [one for one in say(speaker, [graph], wide, [limits])[0] if fits(one.shown, options)]:
            return min(found, key=lambda candidate: faults(scene, candidate.spoken, tuning))
    raise InputError(f"{scene.name}: no whole caption was found for this graph; try fewer nodes, labels or limits")


def say(
    speaker: Speaker, graphs: Sequence[Graph], search: Search, limits: Sequence[Limits], seed: int = 0
) -> list[list[Candidate]]:
    said = zip(graphs, speaker.say(graphs, search, limits, seed), strict=True)
    return [[Candidate.of(one, graph) for one in own if not _guesses_origin(one)] for graph, own in said]


def faults(scene: Scene, caption: Caption, tuning: Tuning) -> int:
    return slips(caption.words, tuning.slips) + check(scene, caption).faults


def _guesses_origin(sentence: Sentence) -> bool:
    """What a label says is no guess."""
    labelled = {at for span in sentence.spans for at in range(*span)}
    return guesses_origin(["label" if at in labelled else word for at, word in enumerate(sentence.words)])


def _detail(plainness: float, tuning: Tuning, options: Options) -> samplers.Detail:
    """With a range of words, graphs are of the sizes that people say in so many: about four words an object."""
    detail, (least, most) = samplers.DETAILS[options.detail], options.word_range
    relations = tuple(chance * tuning.relation_odds**count for count, chance in enumerate(detail.relations))
    relations = tuple(chance / sum(relations) for chance in relations)
    if options.detail != "high":  # a relation would make the decoder guess what a lone thing lies on
        relations = (relations[0] + LONE_SHARE * plainness, *relations[1:])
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


def _phrase_start(words: Sequence[Word], noun: int) -> int:
    """Of "a small brown dog", for which a proper name stands whole."""
    at = noun
    while (
        at and words[at - 1].word not in FUNCTION_WORDS - {"and"} and words[at - 1].role not in ("relation", "object")
    ):
        at -= 1
    return at - 1 if at and words[at - 1].word in DETERMINERS else at if at == 0 else noun
