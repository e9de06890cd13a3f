"""A photo's parsed captions as the adapter learns them: each after its graph, and after a close look at its boxes."""

from __future__ import annotations

from dataclasses import dataclass, replace
from random import Random

from diverse_asg.data.records import ParsedCaption, Record
from diverse_asg.decoders.lm.prompt import SETTING, UNNAMED, Prompter
from diverse_asg.decoders.people import guesses_origin
from diverse_asg.decoders.protocol import naming_order
from diverse_asg.models.tree import Token
from diverse_asg.text import QUOTATION, QUOTE, tokenize
from diverse_asg.training.augment import clothes_as_attributes, cut, spliced, turn, without_ages
from diverse_asg.training.recipe import AdapterMix
from diverse_asg.vision.boxes import WHOLE, Box
from diverse_asg.vision.close_looks import choose_look, plan_looks

MAX_WORDS = 26
# "a painting of", "a close up of": the picture itself tells the decoder to say these, so they are no nodes.
FRAMES = frozenset(
    """photo photograph picture image shot view closeup close-up up close portrait painting drawing sketch cartoon
    illustration art artwork graphic watercolor rendering print""".split()
)
LOOK_SIDES = (0.15, 0.5)  # the least side of a look is drawn from this range


@dataclass(frozen=True)
class TrainingExample:
    look: Box | None
    prompt: tuple[Token, ...]
    tokens: list[int]


class ExampleBuilder:
    def __init__(self, prompter: Prompter, settings: AdapterMix) -> None:
        self.prompter, self.settings = prompter, settings

    def can_use(self, caption: ParsedCaption) -> bool:
        words = caption.words
        is_sayable = self.prompter.can_say(words) and len(words) <= MAX_WORDS
        return is_sayable and bool(caption.objects) and not guesses_origin(words)

    def build(
        self, record: Record, boxes: list[Box], is_photo: bool, close_looks: bool, random: Random
    ) -> list[TrainingExample]:
        """`boxes` are those of the record's rows."""
        wholes = random.sample(record.captions, min(len(record.captions), self.settings.captions_per_photo))
        varied = [self._varied(_without_frame(without_ages(whole)), is_photo, random) for whole in wholes]
        is_detected = [random.random() < self.settings.detector_boxes for _ in wholes]
        placed = [[boxes[e.rows[kind]] for e in one.objects] for one, kind in zip(varied, is_detected, strict=True)]
        count = self.settings.looks_per_photo * close_looks
        looks = plan_looks([box for its_boxes in placed for box in its_boxes], count, random.uniform(*LOOK_SIDES))
        # Where a photo also has captions without boxes, those with boxes speak of its parts.
        has_parts = any(not any(entry.rows[0] for entry in whole.objects) for whole in record.captions)
        return [
            self._example(
                whole,
                caption,
                its_boxes,
                None if QUOTE in whole.words else choose_look(looks, its_boxes),
                has_parts,
                random,
            )
            for whole, caption, its_boxes in zip(wholes, varied, placed, strict=True)
        ]

    def _varied(self, caption: ParsedCaption, is_photo: bool, random: Random) -> ParsedCaption:
        """A part of a painting's caption would no longer say that it is one."""
        draw, settings = random.random(), self.settings
        if is_photo and draw < settings.cut + settings.turned and any(entry.rows[0] for entry in caption.objects):
            caption = (cut if draw < settings.cut else turn)(caption, random) or caption
        return clothes_as_attributes(caption) if random.random() < settings.clothes_as_attributes else caption

    def _example(
        self,
        whole: ParsedCaption,
        caption: ParsedCaption,
        boxes: list[Box],
        look: Box | None,
        has_parts: bool,
        random: Random,
    ) -> TrainingExample:
        settings, words = self.settings, caption.words
        # The search takes the nouns in the order of the graph, so a caption in another order teaches no graph.
        is_in_order = naming_order(len(boxes), caption.links) == list(range(len(boxes)))
        dropout = settings.graph_dropout_without_boxes if set(boxes) == {WHOLE} else settings.graph_dropout
        near = choose_look([look], boxes[:1]) if look else None
        is_part = has_parts and set(boxes) != {WHOLE}  # so it must not be learnt as a caption of the whole picture
        if (random.random() < dropout and (near or not is_part)) or not is_in_order:
            look = near
            words = words if look else without_ages(whole).words
            prompt = self.prompter.without_graph(QUOTE in words)
        else:
            names = [
                (SETTING if box == WHOLE else UNNAMED)
                if random.random() < settings.unnamed
                else " ".join(words[at] for at in entry.noun[-3:])
                for entry, box in zip(caption.objects, boxes, strict=True)
            ]
            prompt = self.prompter.graph(names, caption.attribute_counts, caption.links, boxes, QUOTE in words)
        return TrainingExample(look, prompt, [token for word in self.prompter.spell(words) for token in word])


def quoted_text(record: Record) -> str | None:
    """The first quotation of a photo's captions stands for what captioning would read in it."""
    return next((found[1] for caption in record.captions if (found := QUOTATION.search(caption.text))), None)


def with_placeholder(caption: ParsedCaption) -> ParsedCaption:
    """With the word `QUOTE` in place of its first quotation, and without the nodes that the parser found in that."""
    if not (found := QUOTATION.search(caption.text)):
        return caption
    start = len(tokenize(caption.text[: found.start()]))
    return spliced(caption, start, start + len(tokenize(found[1])), [QUOTE])


def _without_frame(caption: ParsedCaption) -> ParsedCaption:
    first = caption.objects[0]
    end = first.span[1]
    if len(caption.objects) < 2 or caption.words[end - 1] not in FRAMES or "of" not in caption.words[end : end + 2]:
        return caption
    # What the parser hung on the frame belongs to the thing shown.
    moved = {(max(link.subject - 1, 0), link.object - 1): link for link in caption.relations if link.object > 1}
    relations = [replace(link, subject=subject, object=target) for (subject, target), link in moved.items()]
    return replace(caption, objects=caption.objects[1:], relations=relations)
