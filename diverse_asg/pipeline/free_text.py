"""Aligns a text as a server wrote it, with capitals and punctuation, and puts the user's labels into it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace

from diverse_asg.decoders.protocol import Sentence, nodes_of
from diverse_asg.graph import MAX_NODES, Graph, GraphObject
from diverse_asg.pipeline.alignment import aligned
from diverse_asg.pipeline.candidates import phrase_start
from diverse_asg.pipeline.facts import UNKNOWN
from diverse_asg.pipeline.limits import takes_article
from diverse_asg.pipeline.regions import SCENE, Regions
from diverse_asg.result import Word
from diverse_asg.text import PAUSES, QUOTATION, QUOTE, agree_articles, tokenize, tokenize_with_pauses
from diverse_asg.vision.scene import Scene

_WORD = re.compile(r"(\W*)(.*?)((?:['\u2019]s)?\W*)")


def is_caseless(text: str) -> bool:
    """Such scripts join words to each other or to their particles, so a word may stand anywhere in another."""
    return any(letter.isalpha() and letter.lower() == letter.upper() for letter in text)


def label_pattern(label: str) -> re.Pattern[str]:
    return re.compile(re.escape(label) if is_caseless(label) else rf"(?<!\w){re.escape(label)}(?!\w)", re.IGNORECASE)


def replace_word(words: list[str], first: int, end: int, new: str, keeps_capital: bool = False) -> None:
    """Keeps the punctuation around them, and makes an article before them agree."""
    opening, closing = _WORD.fullmatch(words[first]), _WORD.fullmatch(words[end - 1])
    assert opening and closing
    shown = new.capitalize() if keeps_capital and opening[2].istitle() else new
    words[first:end] = f"{opening[1]}{shown}{closing[3]}".split()
    if first and (article := words[first - 1]).lower() in ("a", "an"):
        words[first - 1] = article[0] + agree_articles(["a", new.lower()])[0][1:]


class TextAligner:
    """For the answers to one graph. With `regions`, other things join the graph when a text names them."""

    def __init__(self, scene: Scene, asked: Graph | None, regions: Regions | None, keeps_graph: bool) -> None:
        self.scene, self.asked, self.regions, self.keeps_graph = scene, asked, regions, keeps_graph
        self.objects = {entry.id: entry for entry in asked.objects} if asked else {}
        self.labels = {key: entry.label for key, entry in self.objects.items() if entry.label}

    def with_labels(self, text: str, is_english: bool) -> str:
        """Each label as it was typed. One that the text lacks takes the place of the noun for its region."""
        for key, label in self.labels.items():
            if label_pattern(label).search(text):
                text = label_pattern(label).sub(label.replace("\\", r"\\"), text)
            elif is_english:
                marked = self.align(text, is_english)[0]
                if nouns := [at for at, word in enumerate(marked) if (word.role, word.objects) == ("object", (key,))]:
                    plain = [replace(word, word=word.word.lower()) for word in marked]
                    first, words = nouns[0] if takes_article(label) else phrase_start(plain, nouns[0]), text.split()
                    replace_word(words, first, nouns[-1] + 1, label)
                    text = " ".join(words)
        return text

    def without_labels(self, text: str) -> str:
        """With a noun for each, as the judge can read it."""
        for key, label in self.labels.items():
            text = label_pattern(label).sub(self._noun(key), text)
        return text

    def align(self, text: str, is_english: bool) -> tuple[list[Word], Graph]:
        labelled = {at: key for key, label in self.labels.items() for at in words_of(label_pattern(label), text)}
        words, quoted = text.split(), words_of(QUOTATION, text)
        owners, tokens = list[int](), list[str]()
        for at, word in enumerate(words if is_english else ()):
            if at in labelled:
                pieces = tokenize(self._noun(labelled[at])) if labelled.get(at - 1) != labelled[at] else []
            else:
                pieces = [QUOTE] if at in quoted else tokenize_with_pauses(word)
            owners += [at] * len(pieces)
            tokens += [QUOTE if token in PAUSES else token for token in pieces]  # which ends a phrase, and has no node
        sentence, found = aligned(Sentence(tuple(tokens), (), 0.0), tokens, self.scene.names, None, self._locate)
        whole = Graph(objects=(GraphObject(id=SCENE, box=self.scene.photo.box),))
        graph, found = self._graph(found) or whole, found or whole
        nodes = nodes_of(found)
        marked = [Word(word, "picture", ()) for word in words]
        for at, node in reversed(list(zip(owners, sentence.nodes, strict=True))):
            if node:
                role, objects, _ = nodes[node]
                marked[at] = _within(graph, Word(words[at], role, tuple(found.objects[end].id for end in objects)))
        return [Word(w.word, "object", (labelled[at],)) if at in labelled else w for at, w in enumerate(marked)], graph

    def _locate(self, noun: str, name: int, taken: list[str]) -> GraphObject | None:
        """Of two boxes that fit a noun, the one that was asked for gets it."""
        names = self.scene.names
        for key, entry in self.objects.items():
            seen = names.find(entry.name.split()) if entry.name else None
            is_akin = seen is not None and name != UNKNOWN and names.could_be_one(seen, name)
            if key not in taken and (is_akin or noun == entry.name):
                return entry
        found = self.regions.locate(noun, name, None, taken) if self.regions else None
        return self.regions.graph_object(found) if self.regions and found else None

    def _noun(self, key: str) -> str:
        noun = self.objects[key].name or "thing"
        return noun if takes_article(self.labels[key]) else f"the {noun}"

    def _graph(self, found: Graph | None) -> Graph | None:
        """The graph of what was said. Where the user steers, it also holds all that was asked for."""
        if not (found and self.regions):
            return self.asked
        if not (self.asked and self.keeps_graph):
            return found
        known = {entry.id for entry in self.asked.objects}
        objects = (*self.asked.objects, *(entry for entry in found.objects if entry.id not in known))
        relations = (*self.asked.relations, *(link for link in found.relations if link.object not in known))
        both = self.asked.model_copy(update={"objects": objects, "relations": relations})
        return both if both.node_count <= MAX_NODES else self.asked


def words_of(pattern: re.Pattern[str], text: str) -> set[int]:
    """The positions of the words that its matches touch, in a text with single spaces."""
    spans = (found.span() for found in pattern.finditer(text))
    return {at for first, end in spans for at in range(text.count(" ", 0, first), text.count(" ", 0, end) + 1)}


def _within(graph: Graph, word: Word) -> Word:
    """With the nearest node that the graph has."""
    counts, links = {e.id: e.attributes for e in graph.objects}, {(r.subject, r.object) for r in graph.relations}
    ends: Sequence[tuple[str, ...]] = [pair for pair in (word.objects, word.objects[::-1]) if pair in links]
    if word.role == "relation" and ends:
        return replace(word, objects=ends[0])
    if word.role == "relation" or word.objects[0] not in counts:
        return Word(word.word, "picture", ())
    return word if counts[word.objects[0]] else replace(word, role="object")
