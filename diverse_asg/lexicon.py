"""What prepared data and every model trained on it share: the words, the detector's nouns, and the backbones."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from diverse_asg.boxes import Array
from diverse_asg.errors import InputError
from diverse_asg.files import check_version, read_json, write_bytes, write_json

VERSION = 1
SPECIALS = ("<pad>", "<start>", "<end>", "<unknown>")
PAD, START, END, UNKNOWN = range(4)


@dataclass(frozen=True)
class BackboneId:
    name: str
    revision: str


@dataclass(frozen=True, eq=False)
class Lexicon:
    encoder: BackboneId
    detector: BackboneId
    words: tuple[str, ...]  # the decoder's vocabulary, `SPECIALS` first
    heads: frozenset[str]  # the words that can complete a noun phrase
    nouns: dict[str, int]  # what the detector looks for, and how often training captions name it
    queries: Array  # (nouns, width): the detector's text embedding of each

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def noun_ids(self) -> dict[str, int]:
        return {noun: index for index, noun in enumerate(self.nouns)}

    @cached_property
    def noun_weights(self) -> Array:
        """Leans the detector toward what people mention: without it, faces and hands outrank their owners."""
        counts = np.array(list(self.nouns.values()), np.float32)
        return (counts / counts.max()) ** np.float32(0.15)

    @cached_property
    def fingerprint(self) -> str:
        content = (self.encoder.revision, self.detector.revision, self.words, tuple(self.nouns))
        return hashlib.sha256(repr(content).encode()).hexdigest()[:16]

    def encode(self, words: list[str]) -> list[int]:
        return [self.word_ids.get(word, UNKNOWN) for word in words]

    def find_noun(self, name: str) -> int | None:
        """The id of a noun such as `tennis racket` or, failing that, of its last word."""
        words = name.split()
        return self.noun_ids.get(" ".join(words[-2:]), self.noun_ids.get(words[-1]))

    def save(self, folder: Path) -> None:
        write_bytes(folder / "lexicon.safetensors", save({"queries": self.queries.astype(np.float16)}))
        content = {"version": VERSION, "encoder": vars(self.encoder), "detector": vars(self.detector)}
        write_json(
            folder / "lexicon.json", content | {"words": self.words, "heads": sorted(self.heads), "nouns": self.nouns}
        )

    @classmethod
    def load(cls, folder: Path) -> Lexicon:
        path = folder / "lexicon.json"
        if not path.is_file():
            raise InputError(f"{folder}: no lexicon.json here; models are safetensors and JSON, as `train` writes them")
        content = read_json(path)
        try:
            check_version(content["version"], VERSION, path)
            return cls(
                BackboneId(**content["encoder"]),
                BackboneId(**content["detector"]),
                tuple(content["words"]),
                frozenset(content["heads"]),
                dict(content["nouns"]),
                load_file(folder / "lexicon.safetensors")["queries"].astype(np.float32),
            )
        except (KeyError, TypeError, OSError, SafetensorError) as error:
            raise InputError(f"{folder}: the lexicon is damaged ({error})") from None
