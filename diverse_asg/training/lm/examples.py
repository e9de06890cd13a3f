"""A parsed caption as the adapter learns it: its graph as a prompt, with the names and boxes of captioning."""

from __future__ import annotations

from dataclasses import dataclass, replace
from random import Random

from diverse_asg.data.records import ParsedCaption, ParsedObject, Record
from diverse_asg.decoders.lm.prompt import SETTING, UNNAMED, Prompt, Prompter
from diverse_asg.decoders.people import PEOPLE, guesses_origin
from diverse_asg.text import QUOTATION, QUOTE, singular, tokenize
from diverse_asg.training.augment import cut, turn
from diverse_asg.training.recipe import AdapterMix
from diverse_asg.training.targets import word_nodes
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Names, Overview

MAX_WORDS = 26
# "a painting of", "a close up of": the picture itself tells the decoder to say these, so they are no nodes.
FRAMES = frozenset(
    """photo photograph picture image shot view closeup close-up up close portrait painting drawing sketch cartoon
    illustration art artwork graphic watercolor rendering print""".split()
)
SETTINGS = frozenset(
    """background backdrop surface ground floor wall water grass sky air room kitchen bathroom bedroom street road park
    area court sidewalk pavement track pool store yard distance landscape""".split()
)


@dataclass(frozen=True)
class TrainingExample:
    prompt: Prompt
    tokens: list[int]
    nodes: list[int]  # of each token


class ExampleBuilder:
    def __init__(self, prompter: Prompter, names: Names, settings: AdapterMix) -> None:
        self.prompter, self.names, self.settings = prompter, names, settings

    def can_use(self, caption: ParsedCaption) -> bool:
        words = caption.words
        is_sayable = self.prompter.can_say(words) and len(words) <= MAX_WORDS
        return is_sayable and bool(caption.objects) and not guesses_origin(words)

    def build(
        self, caption: ParsedCaption, record: Record, boxes: list[Box], overview: Overview, random: Random
    ) -> TrainingExample:
        """`boxes` are those of the record's rows, or none for an adapter that sees no boxes."""
        if random.random() < self.settings.graph_dropout:
            prompt, nodes = self.prompter.without_graph(QUOTE in caption.words), [0] * len(caption.words)
        else:
            caption = _without_frame(self._varied(caption, overview, random))
            is_detected = random.random() < self.settings.detector_boxes
            rows = [entry.rows[is_detected] for entry in caption.objects]
            names = [
                self._name(entry, caption, row, record.names.get(row), overview, random)
                for entry, row in zip(caption.objects, rows, strict=True)
            ]
            own_boxes = [boxes[row] for row in rows] if boxes else []
            graph = names, caption.attribute_counts, caption.links
            prompt, nodes = self.prompter.graph(*graph, own_boxes, QUOTE in caption.words), word_nodes(caption)
        spelt = self.prompter.spell(caption.words)
        tokens = [token for word in spelt for token in word]
        return TrainingExample(prompt, tokens, [node for node, word in zip(nodes, spelt, strict=True) for _ in word])

    def _varied(self, caption: ParsedCaption, overview: Overview, random: Random) -> ParsedCaption:
        """A part of a painting's caption would no longer say that it is one."""
        draw = random.random()
        if overview.is_photo and draw < self.settings.cut + self.settings.turned:
            return (cut if draw < self.settings.cut else turn)(caption, random) or caption
        return caption

    def _name(
        self,
        entry: ParsedObject,
        caption: ParsedCaption,
        row: int,
        seen: str | None,
        overview: Overview,
        random: Random,
    ) -> str:
        """`seen` is captioning's name for the box: "" if it has none, and None if the store did not record it."""
        words, settings = [caption.words[at] for at in entry.noun][-3:], self.settings
        found, draw = self.names.find(words), random.random()
        if found is None and words[-1] not in PEOPLE | SETTINGS and overview.names and draw < settings.own_words:
            return overview.names[0]
        is_setting = singular(words[-1]) in SETTINGS or (found is not None and self.names.groups[found] == "place")
        # Row 0 is the whole picture, where objects that were not found are put. Only the first may take its name.
        if row or is_setting or entry is caption.objects[0]:
            if seen is not None and draw < settings.pipeline_names:
                return seen or (UNNAMED if row else SETTING)
            if draw >= 1 - settings.unnamed:
                return UNNAMED if row else SETTING
        return " ".join(words)


def quoted_text(record: Record) -> str | None:
    """The first quotation of a photo's captions stands for what captioning would read in it."""
    return next((found[1] for caption in record.captions if (found := QUOTATION.search(caption.text))), None)


def with_placeholder(caption: ParsedCaption) -> ParsedCaption:
    """With the word `QUOTE` in place of its first quotation, and without the nodes that the parser found in that."""
    if not (found := QUOTATION.search(caption.text)):
        return caption
    start = len(tokenize(caption.text[: found.start()]))
    end = start + len(tokenize(found[1]))

    def outside(positions: list[int]) -> list[int]:
        return [moved(at) for at in positions if not start <= at < end]

    def moved(at: int) -> int:
        return at if at <= start else max(at - (end - start - 1), start + 1)

    kept = {at: entry for at, entry in enumerate(caption.objects) if outside(entry.noun)}
    objects = [
        replace(e, span=(moved(e.span[0]), moved(e.span[1])), noun=outside(e.noun), attributes=outside(e.attributes))
        for e in kept.values()
    ]
    ranks = {at: rank for rank, at in enumerate(kept)}
    relations = [
        replace(link, subject=ranks[link.subject], object=ranks[link.object], words=outside(link.words))
        for link in caption.relations
        if link.subject in ranks and link.object in ranks
    ]
    return ParsedCaption(caption.text, [*caption.words[:start], QUOTE, *caption.words[end:]], objects, relations)


def _without_frame(caption: ParsedCaption) -> ParsedCaption:
    first = caption.objects[0]
    end = first.span[1]
    if len(caption.objects) < 2 or caption.words[end - 1] not in FRAMES or "of" not in caption.words[end : end + 2]:
        return caption
    # What the parser hung on the frame belongs to the thing shown.
    moved = {(max(link.subject - 1, 0), link.object - 1): link for link in caption.relations if link.object > 1}
    relations = [replace(link, subject=subject, object=target) for (subject, target), link in moved.items()]
    return replace(caption, objects=caption.objects[1:], relations=relations)
