"""A decoder's sentences as captions, with the user's labels and the picture's text in their places."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace

from diverse_asg.decoders.protocol import CaptionRequest, DecoderState, Sentence, nodes_of
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.pipeline.alignment import aligned, says_its_graph
from diverse_asg.pipeline.judge_files import TaughtWords
from diverse_asg.pipeline.limits import makes_guess, takes_article
from diverse_asg.pipeline.regions import SCENE, Regions
from diverse_asg.result import Caption, Word
from diverse_asg.text import DETERMINERS, FUNCTION_WORDS, QUOTE, agree_articles, detokenize
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Names


@dataclass(frozen=True)
class Candidate:
    spoken: Caption  # with the decoder's stand-in for each label; this one is judged
    shown: Caption
    look: Box | None = None  # the close look that it was said from
    sentence: Sentence | None = None  # as our own decoder said it, aligned

    @classmethod
    def of(cls, sentence: Sentence, graph: Graph, text: str | None = None) -> Candidate:
        """`text` is what was read in the picture."""
        nodes, ids = nodes_of(graph), [entry.id for entry in graph.objects]
        words = [
            Word(word, nodes[node].role, tuple(ids[at] for at in nodes[node].objects))
            for word, node in zip(sentence.words, sentence.nodes, strict=True)
        ]
        spoken = caption_of(_with_quotation(words, text), sentence.log_probability, graph)
        labelled = [(entry.id, entry.label) for entry in graph.objects if entry.label]
        for (first, end), (key, label) in sorted(zip(sentence.spans, labelled, strict=True), reverse=True):
            first = first if takes_article(label) else phrase_start(words, first)
            words[first:end] = [Word(piece, "object", (key,)) for piece in label.split()]
        plain = [unicodedata.normalize("NFD", (text if w.word == QUOTE and text else w.word).lower()) for w in words]
        words = [
            replace(word, word=article) if word.word in ("a", "an") else word
            for word, article in zip(words, agree_articles(plain), strict=True)
        ]
        return cls(spoken, caption_of(_with_quotation(words, text), sentence.log_probability, graph), None, sentence)


def caption_of(words: Sequence[Word], score: float, graph: Graph) -> Caption:
    return Caption(detokenize([word.word for word in words]), score, graph, tuple(words))


def with_words(caption: Caption, words: Sequence[Word]) -> Caption:
    return replace(caption, text=detokenize([word.word for word in words]), alignment=tuple(words))


def candidates_of(
    requests: Sequence[CaptionRequest],
    answers: Sequence[Sequence[Sentence]],
    text: str | None,
    names: Names,
    taught: TaughtWords,
    regions: Regions | None = None,
) -> list[Candidate]:
    """Those that say their graph, and guess nothing. With `regions`, further nouns get a box and join the graph."""
    candidates = []
    for (asked, _, _, look), sentences in zip(requests, answers, strict=True):

        def locate(noun: str, name: int, taken: list[str], look: Box | None = look) -> GraphObject | None:
            return regions.graph_object(key) if regions and (key := regions.locate(noun, name, look, taken)) else None

        for sentence in (one for one in sentences if not makes_guess(one) and says_its_graph(one, names)):
            graph = asked
            if not (asked and sentence.nodes):
                sentence, graph = aligned(sentence, list(map(taught.translate, sentence.words)), names, asked, locate)
            if graph is None and regions:
                graph = Graph(objects=(regions.graph_object(SCENE),))
            assert graph, "a request without a graph needs regions"
            candidate = Candidate.of(sentence, graph, text)
            candidates.append(replace(candidate, shown=replace(candidate.shown, steered=bool(asked)), look=look))
    return candidates


def text_in(state: DecoderState) -> str | None:
    return state.verifier.text if state.verifier else None


def _with_quotation(words: Sequence[Word], text: str | None) -> list[Word]:
    return [
        replace(word, word=piece)
        for word in words
        for piece in (f'"{text}"'.split() if word.word == QUOTE and text else [word.word])
    ]


def phrase_start(words: Sequence[Word], noun: int) -> int:
    """Of "a small brown dog", for which a proper name stands whole."""
    at = noun
    while (
        at and words[at - 1].word not in FUNCTION_WORDS - {"and"} and words[at - 1].role not in ("relation", "object")
    ):
        at -= 1
    return at - 1 if at and words[at - 1].word in DETERMINERS else at if at == 0 else noun
