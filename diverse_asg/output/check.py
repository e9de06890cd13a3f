"""`check`: anyone's captions, each with the judge's confidence."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from diverse_asg.errors import InputError
from diverse_asg.io.places import sha256_of
from diverse_asg.output import exports
from diverse_asg.output.destination import open_output
from diverse_asg.output.entries import Entry, Placed, checksum, completed, is_from_model, texts_of, with_checksums
from diverse_asg.output.imports import read_placed
from diverse_asg.output.settings import LoadedModel, RunSettings
from diverse_asg.output.store import Record
from diverse_asg.output.tally import Tally
from diverse_asg.output.target import Target
from diverse_asg.photo import load_photo

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner


def check(path: Path, target: Target, settings: RunSettings, load: Callable[[Path | None], Captioner]) -> Tally:
    """A photo is rated again if it, or its captions in the source, have changed."""
    tally, entries = Tally(), dict[str, Entry]()
    for entry, place in read_placed(path, tally):
        if not any(map(str.strip, texts_of(entry))):
            tally.without_captions += 1
        elif not os.path.isfile(place):
            tally.fail(f"{entry['image']}: no such photo; it should be at {place}")
        elif entries.setdefault(place, entry) is not entry:
            tally.fail(f"{entry['image']}: stands twice, and only its first entry is checked")

    def is_stale(place: str, record: Record) -> bool:
        return (record.checked_with or {}).get("texts") != checksum(texts_of(entries[place]))

    def rate(captioner: Captioner, used: Entry, place: str) -> Placed | InputError:
        entry, name = entries[place], entries[place]["image"]
        try:
            sha256, photo = sha256_of(place), load_photo(place, name)
            whole = completed(entry | {"width": photo.width, "height": photo.height, "sha256": sha256}, place)
            confidences = captioner.check(photo, texts_of(whole))
        except InputError as error:
            return InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}")
        return _with_ratings(whole, confidences, used | {"texts": checksum(texts_of(entry))}), place

    def rated(todo: list[str]) -> Iterator[Placed]:
        captioner = load(settings.model)
        work = partial(rate, captioner, settings.of_result(LoadedModel.of(captioner)))
        return tally.without_failures(captioner.lanes.map(work, todo), "checking", len(todo))

    with open_output(target, list(entries), tally, table=exports.ratings) as output:
        todo = output.remaining(list(entries), settings, is_stale)
        output.add(rated(todo) if todo else ())
    return tally


def _with_ratings(entry: Entry, confidences: list[float], used: Entry) -> Entry:
    """The most doubtful caption gives the photo its place in a review."""
    captions = [c | {"confidence": round(rating, 3)} for c, rating in zip(entry["captions"], confidences, strict=True)]
    ratings = {"captions": captions, "model_confidence": round(min(confidences), 3), "notes": [], "checked_with": used}
    return with_checksums(entry | ratings, is_from_model(entry))
