"""`score`: anyone's captions, of one system or of several that are compared on the photos that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from diverse_asg.data.records import Instance
from diverse_asg.errors import InputError
from diverse_asg.evaluation.caption_sets import VARIANTS, Size, grounded, score_set
from diverse_asg.evaluation.inputs import (
    Annotations,
    Captions,
    PhotoIndex,
    read_instances,
    read_references,
    read_results,
)
from diverse_asg.evaluation.summary import Scores, compare
from diverse_asg.io.console import listed, note, tracked
from diverse_asg.metrics.chair import ClassNames, chair
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import Descriptions
from diverse_asg.metrics.ngrams import Words
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.text import tokenize

REFERENCE_SCORES = ("cider_first", "cider_mean5", "cider_oracle")  # null without references
Labels = dict[str, tuple[list[Instance], Size | None]]  # by photo, with the size that their boxes refer to


@dataclass(frozen=True)
class System:
    file: Path
    captions: Mapping[str, Captions]  # by photo

    def renamed(self, keys: Mapping[str, str]) -> System:
        return replace(self, captions={keys.get(name, name): captions for name, captions in self.captions.items()})


def score_files(
    files: Sequence[Path], references: Path | None = None, instances: Path | None = None, synonyms: Path | None = None
) -> dict[str, Any]:
    """With references, document frequencies are those of the scored photos' references, as in pycocoevalcap."""
    systems = [System(file, read_results(file)) for file in files]
    truth = read_references(references) if references else None
    systems, names = _aligned(systems, truth)
    photos, left_out = _shared_photos(systems, names)
    if truth:
        unread = _with_unreadable_references(truth, photos)
        photos, left_out = [key for key in photos if key not in unread], left_out + [names[key] for key in unread]
    wanted = [_references_of(truth, key, names[key]) if truth else [] for key in photos]
    frequencies = Frequencies.count(wanted) if truth else Frequencies.load(SHIPPED_MODEL)
    if truth and len(photos) == 1:
        note("note: CIDEr-D of a single photo is 0: its document frequencies need at least two")
    classes, labels = None, Labels()
    if truth and instances:
        classes, labels = _labels(instances, synonyms, {key: truth.file_names[key] for key in photos})

    scores: list[list[Scores]] = [[] for _ in systems]
    descriptions = Descriptions(wanted)
    for key, texts in zip(tracked("scoring", photos, "photos"), wanted, strict=True):
        for system, found in zip(systems, scores, strict=True):
            captions = system.captions[key]
            row = dict(score_set(captions.words, texts, frequencies))
            row |= descriptions.score(captions.words, texts) if texts else {}
            if classes:
                present, size = labels[key]
                row |= chair(captions.words, texts, (one.category for one in present), classes)
                if captions.size and any(one.box[2] > one.box[0] for one in present):
                    row["grounded"] = grounded(captions.aligned, captions.size, present, size or captions.size, classes)
            found.append(row)

    rows = []
    for name, system, summary in zip(system_names(files), systems, compare(scores), strict=True):
        if empty := [names[key] for key in photos if not all(system.captions[key].words)]:
            note(f"note: {system.file}: a caption without words is scored as it is, for {listed(empty)}")
        rows.append({"name": name, "file": str(system.file), **dict.fromkeys(REFERENCE_SCORES), **summary})
    if len(rows) == 1:
        return {"version": 1, **rows[0], "variants": VARIANTS}
    return {"version": 1, "photos": len(photos), "left_out": left_out, "systems": rows, "variants": VARIANTS}


def system_names(files: Sequence[Path]) -> list[str]:
    """Each file's stem, or its path where another file has that stem."""
    stems = Counter(file.stem for file in files)
    return [file.stem if stems[file.stem] == 1 else str(file) for file in files]


def _aligned(systems: Sequence[System], truth: Annotations[str] | None) -> tuple[list[System], dict[str, str]]:
    """Gives a photo one key in all systems. Also returns each key's name in the first file that has the photo."""
    aligned, names = [], dict[str, str]()
    for system in systems:
        if truth:
            keys = truth.index.match(system.captions)
        elif names.keys().isdisjoint(system.captions):
            keys = PhotoIndex({key: key for key in names}, system.file).match(system.captions)
        else:  # it names photos as an earlier file does, so cats/1.jpg is not dogs/1.jpg
            keys = {}
        aligned.append(system.renamed(keys))
        names |= {key: name for name in system.captions if (key := keys.get(name, name)) not in names}
    return aligned, names


def _shared_photos(systems: Sequence[System], names: Mapping[str, str]) -> tuple[list[str], list[str]]:
    """The keys of the photos that every system has, and the names of the others."""
    shared = list(systems[0].captions)
    for count, system in enumerate(systems[1:], 1):
        if not any(key in system.captions for key in shared):
            earlier = " and ".join(str(other.file) for other in systems[:count])
            raise InputError(
                f"{system.file}: has no photo in common with {earlier}; "
                f"its first is {names[next(iter(system.captions))]}, not {names[shared[0]]}"
            )
        shared = [key for key in shared if key in system.captions]
    for system in systems:
        if lacking := [name for key, name in names.items() if key not in system.captions]:
            note(f"note: left out of all systems, since {system.file} has no captions of {listed(lacking)}")
    kept = set(shared)
    return shared, [name for key, name in names.items() if key not in kept]


def _with_unreadable_references(truth: Annotations[str], photos: Sequence[str]) -> list[str]:
    unread = []
    for key in photos:
        try:
            truth.of(key)
        except InputError as error:
            note(f"error: {error}")
            unread.append(key)
    if len(unread) == len(photos):
        raise InputError(f"{truth.index.source}: none of the photos' references could be read")
    if unread:
        note(f"note: {truth.index.source}: {len(unread)} files could not be read, and their photos are not scored")
    return unread


def _references_of(truth: Annotations[str], key: str, name: str) -> list[Words]:
    if references := [words for text in truth.of(key) if (words := tokenize(text))]:
        return list(references)
    raise InputError(f"{truth.index.source}: has no reference captions for the photo {name}")


def _labels(path: Path, synonyms: Path | None, photos: Mapping[str, str]) -> tuple[ClassNames, Labels]:
    """A photo is found by its file name in the references, since ids may differ between files, or else by its key."""
    instances, categories = read_instances(path)
    found, labels = instances.index.match(photos.values()), {}
    for key, name in photos.items():
        if name not in found and key not in instances.file_names:
            raise InputError(f"{path}: does not list the photo {name}")
        labels[key] = instances.of(match := found.get(name, key)), instances.sizes.get(match)
    return ClassNames.load(synonyms).including(categories), labels
