"""`--tags`: the things and actions of a photo's believed captions, as one line with commas."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

from diverse_asg.graph import MAX_NODES, Graph
from diverse_asg.pipeline.candidates import with_words
from diverse_asg.pipeline.facts import thing_of
from diverse_asg.pipeline.nouns import all_noun_phrases
from diverse_asg.result import Caption, Word
from diverse_asg.text import DETERMINERS, FUNCTION_WORDS, QUOTATION, QUOTE, tokenize
from diverse_asg.vision.names import Names

MAX_TAGS = MAX_NODES // 2  # each may be an object with an attribute


def as_tags(captions: Sequence[Caption], names: Names, most_words: int | None) -> Caption:
    """In the order of the captions. A thing stands once, with its attributes if some caption has them."""
    tags, sources = dict[str, list[Word]](), dict[str, Caption]()
    for caption in captions:
        for key, words in _tags(caption, names):
            has_more = key in tags and all(word.role == "object" for word in tags[key]) and len(words) > len(tags[key])
            if key not in tags or has_more:
                tags[key], sources[key] = words, caption
    kept, length = list[str](), 0
    for key in list(tags)[:MAX_TAGS]:
        if length + len(tags[key]) <= (most_words or length + len(tags[key])):
            kept, length = [*kept, key], length + len(tags[key])
    if not kept:
        return captions[0]
    line = [word for key in kept for word in (*tags[key][:-1], replace(tags[key][-1], word=f"{tags[key][-1].word},"))]
    line[-1] = tags[kept[-1]][-1]
    described = {word.objects for word in line if word.role == "attribute"}
    objects = {
        entry.id: entry.model_copy(update={"attributes": int((entry.id,) in described)})
        for key in kept
        for entry in sources[key].graph.objects
        if any(word.objects == (entry.id,) for word in tags[key])
    }
    graph = Graph(objects=tuple(objects.values()) or (captions[0].graph.start,))
    confidence = fmean(sources[key].confidence or 0 for key in kept)
    return replace(with_words(captions[0], line), graph=graph, confidence=confidence)


def _tags(caption: Caption, names: Names) -> Iterator[tuple[str, list[Word]]]:
    """Each with a key that other wordings share."""
    quoted = {piece for found in QUOTATION.finditer(caption.text) for piece in found[0].split()}
    said = [
        word if word.word in quoted else replace(word, word=word.word.strip(",.;:!?")) for word in caption.alignment
    ]
    words = [QUOTE if word.word in quoted else "".join(tokenize(word.word)[:1]) for word in said]
    # A label or a taught word is no name that we know.
    nouns, typed = [(e.label or e.name or "").split() for e in caption.graph.objects], [word.word for word in said]
    spans = [
        (at, at + len(own)) for own in nouns for at in range(len(said)) if own and typed[at : at + len(own)] == own
    ]
    end = 0
    for phrase in all_noun_phrases(words, names, spans):
        yield from _actions(words[end : phrase.start + 1])
        own = said[phrase.end - 1]
        yield (
            thing_of(words, phrase, names),
            [
                Word(said[at].word, "object" if at >= phrase.noun else "attribute", own.objects)
                if own.role == "object"
                else Word(said[at].word, "picture", ())
                for at in range(phrase.start, phrase.end)
            ],
        )
        end = phrase.end
    yield from _actions([*words[end:], "and"])
    if quoted:
        yield QUOTE, [Word(word.word, "picture", ()) for word in said if word.word in quoted]


def _actions(words: Sequence[str]) -> Iterator[tuple[str, list[Word]]]:
    """A verb that leads straight to its object, as in "wearing a hat", means nothing by itself."""
    for word, after in pairwise(words):
        if word.endswith("ing") and word not in FUNCTION_WORDS and after in FUNCTION_WORDS - DETERMINERS:
            yield word, [Word(word, "picture", ())]
