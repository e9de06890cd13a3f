"""The prepared store: parsed captions as JSON lines, and their regions in one memory-mapped table."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np
from pydantic import ValidationError
from safetensors.numpy import load_file

from diverse_asg.data.records import RECORD, SPLITS, Record
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError, explain
from diverse_asg.io.files import check_version, read_json
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.scene import RegionTable, region_dtype

VERSION = 1
INDEX, REGIONS, WORD_VECTORS = "store.json", "regions.bin", "word_vectors.safetensors"


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        if not (folder / INDEX).is_file():
            raise InputError(f"{folder}: not a prepared store, or an unfinished one; run `diverse-asg prepare`")
        index = read_json(folder / INDEX)
        try:
            check_version(index["version"], VERSION, folder / INDEX)
            self.fingerprint: str = index["fingerprint"]
            self.counts: dict[str, dict[str, int]] = index["counts"]
            self.skipped: int = index["skipped"]
            dtype = region_dtype(index["feature_width"])
            self.regions: RegionTable = np.memmap(folder / REGIONS, dtype, "r", shape=(index["rows"],))
        except InputError:
            raise
        except (KeyError, TypeError, ValueError, OSError) as error:
            raise InputError(f"{folder}: the store is damaged ({error})") from None
        self.lexicon = Lexicon.load(folder)

    @cached_property
    def frequencies(self) -> Frequencies:
        return Frequencies.load(self.folder)

    @cached_property
    def word_vectors(self) -> Array:
        return load_file(self.folder / WORD_VECTORS)["vectors"].astype(np.float32)

    def records(self, split: str) -> Iterator[Record]:
        if split not in SPLITS:
            raise InputError(f"unknown split {split!r}; choose from {', '.join(SPLITS)}")
        path = self.folder / f"{split}.jsonl"
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    yield RECORD.validate_json(line)
                except ValidationError as error:
                    raise InputError(f"{path}: line {number} is damaged: {explain(error)}") from None

    def photos(self, split: str, limit: int | None = None) -> dict[str, list[Record]]:
        """The records that have a photo, by source; `limit` keeps the first of each."""
        sources: dict[str, list[Record]] = {}
        for record in self.records(split):
            if record.image:
                sources.setdefault(record.source, []).append(record)
        if not sources:
            raise InputError(f"{self.folder}: the {split} split has no photos")
        return {source: records[:limit] for source, records in sources.items()}

    def regions_of(self, record: Record) -> RegionTable:
        return self.regions[record.first_row : record.first_row + record.row_count]

    def check_fits(self, lexicon: Lexicon) -> None:
        if lexicon.fingerprint != self.lexicon.fingerprint:
            raise InputError(
                f"{self.folder} was prepared with other words or backbones than the model; "
                "prepare it with --like MODEL, or pass a model that was trained on it"
            )
