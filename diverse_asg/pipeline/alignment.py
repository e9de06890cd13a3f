"""Gives each word of a sentence its node, and the sentence the graph of what it says."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from diverse_asg.decoders.protocol import Node, Sentence, nodes_of
from diverse_asg.graph import MAX_NODES, Graph, GraphObject, Relation
from diverse_asg.metrics.ngrams import Words
from diverse_asg.pipeline.facts import UNKNOWN, NounPhrase, all_noun_phrases
from diverse_asg.text import DETERMINERS, FUNCTION_WORDS, QUOTE
from diverse_asg.vision.names import Names

# From a noun, its name and the ids of the sentence's other nouns, to its object if it has one.
Locate = Callable[[str, int, list[str]], GraphObject | None]
STRANDED = -6.0  # the log-probability below which a noun after a noun was only pushed there
LONGEST_RELATION = 5  # words between two things; more of them say something else


def aligned(
    sentence: Sentence, meant: Words, names: Names, asked: Graph | None, locate: Locate
) -> tuple[Sentence, Graph | None]:
    """The nouns that the search required belong to the objects of `asked`, and any others that are located join them.

    `meant` are the sentence's words with an everyday name for each taught one. The graph is None if it names nothing.
    """
    words, objects = sentence.words, {entry.id: entry for entry in asked.objects} if asked else {}
    required = {span: key for key, span in zip(objects, sentence.nouns, strict=False) if span}
    relations, named = list(asked.relations if asked else ()), dict[str, NounPhrase]()
    phrases, room = list(all_noun_phrases(meant, names, required)), MAX_NODES - (asked.node_count if asked else 0)
    for phrase in phrases:
        noun, count = " ".join(words[phrase.noun : phrase.end]), len(_modifiers(words, phrase, phrases))
        if (key := required.get((phrase.noun, phrase.end))) is None:
            if room < count + 2 or not (found := locate(noun, phrase.name, [*named, *required.values()])):
                continue
            if (key := found.id) not in objects:
                relations += [Relation(subject=last, object=key) for last in ([*named][-1:] or [*objects][:1])]
                objects[key], room = found.model_copy(update={"attributes": count, "name": noun}), room - count - 2
        named[key] = phrase
    if not objects:
        return replace(sentence, nodes=(0,) * len(words)), None
    parts = {"objects": tuple(objects.values()), "relations": tuple(relations)}
    graph = asked.model_copy(update=parts) if asked else Graph.model_validate(parts)
    return replace(sentence, nodes=_nodes(words, graph, named, phrases)), graph


def says_its_graph(sentence: Sentence, names: Names) -> bool:
    """Whether the subject comes first, as in "a slice of pizza", and each noun stands in a phrase of its own."""
    words, spans = sentence.words, sorted(filter(None, sentence.nouns))
    if not spans:
        return True
    first = next(all_noun_phrases(words, names, spans))
    is_late = first.end <= spans[0][0] and first.name != UNKNOWN and words[first.end] != "of" and all(sentence.nouns)
    is_stranded = any(
        start and sentence.chances and sentence.chances[start] < STRANDED and words[start - 1] in names.ids
        for start, _ in spans[1:]
    )
    return not (is_late or is_stranded) and not any(
        word in names.ids and word not in FUNCTION_WORDS for _, end in spans for word in words[end : end + 1]
    )


def _modifiers(words: Words, phrase: NounPhrase, phrases: list[NounPhrase]) -> list[int]:
    """The words before the noun, and those that end the sentence after it: "a brown dog sleeping"."""
    after = range(phrase.end, len(words)) if phrase == phrases[-1] else ()
    ending = after if len(after) <= 2 and DETERMINERS.isdisjoint(words[phrase.end :]) else ()
    return [
        at for at in (*range(phrase.start, phrase.noun), *ending) if words[at] not in FUNCTION_WORDS - {"two"} | {QUOTE}
    ]


def _nodes(words: Words, graph: Graph, named: dict[str, NounPhrase], phrases: list[NounPhrase]) -> tuple[int, ...]:
    places, spoken_of = {entry.id: at for at, entry in enumerate(graph.objects)}, dict[int, Node]()
    for key, phrase in named.items():
        place = places[key]
        if count := graph.objects[place].attributes:
            modifiers = enumerate(_modifiers(words, phrase, phrases))
            spoken_of |= {at: Node("attribute", (place,), min(number, count - 1)) for number, at in modifiers}
        spoken_of |= dict.fromkeys(range(phrase.noun, phrase.end), Node("object", (place,)))
        links = [number for number, link in enumerate(graph.links) if link[1] == place]
        if links and (rank := phrases.index(phrase)):
            between = [
                at for at in range(phrases[rank - 1].end, phrase.start) if words[at] not in (*DETERMINERS, QUOTE)
            ]
            if len(between) <= LONGEST_RELATION:
                spoken_of |= dict.fromkeys(between, Node("relation", graph.links[links[0]], links[0]))
    order = nodes_of(graph)
    return tuple(order.index(spoken_of[at]) if at in spoken_of else 0 for at in range(len(words)))
