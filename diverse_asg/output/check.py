"""`check`: anyone's captions, each with the judge's confidence."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.places import sha256_of
from diverse_asg.output import exports
from diverse_asg.output.destination import open_output
from diverse_asg.output.entries import Entry, Placed, checksum, completed, is_from_model, texts_of, with_checksums
from diverse_asg.output.imports import read_source
from diverse_asg.output.settings import LoadedModel, RunSettings
from diverse_asg.output.store import Record
from diverse_asg.output.target import Target
from diverse_asg.photo import load_photo

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner


@dataclass
class Tally:
    """Of photos."""

    checked: int = 0
    done_before: int = 0
    without_captions: int = 0
    failed: int = 0

    def fail(self, error: InputError) -> None:
        self.failed += 1
        note(f"error: {error}")


def check(path: Path, target: Target, settings: RunSettings, load: Callable[[Path | None], Captioner]) -> Tally:
    """A photo is rated again if it, or its captions in the source, have changed."""
    source, tally, entries, load = read_source(path), Tally(), dict[str, Entry](), cache(load)
    for refusal in source.refused:
        tally.fail(refusal)
    for entry, place in source.placed():
        if not any(map(str.strip, texts_of(entry))):
            tally.without_captions += 1
        elif not os.path.isfile(place):
            tally.fail(InputError(f"{entry['image']}: no such photo; it should be at {place}"))
        elif entries.setdefault(place, entry) is not entry:
            tally.fail(InputError(f"{entry['image']}: stands twice, and only its first entry is checked"))

    def is_stale(place: str, record: Record) -> bool:
        return (record.checked_with or {}).get("texts") != checksum(texts_of(entries[place]))

    def rated(todo: list[str]) -> Iterator[Placed]:
        with progress("checking", len(entries), "photos", len(entries) - len(todo)) as advance:
            for place in todo:
                advance(1)
                try:
                    sha256, photo = sha256_of(place), load_photo(place, entries[place]["image"])
                    now = {"width": photo.width, "height": photo.height, "sha256": sha256}
                    entry = completed(entries[place] | now, place)
                except InputError as error:
                    tally.fail(error)
                    continue
                captioner = load(settings.model)  # a fault here would fail every photo, so it ends the run
                used = settings.of_result(LoadedModel.of(captioner)) | {"texts": checksum(texts_of(entries[place]))}
                try:
                    yield _with_ratings(entry, captioner.check(photo, texts_of(entry)), used), place
                except InputError as error:
                    tally.fail(InputError(f"{photo.name}: {str(error).removeprefix(f'{photo.name}: ')}"))

    export = exports.ratings if target.format == "table" else None
    with open_output(target, list(entries), tally.fail, export) as output:
        tally.checked = output.add(rated(output.remaining(list(entries), settings, is_stale)))
    tally.done_before = output.done_before
    return tally


def _with_ratings(entry: Entry, confidences: list[float], used: Entry) -> Entry:
    """The most doubtful caption gives the photo its place in a review."""
    captions = [c | {"confidence": round(rating, 3)} for c, rating in zip(entry["captions"], confidences, strict=True)]
    ratings = {"captions": captions, "model_confidence": round(min(confidences), 3), "notes": [], "checked_with": used}
    return with_checksums(entry | ratings, is_from_model(entry))
