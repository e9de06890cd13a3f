"""`prepare`: parse, count, ground and merge. Work is saved in chunks named by their content, so any run resumes."""

from __future__ import annotations

import hashlib
import logging
import os
import shutil
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import TypeAdapter
from safetensors.numpy import save

from diverse_asg.data import store
from diverse_asg.data.counting import build_lexicon, embed_words
from diverse_asg.data.grounding import Grounder, drawn_boxes
from diverse_asg.data.parser import CaptionParser
from diverse_asg.data.readers import Source
from diverse_asg.data.records import RECORD, SPLITS, Annotation, Record, Sample
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from diverse_asg.io.console import progress
from diverse_asg.io.files import replacing, write_bytes, write_json
from diverse_asg.metrics.chair import ClassNames
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import DETECTOR, ENCODER
from diverse_asg.models.text_towers import load_tokenizer
from diverse_asg.models.vision import Vision
from diverse_asg.photo import Photo, load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.text import tokenize
from diverse_asg.vision.scene import RegionTable, Scene

log = logging.getLogger(__name__)

CHUNK = 128  # samples
MAX_CAPTION_WORDS = 200
FREQUENCY_PHOTOS = 12_000  # enough for steady document frequencies, and a bound on their memory
WORK = ".work"


@dataclass(frozen=True)
class PrepareOptions:
    encoder: str | None = None
    detector: str | None = None
    like: Path | None = None  # a model or store whose lexicon to keep
    min_count: int | None = None
    synonyms: Path | None = None
    cache: Path | None = None
    limit: int | None = None  # samples from each split of each source
    detect: int | None = None  # training photos of each source that the detector sees; by default all


@dataclass
class _Entry:
    split: str
    record: Record
    annotations: list[Annotation]
    overlong: int = 0  # captions that were skipped


_ENTRIES = TypeAdapter(list[_Entry])


def prepare(sources: Sequence[Source], folder: Path, options: PrepareOptions, runtime: Runtime) -> store.Store:
    return _Preparation(folder, options, runtime).run(sources)


class _Preparation:
    def __init__(self, folder: Path, options: PrepareOptions, runtime: Runtime) -> None:
        self.folder, self.work, self.options, self.runtime = folder, folder / WORK, options, runtime
        self.world = World.join()
        self.classes = ClassNames.load(options.synonyms)
        self.like = options.like and Lexicon.load(options.like)
        encoder, detector = (self.like.encoder.name, self.like.detector.name) if self.like else (ENCODER, DETECTOR)
        self.encoder = Backbone.find(options.encoder or encoder, "--encoder")
        self.detector = Backbone.find(options.detector or detector, "--detector")

    def run(self, sources: Sequence[Source]) -> store.Store:
        for source in sources if self.world.leads else ():
            for text in source.notes():
                log.warning("note: %s", text)
        keys = [key for key, _, _ in self._chunks(sources)]
        if not keys:
            raise InputError("the sources hold no photos and no captions")
        words = self.like.fingerprint if self.like else self.options.min_count
        backbones = self.encoder.revision, self.detector.revision
        fingerprint = _digest(keys, words, backbones, self.classes.words, self.options.detect)
        if (self.folder / store.INDEX).exists():
            if (existing := store.Store(self.folder)).fingerprint != fingerprint:
                raise InputError(f"{self.folder}: holds a store made from other data or settings; choose a new folder")
            return existing
        if self.folder.exists() and any(self.folder.iterdir()) and not self.work.exists():
            raise InputError(f"{self.folder}: not empty, and not a store; choose a new folder")
        load_tokenizer(self.detector)  # now, and not after an hour of parsing
        self.work.mkdir(parents=True, exist_ok=True)

        self._parse(sources, keys)
        staged = self.work / fingerprint
        if self.world.leads and not (staged / "lexicon.json").exists():
            self._count(keys, staged)
        self.world.wait()
        self._ground(keys, staged)
        if self.world.leads:
            self._merge(keys, staged, fingerprint)
            shutil.rmtree(self.work)
        self.world.wait()
        return store.Store(self.folder)

    def _chunks(self, sources: Sequence[Source]) -> Iterator[tuple[str, str, list[Sample]]]:
        """Key, source name and samples."""
        kinds = Counter[str]()
        for source in sources:
            kinds[source.kind] += 1
            name = source.kind if kinds[source.kind] == 1 else f"{source.kind}-{kinds[source.kind]}"
            samples = self._limited(source)
            while chunk := list(islice(samples, CHUNK)):
                stamps = [os.stat(s.image).st_size if os.path.exists(s.image) else 0 for s in chunk if s.image]
                yield _digest(name, chunk, stamps), name, chunk

    def _limited(self, source: Source) -> Iterator[Sample]:
        seen = Counter[str]()
        for sample in source.samples():
            if sample.split not in SPLITS:
                raise InputError(f"{source.path}: {sample.id} is in the unknown split {sample.split!r}")
            seen[sample.split] += 1
            if seen[sample.split] <= (self.options.limit or seen[sample.split]):
                yield sample

    @cached_property
    def _parser(self) -> CaptionParser:
        return CaptionParser()

    def _parse(self, sources: Sequence[Source], keys: list[str]) -> None:
        todo = {key for key in self.world.share(keys) if not (self.work / key).exists()}
        with progress("parsing", len(todo), "chunks") as advance:
            for key, name, samples in self._chunks(sources) if todo else ():
                if key not in todo:
                    continue
                kept = [[entry for entry in sample.annotations if _usable(entry, sample)] for sample in samples]
                parsed = self._parser.parse(entry.text for usable in kept for entry in usable)
                entries = []
                for sample, usable in zip(samples, kept, strict=True):
                    captions = list(islice(parsed, len(usable)))
                    record = Record(sample.id, name, sample.image, captions, sample.size, sample.instances)
                    entries.append(_Entry(sample.split, record, usable, sum(map(_is_overlong, sample.annotations))))
                _write(self.work / key, entries)
                advance(1)
        self.world.wait()

    def _training(self, keys: list[str]) -> Iterator[Record]:
        return (entry.record for key in keys for entry in _read(self.work / key) if entry.split == "train")

    def _count(self, keys: list[str], staged: Path) -> None:
        captions = (caption for record in self._training(keys) for caption in record.captions)
        min_count = self.options.min_count
        lexicon = self.like or build_lexicon(captions, min_count, self.encoder, self.detector, self.runtime)
        vectors = embed_words(lexicon, self.detector, self.runtime)
        write_bytes(staged / store.WORD_VECTORS, save({"vectors": np.ascontiguousarray(vectors, np.float16)}))
        stride = 1 + sum(record.image is not None for record in self._training(keys)) // FREQUENCY_PHOTOS
        photos = islice((record for record in self._training(keys) if record.image), 0, None, stride)
        Frequencies.count([caption.words for caption in record.captions] for record in photos).save(staged)
        lexicon.save(staged)

    def _ground(self, keys: list[str], staged: Path) -> None:
        lexicon = Lexicon.load(staged)
        vision = Vision(lexicon, self.runtime, str(self.encoder.folder), str(self.detector.folder), self.options.cache)
        encoder, _ = vision.load()
        self.feature_width = encoder.width
        todo = [key for key in self.world.share(keys) if not (staged / key).exists()]
        total = sum(entry.record.image is not None for key in todo for entry in _read(self.work / key))
        self.detected = self._to_detect(keys)
        with progress("grounding", total, "photos") as advance:
            for key in todo:
                entries = _read(self.work / key)
                pictured = [entry for entry in entries if entry.record.image]
                with replacing(staged / f"{key}.bin") as scratch, scratch.open("wb") as file:
                    for first in range(0, len(pictured), self.runtime.batch):
                        batch = pictured[first : first + self.runtime.batch]
                        file.writelines(regions.tobytes() for regions in self._regions(batch, vision, lexicon))
                        advance(len(batch))
                _write(staged / key, entries)
        self.world.wait()

    def _to_detect(self, keys: list[str]) -> dict[str, set[str]]:
        """By source, the first training photos, if `detect` limits them."""
        ids = defaultdict[str, set[str]](set)
        if limit := self.options.detect:
            for record in self._training(keys):
                if len(ids[record.source]) < limit:
                    ids[record.source].add(record.id)
        return ids

    def _regions(self, entries: list[_Entry], vision: Vision, lexicon: Lexicon) -> Iterator[RegionTable]:
        seen, waiting = dict[int, Scene](), dict[int, Photo]()
        for at, entry in enumerate(entries):
            record = entry.record
            try:
                if not record.captions:
                    raise InputError(f"{record.image}: has no captions")
                photo = load_photo(str(record.image))
            except InputError as error:
                log.warning("skipped %s", error)
                continue
            limit = self.options.detect
            spared = limit is not None and entry.split == "train" and record.id not in self.detected[record.source]
            boxes = drawn_boxes(record, entry.annotations, photo) if spared else None
            if boxes is not None and (len(boxes) or limit == 0):
                seen[at] = vision.see_boxes(photo, boxes)
            else:
                waiting[at] = photo
        seen |= zip(waiting, vision.see(list(waiting.values())), strict=True)
        for at, scene in sorted(seen.items()):
            yield Grounder(scene, entries[at].record, lexicon, self.classes).ground(entries[at].annotations)

    def _merge(self, keys: list[str], staged: Path, fingerprint: str) -> None:
        counts: dict[str, Counter[str]] = defaultdict(Counter)
        rows = skipped = 0
        with ExitStack() as stack:
            regions = stack.enter_context((self.folder / store.REGIONS).open("wb"))
            splits = {split: stack.enter_context((self.folder / f"{split}.jsonl").open("wb")) for split in SPLITS}
            for key in keys:
                regions.write((staged / f"{key}.bin").read_bytes())
                for entry in _read(staged / key):
                    record = entry.record
                    if entry.overlong:
                        counts[record.source]["overlong"] += entry.overlong
                    if record.image and not record.row_count:
                        skipped += 1
                    elif record.captions:
                        record.first_row, rows = rows, rows + record.row_count
                        splits[entry.split].write(RECORD.dump_json(record, exclude_defaults=True) + b"\n")
                        counts[record.source].update(
                            {entry.split: bool(record.image), "captions": len(record.captions)}
                        )
        if not rows:
            raise InputError("no photo with captions could be read")
        for path in (*staged.glob("*.json"), *staged.glob("*.safetensors")):
            shutil.copy(path, self.folder)
        index = {"version": store.VERSION, "fingerprint": fingerprint, "feature_width": self.feature_width}
        tallies = {source: {key: int(n) for key, n in tally.items()} for source, tally in counts.items()}
        write_json(self.folder / store.INDEX, index | {"rows": rows, "skipped": skipped, "counts": tallies})


def _usable(annotation: Annotation, sample: Sample) -> bool:
    length = len(tokenize(annotation.text))
    if length > MAX_CAPTION_WORDS:
        cause = f"it has {length} words, and the limit is {MAX_CAPTION_WORDS}"
        log.warning('skipped the caption "%.40s..." of %s: %s', annotation.text, sample.image or sample.id, cause)
    return 0 < length <= MAX_CAPTION_WORDS


def _is_overlong(annotation: Annotation) -> bool:
    return len(tokenize(annotation.text)) > MAX_CAPTION_WORDS


def _digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:20]


def _read(path: Path) -> list[_Entry]:
    return _ENTRIES.validate_json(path.read_bytes())


def _write(path: Path, entries: list[_Entry]) -> None:
    write_bytes(path, _ENTRIES.dump_json(entries, exclude_defaults=True))
