"""What prepared data and every model trained on it share: the words, the detector's nouns, and the backbones."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from diverse_asg.errors import InputError
from diverse_asg.io.files import check_version, read_json, write_bytes, write_json
from diverse_asg.vision.detector import BackboneId, DetectorLexicon, digest

VERSION = 1
SPECIALS = ("<pad>", "<start>", "<end>", "<unknown>")
PAD, START, END, UNKNOWN = range(4)


@dataclass(frozen=True, eq=False)
class Lexicon(DetectorLexicon):
    words: tuple[str, ...]  # the LSTM's vocabulary, `SPECIALS` first
    heads: frozenset[str]  # the words that can complete a noun phrase

    @cached_property
    def word_ids(self) -> dict[str, int]:
        return {word: index for index, word in enumerate(self.words)}

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.encoder.revision, self.detector.revision, self.words, tuple(self.nouns))

    def encode(self, words: list[str]) -> list[int]:
        return [self.word_ids.get(word, UNKNOWN) for word in words]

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
                dict(content["nouns"]),
                load_file(folder / "lexicon.safetensors")["queries"].astype(np.float32),
                tuple(content["words"]),
                frozenset(content["heads"]),
            )
        except (KeyError, TypeError, OSError, SafetensorError) as error:
            raise InputError(f"{folder}: the lexicon is damaged ({error})") from None
