"""An open vocabulary: thousands of everyday names, with their embeddings in both backbones computed ahead."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.text import plural, singular
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.detector import Detections, DetectorLexicon

VERSION = 1
LIST, VECTORS = "names.json", "names.safetensors"
PHOTO = "photo"
SCALE = 117.0  # SigLIP's own, from a cosine to a logit
PRIOR_WEIGHT = 0.5
PHOTO_BONUS = 1.3  # logits; most pictures are photos, and calling one a painting is the worse mistake
RARE_TYPE_PENALTY = 2.0  # logits; the prompts of the type "chart" are rare ones, such as a box plot
HIGH_PROBABILITY, MIN_PROBABILITY = 0.45, 0.08  # chances
MAX_LOGIT_GAP = 7.0  # logits below the best name; a general word any further down is meant in another sense
MAX_NAMES, NEIGHBOURS = 3, 8
USUAL_PRIOR = -10.0
VAGUE = frozenset(
    """animal garment furniture footwear machine instrument vehicle vegetable citrus container appliance food dish fruit
    tableware""".split()
)
WORN = ("garment", "dress", "uniform", "costume", "armor", "wetsuit", "robe", "gown")
VESSELS = ("cup", "mug", "glass", "bowl", "plate", "pan", "pot", "jar", "tray", "basket")
DEFAULT_WORD_COUNT = 10  # how often a name counts as used if the lexicon lacks it
PLAIN_PEOPLE = ("person", "people", "man", "woman", "boy", "girl", "child")


@dataclass(frozen=True)
class Overview:
    """What SigLIP makes of a whole picture."""

    kind: str  # `PHOTO`, or such as "painting" or "map"
    kind_chance: float
    names: tuple[str, ...]  # the likeliest first
    chances: dict[int, float]  # of the same names, by id

    @property
    def is_photo(self) -> bool:
        return self.kind == PHOTO


class Names:
    """The shipped names, where they fit the backbones, and then any other nouns of a model's own lexicon."""

    def __init__(self, content: dict[str, Any], vectors: dict[str, Array], lexicon: DetectorLexicon) -> None:
        listed = {row[0] for row in content["names"]} | set(content["junk"])
        unlisted = [noun for noun in lexicon.nouns if noun not in listed]
        rows: list[list[Any]] = [
            *content["names"],
            *([noun, "person" if noun in PLAIN_PEOPLE else "thing", USUAL_PRIOR, "", ""] for noun in unlisted),
        ]
        self.words: list[str] = [row[0] for row in rows]
        self.groups: list[str] = [row[1] for row in rows]  # animal, plant, food, thing, place, person or part
        self.priors = np.array([row[2] for row in rows], np.float32)
        self.ids = {word: at for at, word in enumerate(self.words)}
        self.meanings = [self.ids.get(row[3], at) for at, row in enumerate(rows)]  # synonyms share one
        self.parents = [self.meanings[self.ids[row[4]]] if row[4] else None for row in rows]
        self.kinds: list[str] = [kind for kind, prompts in content["kinds"].items() for _ in prompts]
        self.types: list[str] = [kind for kind, prompts in content.get("types", {}).items() for _ in prompts]
        self.type_vectors = vectors.get("types")
        self.embedded = len(content["names"])  # the rest have no vector in the encoder
        self.encoder, self.kind_vectors = vectors.get("encoder"), vectors.get("kinds")
        queries = lexicon.queries[[lexicon.noun_ids[noun] for noun in unlisted]]
        self.queries = np.concatenate([vectors["detector"], queries]) if vectors else queries
        # Each name's place among the lexicon's nouns, which are in the singular, or -1.
        self.nouns = np.array([lexicon.noun_ids.get(w, lexicon.noun_ids.get(singular(w), -1)) for w in self.words], int)
        counts = np.append(np.array(list(lexicon.nouns.values()), np.float32), DEFAULT_WORD_COUNT)
        self.commonness = np.log(counts[self.nouns] / counts.max())
        self.noun_weights = np.append(lexicon.noun_weights, np.inf)[self.nouns]
        # A region is first a "person"; `judge_person` then decides whether more can be said.
        self.plain_people = (
            [self.ids[word] for word in PLAIN_PEOPLE if word in self.ids] if "person" in self.ids else []
        )
        self.reluctance = np.array([word in VAGUE for word in self.words], np.float32)
        self.reluctance[self.plain_people[1:]] = np.inf

    @classmethod
    def load(cls, folder: Path, lexicon: DetectorLexicon) -> Names:
        """A model folder may hold a table of its own."""
        folder = folder if (folder / LIST).is_file() else SHIPPED_MODEL
        content = read_json(folder / LIST)
        try:
            check_version(content["version"], VERSION, folder / LIST)
            if content["backbones"] != lexicon.revisions:
                return cls({"names": [], "junk": [], "kinds": {}}, {}, lexicon)
            stored = load_file(folder / VECTORS)
            parts = ["encoder", "detector", "kinds", *["types"] * ("types" in content)]
            return cls(content, {part: _unpacked(stored, part) for part in parts}, lexicon)
        except (KeyError, TypeError, IndexError, OSError, SafetensorError) as error:
            raise InputError(f"{folder}: the table of names is damaged ({error!r})") from None

    def find(self, words: Sequence[str]) -> int | None:
        """The longest name that `words` end with, in the singular or the plural."""
        for first in range(max(len(words) - 3, 0), len(words)):
            for last in (words[-1], singular(words[-1])):
                if (found := self.ids.get(" ".join([*words[first:-1], last]))) is not None:
                    return found
        return None

    def lineage(self, name: int) -> list[int]:
        """Its meaning, and then ever more general ones: macaw, parrot, bird, animal."""
        line = [self.meanings[name]]
        while (parent := self.parents[line[-1]]) is not None and parent not in line:
            line.append(parent)
        return line

    def more_general(self, noun: str) -> list[str]:
        """A noun, and then ever more general ones of the same number."""
        if (name := self.find(noun.split())) is None:
            return [noun]
        general = [self.words[at] for at in self.lineage(name)] + ["person"] * (self.groups[name] == "person")
        is_plural = noun == "people" or not noun.endswith(self.words[name])
        return list(dict.fromkeys([noun, *(map(plural, general) if is_plural else general)]))

    def are_akin(self, first: int, second: int) -> bool:
        """Whether one thing could bear both names."""
        return self.meanings[first] in self.lineage(second) or self.meanings[second] in self.lineage(first)

    def likeness(self, first: int, second: int) -> float | None:
        """The cosine of their embeddings, if they have any. It finds "bag" and "purse", which WordNet keeps apart."""
        if self.encoder is None or max(first, second) >= self.embedded:
            return None
        one, other = self.encoder[[first, second]] - self._mean_embedding
        return float(one @ other / (np.linalg.norm(one) * np.linalg.norm(other)))

    @cached_property
    def _mean_embedding(self) -> Array:
        return np.mean(self.encoder, 0) if self.encoder is not None else np.zeros(0, np.float32)

    def implies(self, seen: int, called: int) -> bool:
        """Whether what is `seen` may be named `called`: a macaw a bird, a surfer a man, a sewing machine a machine."""
        is_person = self.groups[seen] == "person" and self.is_plain_person(called)
        return (
            is_person
            or self.meanings[called] in self.lineage(seen)
            or self.words[seen].endswith(f" {self.words[called]}")
        )

    def could_be_one(self, first: int, second: int) -> bool:
        """Whether two nested boxes with these names are more likely one thing than two."""
        alive = self.groups[first] == self.groups[second] and self.is_alive(first)
        return alive or self.are_akin(first, second) or self.words[first].split()[-1] == self.words[second].split()[-1]

    def is_worn(self, name: int) -> bool:
        return self._is_kind_of(name, WORN)

    def is_alive(self, name: int) -> bool:
        return self.groups[name] in ("animal", "person")

    def belongs_to_a_body(self, name: int) -> bool:
        return self.groups[name] == "part" or self._is_kind_of(name, (*WORN, "footwear", "headdress"))

    def _is_kind_of(self, name: int, general: Sequence[str]) -> bool:
        return any(self.words[at] in general for at in self.lineage(name))

    @cached_property
    def vessels(self) -> list[int]:
        """The names of what food is served in."""
        return [at for at in range(len(self.words)) if self._is_kind_of(at, VESSELS)]

    def is_plain_person(self, name: int) -> bool:
        return name in self.plain_people

    def detect(self, detections: Detections) -> Array:
        """(detections, names), from 0 to 1. A detector that cannot be asked for any name gives its nouns' scores."""
        if detections.ask is not None:
            scores = detections.ask(self.queries)
        else:
            scores = (detections.scores[:, self.nouns] / self.noun_weights).clip(0, 1).astype(np.float32)
        if self.plain_people:
            scores[:, self.plain_people[0]] = scores[:, self.plain_people].max(1)
        return scores

    def neighbours(self, name: int) -> list[int]:
        """Common names that the detector could take this one for."""
        likeness = _product(self.queries[name][None], self.queries)[0] - (self.priors < USUAL_PRIOR)
        alike = np.argsort(-likeness)[: 3 * NEIGHBOURS].tolist()
        return [at for at in alike if not self.are_akin(at, name)][:NEIGHBOURS] or [name]

    def logits(self, features: NDArray[Any]) -> Array:
        """(features, names), 0 for each feature's best name. Names without a vector are middling."""
        logits = np.full((len(features), len(self.words)), -MAX_LOGIT_GAP, np.float32)
        if self.encoder is not None:
            found = SCALE * _product(features, self.encoder) + PRIOR_WEIGHT * self.priors[: self.embedded]
            logits[:, : self.embedded] = found - found.max(1, keepdims=True)
        return logits

    def overview(self, feature: NDArray[Any]) -> Overview:
        """Of the whole picture's feature. A name that is not sure gives way to a more general one that is."""
        if self.kind_vectors is None:
            return Overview(PHOTO, 1.0, (), {})
        logits = self.logits(feature[None])[0]
        shares = np.exp(logits) / np.exp(logits).sum()
        left = np.argsort(-shares, kind="stable")[:40].tolist()
        chances: dict[int, float] = {}
        while left and len(chances) < MAX_NAMES:
            line = self.lineage(left[0])
            masses = [float(sum(shares[at] for at in left if meaning in self.lineage(at))) for meaning in line]
            apt = [
                not up or (logits[at] > -MAX_LOGIT_GAP and self.words[at] not in VAGUE) for up, at in enumerate(line)
            ]
            level = next((up for up, mass in enumerate(masses) if mass >= HIGH_PROBABILITY and apt[up]), 0)
            if chances and masses[level] < MIN_PROBABILITY:
                break
            # A general name ("bird") adds its probability to the specific one ("parrot").
            general = sum(float(shares[at]) for at in left if self.meanings[at] in line[level + 1 :])
            chances[line[level] if level else left[0]] = masses[level] + general
            left = [at for at in left if not self.are_akin(at, line[level])]
        return Overview(*self._kind(feature, self.kind_vectors), tuple(self.words[at] for at in chances), chances)

    def graphic_types(self, feature: NDArray[Any]) -> dict[str, float]:
        """The chance of each type of graphic, such as "bar chart". Those named as a kind only compete with them."""
        if self.type_vectors is None:
            return {}
        types = np.array(self.types)
        logits = SCALE * _product(feature[None], self.type_vectors)[0] - RARE_TYPE_PENALTY * (types == "chart")
        shares = np.exp(logits - logits.max())
        return {
            kind: float(shares[types == kind].sum() / shares.sum()) for kind in self.types if kind not in self.kinds
        }

    def _kind(self, feature: NDArray[Any], vectors: Array) -> tuple[str, float]:
        best: dict[str, float] = {}
        for kind, logit in zip(self.kinds, (SCALE * _product(feature[None], vectors)[0]).tolist(), strict=True):
            best[kind] = max(best.get(kind, -np.inf), logit + PHOTO_BONUS * (kind == PHOTO))
        kind = max(best, key=best.__getitem__)
        return kind, 1 / float(np.exp(np.array(list(best.values())) - best[kind]).sum())


def pack(part: str, vectors: Array) -> dict[str, NDArray[Any]]:
    """A byte a number, of what is left after the mean that all text embeddings share."""
    mean = vectors.mean(0)
    steps = abs(vectors - mean).max(0).clip(1e-9) / 127
    return {part: ((vectors - mean) / steps).round().astype(np.int8), f"{part}.mean": mean, f"{part}.steps": steps}


def _unpacked(stored: dict[str, NDArray[Any]], part: str) -> Array:
    return stored[part] * stored[f"{part}.steps"] + stored[f"{part}.mean"]


def _product(rows: NDArray[Any], table: Array) -> Array:
    """Through torch, whose threads NumPy's own would compete with."""
    with torch.autocast("cpu", enabled=False):
        return (torch.from_numpy(rows.astype(np.float32)) @ torch.from_numpy(table).T).numpy()
