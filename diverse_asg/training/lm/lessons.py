"""A parsed caption as the adapter learns it: its graph as a prompt, with names spoilt as the pipeline's would be."""

from __future__ import annotations

from dataclasses import dataclass, replace
from random import Random

from diverse_asg.data.records import ParsedCaption, ParsedObject
from diverse_asg.decoders.lm.prompt import SETTING, UNNAMED, Prompt, Prompter
from diverse_asg.decoders.people import FEMALE, MALE, PEOPLE, guesses_origin
from diverse_asg.text import singular
from diverse_asg.training.augment import cut, turn
from diverse_asg.training.recipe import Lessons
from diverse_asg.training.targets import word_nodes
from diverse_asg.vision.names import Names, Reading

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
class Lesson:
    prompt: Prompt
    tokens: list[int]
    nodes: list[int]  # of each token


class Teacher:
    def __init__(self, prompter: Prompter, names: Names, settings: Lessons) -> None:
        self.prompter, self.names, self.settings = prompter, names, settings

    def can_teach(self, caption: ParsedCaption) -> bool:
        spoken = self.prompter.can_say(caption.words)
        return (
            spoken and bool(caption.objects) and len(caption.words) <= MAX_WORDS and not guesses_origin(caption.words)
        )

    def lesson(self, caption: ParsedCaption, reading: Reading, random: Random) -> Lesson:
        if random.random() < self.settings.graph_dropout:
            prompt, nodes = self.prompter.without_graph(), [0] * len(caption.words)
        else:
            caption = _without_frame(self._varied(caption, reading, random))
            names = [self._name(entry, caption, reading, random) for entry in caption.objects]
            prompt, nodes = self.prompter.graph(names, caption.attribute_counts, caption.links), word_nodes(caption)
        spelt = self.prompter.spell(caption.words)
        tokens = [token for word in spelt for token in word]
        return Lesson(prompt, tokens, [node for node, word in zip(nodes, spelt, strict=True) for _ in word])

    def _varied(self, caption: ParsedCaption, reading: Reading, random: Random) -> ParsedCaption:
        """A part of a painting's caption would no longer say that it is one."""
        draw = random.random()
        if reading.is_photo and draw < self.settings.cut + self.settings.turned:
            return (cut if draw < self.settings.cut else turn)(caption, random) or caption
        return caption

    def _name(self, entry: ParsedObject, caption: ParsedCaption, reading: Reading, random: Random) -> str:
        words, settings = [caption.words[at] for at in entry.noun][-3:], self.settings
        found, draw = self.names.find(words), random.random()
        if found is None and words[-1] not in PEOPLE | SETTINGS and reading.names and draw < settings.own_words:
            return reading.names[0]
        if words[-1] in PEOPLE or (found is not None and self.names.groups[found] == "person"):
            if entry.plural or words[-1] in ("people", "crowd"):
                return "people" if draw < 0.8 else " ".join(words)
            # The pipeline says "person" unless more is clear.
            return "person" if draw < (0.25 if words[-1] in MALE | FEMALE else 0.45) else " ".join(words)
        is_setting = singular(words[-1]) in SETTINGS or (found is not None and self.names.groups[found] == "place")
        if is_setting and entry is not caption.objects[0] and random.random() < settings.unnamed_settings:
            return SETTING
        if found is None or found not in reading.chances:  # the picture's own names are seldom wrong
            if draw < settings.unnamed:
                return UNNAMED
            if found is not None and draw < settings.unnamed + settings.misnamed:
                return self.names.words[random.choice(self.names.neighbours(found))]
        name = words if found is None or random.random() < 0.5 else words[-len(self.names.words[found].split()) :]
        return " ".join([*name[:-1], singular(name[-1])] if entry.plural and random.random() < 0.4 else name)


def _without_frame(caption: ParsedCaption) -> ParsedCaption:
    first = caption.objects[0]
    end = first.span[1]
    if len(caption.objects) < 2 or caption.words[end - 1] not in FRAMES or "of" not in caption.words[end : end + 2]:
        return caption
    # What the parser hung on the frame belongs to the thing shown.
    moved = {(max(link.subject - 1, 0), link.object - 1): link for link in caption.relations if link.object > 1}
    relations = [replace(link, subject=subject, object=target) for (subject, target), link in moved.items()]
    return replace(caption, objects=caption.objects[1:], relations=relations)
