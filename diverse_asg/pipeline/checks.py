"""Checks a caption's nouns, colours and counts against their regions."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby

from diverse_asg.result import Caption
from diverse_asg.text import FUNCTION_WORDS, singular
from diverse_asg.vision.boxes import WHOLE, Box
from diverse_asg.vision.colours import RANGES
from diverse_asg.vision.scene import Scene

COUNTS = {word: count for count, word in enumerate("two three four five six seven eight nine ten".split(), 2)}
COUNTS |= {str(count): count for count in COUNTS.values()}
MIN_PICTURE_SHARE, MIN_BOX_SHARE, MIN_BACKGROUND_SHARE = 0.03, 0.05, 0.35  # of a colour
# Highlights and shadows put some of these into every box, so "a white cup" needs more than "a red cup".
NEUTRALS, MIN_NEUTRAL_SHARE = frozenset(("white", "black", "gray", "grey")), 0.16
BACKGROUNDS = frozenset(("background", "backdrop", "surface"))
ELSEWHERE = 0.7  # of its support is left to a noun that is in the picture, but not in its own box
KIND_WORDS = {
    "painting": "painting painted watercolor",
    "drawing": "drawing drawn sketch sketched",
    "cartoon": "cartoon illustration illustrated clip icon",
    "chart": "chart graph plot histogram",
    "document": "document page",
    "logo": "logo emblem badge",
    "screenshot": "screenshot",
    "map": "map",
    "diagram": "diagram",
}
ARTWORKS = ("painting", "drawing", "cartoon")  # each passes for the others
CALLED_COLOURLESS = re.compile(r"\bblack and white (?:photo|picture|image|drawing|sketch|illustration)")
CALLED_ART = re.compile(r"an? (?:cartoon|drawn|illustrated|(?:\w+ )?(?:illustration|drawing|sketch|painting) of)\b")


@dataclass(frozen=True)
class Findings:
    supports: tuple[float, ...]  # from 0 to 1, of each noun that is a known name
    wrong_colours: int
    wrong_counts: int
    doubles: int  # things named more often than they are there: "a black cat and a white cat" of one cat
    subject: float  # the chance of the likeliest of the picture's own names that it uses
    wrong_kind: float  # the chance that it calls a photo a drawing, or fails to call a drawing, a map or the like one

    @property
    def faults(self) -> int:
        return self.wrong_colours + self.wrong_counts + self.doubles


def check(scene: Scene, caption: Caption) -> Findings:
    """A word without an object of its own is checked against the whole picture."""
    survey, words = scene.survey, [word.word for word in caption.alignment]
    supports, subject, wrong_colours, wrong_counts = [], 0.0, 0, 0
    named = Counter[int]()
    for phrase, box in _phrases(scene, caption):
        name = survey.names.find(phrase) if box is not None else None
        box = box or WHOLE
        shades = [word for word in phrase if word in RANGES and (name is None or word not in survey.names.words[name])]
        if BACKGROUNDS.isdisjoint(phrase):
            wrong_colours += sum(scene.palette.share(colour, box) < _least_share(shades, box) for colour in shades)
        else:
            wrong_colours += sum(scene.palette.share_of_rim(colour) < MIN_BACKGROUND_SHARE for colour in shades)
        if name is not None:
            supports.append(max(survey.support(name, box), ELSEWHERE * survey.support(name, WHOLE)))
            named[name] += 1
            subject = max(subject, survey.subject_chance(name))
            counts = [COUNTS[word] for word in phrase if word in COUNTS]
            wrong_counts += sum(count != len(survey.instances(name)) for count in counts)
    wrong_colours += bool(CALLED_COLOURLESS.search(caption.text)) and not scene.palette.is_colourless
    doubles = sum(times > len(survey.instances(name)) for name, times in named.items() if times > 1)
    return Findings(tuple(supports), wrong_colours, wrong_counts, doubles, subject, _wrong_kind(scene, words))


def _least_share(shades: list[str], box: Box) -> float:
    if box == WHOLE:
        return MIN_PICTURE_SHARE
    return MIN_NEUTRAL_SHARE if len(shades) == 1 and shades[0] in NEUTRALS else MIN_BOX_SHARE


def _phrases(scene: Scene, caption: Caption) -> Iterator[tuple[list[str], Box | None]]:
    """Runs of words up to a noun, each with its box; None is for words after the last noun of a run."""
    boxes = {entry.id: scene.fractions(entry.box) for entry in caption.graph.objects}
    names, said = scene.survey.names, caption.alignment
    has_graph = any(word.role == "object" for word in said)

    def is_part(at: int) -> bool:
        joins_colours = said[at].word == "and" and 0 < at < len(said) - 1 and said[at - 1].word in RANGES
        return said[at].word not in FUNCTION_WORDS - {"two"} or (joins_colours and said[at + 1].word in RANGES)

    for wanted, positions in groupby(range(len(said)), is_part):
        run = [said[at] for at in positions] if wanted else []
        words = [word.word for word in run]
        nouns = [at for at, word in enumerate(run) if word.role == "object" or not has_graph]
        known = [at for at in nouns or range(len(run)) if names.find(words[: at + 1]) is not None]
        known = [at for at in known if nouns or run[at].role != "relation"]
        if last := known[-1:] or nouns[-1:]:
            objects = run[last[0]].objects
            yield words[: last[0] + 1], boxes[objects[0]] if len(objects) == 1 else WHOLE
        if rest := words[last[0] + 1 :] if last else words:
            yield rest, None


def _wrong_kind(scene: Scene, words: list[str]) -> float:
    reading, stems = scene.survey.reading, set(map(singular, words))
    if reading.is_photo:
        shows_art = any(name.split()[-1] in ARTWORKS for name in reading.names)
        return reading.kind_chance * (bool(CALLED_ART.match(" ".join(words))) and not shows_art)
    kinds = ARTWORKS if reading.kind in ARTWORKS else (reading.kind,)
    wanted = {word for kind in kinds for word in KIND_WORDS.get(kind, "").split()}
    return reading.kind_chance * (bool(wanted) and wanted.isdisjoint(stems))
