"""The regions that a photo's captions speak of: the detector's, and those that it finds for the captions' nouns."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import numpy as np

from diverse_asg.decoders import people
from diverse_asg.graph import GraphObject
from diverse_asg.pipeline.facts import SETTINGS, UNKNOWN
from diverse_asg.pipeline.judge import HIGH_CONFIDENCE
from diverse_asg.result import Caption
from diverse_asg.text import plural, singular, tokenize
from diverse_asg.vision.box_namer import SAME_BOX, Region
from diverse_asg.vision.boxes import WHOLE, Box, area, as_boxes, intersection, iou, union
from diverse_asg.vision.close_looks import MIN_SHARED_SIDE, SHARED_LOOKS, choose_look, parts_of, plan_looks
from diverse_asg.vision.named_regions import MIN_CONFIDENCE
from diverse_asg.vision.scene import Scene

SCENE, FOCUS = "scene", "focus"
MIN_FOUND = 0.02  # the detector's score below which a noun gets no box
ONE_BOX = 0.9  # the overlap from which two boxes are one, whatever their names
FURTHER_BOXES = 8  # detections that guide the close looks where the regions are too few
RegionJudge = Callable[[Sequence[Region]], list[float]]


class Regions:
    """Only the `believed` ones make the full graph. `judge` gives its confidence in regions, if it can tell."""

    def __init__(self, scene: Scene, judge: RegionJudge | None = None, focus: Region | None = None) -> None:
        self.scene, self.names, self.judge = scene, scene.names, judge
        found = [*scene.named.regions, *(scene.named.doubtful if judge else ())]
        self.found = {f"r{at}" if at else SCENE: region for at, region in enumerate(found)}
        self._believed, self._judged, self._named = [SCENE], dict[str, float](), set[str]()
        # A leg or a face is worth a caption only if a believed one names it.
        things = [
            key for key, region in self.found.items() if region.name is None or self.names.groups[region.name] != "part"
        ]
        self._proposed = things[1:], HIGH_CONFIDENCE if judge else 0.0
        self._waiting = [self._proposed]  # regions, with the confidence that they need
        if focus:
            self.found[FOCUS] = focus
            self.believed.append(FOCUS)
        self.said = Counter[str | tuple[str, str]]()  # regions and links, by believed captions

    @property
    def believed(self) -> list[str]:
        """The judge is asked only now, since a single caption needs no regions."""
        while self._waiting:
            keys, least = self._waiting.pop(0)
            self._believed += self._passing([key for key in keys if key not in self._believed], least)
        return self._believed

    def groups(self) -> list[str]:
        """The detector's believed regions of several things."""
        keys, least = self._proposed
        return self._passing([key for key in keys if self.found[key].parts], least)

    def looks(self) -> list[Box]:
        """The close looks that the photo's graphs share."""
        if FOCUS in self.found:
            return plan_looks([self.found[FOCUS].box], 1, 0.0)
        if parts := parts_of(self.scene.photo):
            return parts
        boxes = [self.found[key].box for key in self.believed]
        if len(looks := plan_looks(boxes, SHARED_LOOKS, MIN_SHARED_SIDE)) == SHARED_LOOKS:
            return looks
        further = map(
            union, self.scene.namer.boxes[np.argsort(-self.scene.namer.scores.max(1, initial=0), kind="stable")]
        )
        apart = [box for box in further if not choose_look(looks, [box]) and plan_looks([box], 1, 0.0)]
        return looks + plan_looks(apart[:FURTHER_BOXES], SHARED_LOOKS - len(looks), MIN_SHARED_SIDE)

    def nouns(self) -> frozenset[str]:
        """The last word of every name that a believed region could go by."""
        names, known = self.names, [name for key in self.believed if (name := self.found[key].name) is not None]
        meanings = {meaning for name in known for meaning in names.lineage(name)}
        words = {
            word.split()[-1] for word, meaning in zip(names.words, names.meanings, strict=True) if meaning in meanings
        }
        has_people = any(names.groups[name] == "person" for name in known)
        return frozenset({*words, *map(plural, words), *(people.PEOPLE if has_people else ())})

    def graph_object(self, key: str, attributes: int = 0) -> GraphObject:
        region, pixels = self.found[key], self.scene.pixels
        parts = tuple(map(pixels, region.parts)) or None
        return GraphObject(id=key, box=pixels(region.box), attributes=attributes, name=region.text, parts=parts)

    def locate(self, noun: str, name: int, look: Box | None, taken: Collection[str]) -> str | None:
        """The region of a caption's noun, new if need be. `taken` are those of its other nouns."""
        head = noun.split()[-1]
        graphic = self.scene.named.graphic
        if name == UNKNOWN or head in SETTINGS or head == graphic:
            return SCENE if head in ([graphic] if graphic else SETTINGS) and SCENE not in taken else None
        if (region := self._detect(head, name, look, taken)) is None:
            is_setting = self.names.groups[name] == "place" and self.scene.named.subject_chance(name) > 0
            return SCENE if is_setting and SCENE not in taken else None
        known = {key: candidate for key, candidate in self.found.items() if key not in (SCENE, *taken)}
        overlaps = iou(as_boxes(region.box), as_boxes([candidate.box for candidate in known.values()]))[0]
        overlaps *= overlaps > [SAME_BOX if self._may_be(candidate, name) else ONE_BOX for candidate in known.values()]
        if overlaps.any():
            key = list(known)[int(overlaps.argmax())]
            other, scores = known[key].name, self.scene.namer.scores_in(region.box)
            # Where the detector has no box for a noun, it gives that of something else a low score.
            is_other = other is not None and not self._may_be(known[key], name) and scores[name] < scores[other] / 2
            return None if is_other else key
        self.found[key := f"r{len(self.found)}"] = replace(region, text=noun)
        return key

    def believe(self, captions: Sequence[Caption], are_shown: bool) -> None:
        """Their things become regions. Each keeps the name that the first of them gave it."""
        named = dict[str, str]()
        for caption in captions:
            named = (nouns := nouns_by_object(caption)) | named
            if are_shown:
                self.said.update([*nouns, *((link.subject, link.object) for link in caption.graph.relations)])
        fixed = {FOCUS, *self._named, *[SCENE] * bool(self.scene.named.graphic)}
        self._named |= named.keys()
        self.found |= {key: replace(self.found[key], text=noun) for key, noun in named.items() if key not in fixed}
        self._waiting.append(([key for key in self.found if key in named], MIN_CONFIDENCE))

    def _passing(self, keys: list[str], least: float) -> list[str]:
        if self.judge and (new := [key for key in keys if key not in self._judged]):
            self._judged |= zip(new, self.judge([self.found[key] for key in new]), strict=True)
        return [key for key in keys if self.confidence(key) >= least]

    def confidence(self, key: str) -> float:
        return self._judged.get(key, self.found[key].confidence)

    def _detect(self, head: str, name: int, look: Box | None, taken: Collection[str]) -> Region | None:
        namer, known = self.scene.namer, (region.name for region in self.found.values() if region.name is not None)
        scores = namer.scores_of(name, [kind for kind in known if self.names.implies(kind, name)])
        if scores.max(initial=0) < MIN_FOUND:
            return None
        shown = intersection(as_boxes(look or WHOLE), namer.boxes)[0] / area(namer.boxes).clip(1e-9)
        others = [self.found[key].box for key in taken if key in self.found and self._may_be(self.found[key], name)]
        is_taken = iou(namer.boxes, as_boxes(others)).max(1, initial=0) > SAME_BOX
        at = int((scores * area(namer.boxes) ** 0.3 * (0.1 + shown) * ~is_taken).argmax())
        if scores[at] < MIN_FOUND or is_taken[at]:
            return None
        box, confidence = union(namer.boxes[at]), namer.confidence_in(at, name)
        is_plural = head in people.GROUPS or head not in (singular(head), self.names.words[name].split()[-1])
        if is_plural and len(members := namer.instances(name)) > 1:
            parts = tuple(map(union, namer.boxes[members]))
            return replace(namer.named(union(parts), name, confidence), parts=parts)
        return namer.named(box, name, confidence, may_be_several=False)

    def _may_be(self, known: Region, name: int) -> bool:
        return known.name is not None and self.names.could_be_one(known.name, name)


def nouns_by_object(caption: Caption) -> dict[str, str]:
    """What the caption calls each object, the first time that it names it."""
    nouns, last = dict[str, list[str]](), None
    for word in caption.alignment:
        key = word.objects[0] if word.role == "object" else None
        if key and (key == last or key not in nouns):
            nouns.setdefault(key, []).extend(tokenize(word.word)[:1] or [word.word])
            last = key
        else:
            last = None
    return {key: " ".join(words) for key, words in nouns.items()}
