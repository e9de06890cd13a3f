"""The runs of `caption` and `check`, which lead from the model to an output."""

from __future__ import annotations

import os
import sys
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.io.folders import Skipped, photos_in
from diverse_asg.io.paths import sha256_of
from diverse_asg.output import exports
from diverse_asg.output.convert import open_output
from diverse_asg.output.entries import (
    Entry,
    Placed,
    checksum,
    completed,
    is_from_model,
    texts_of,
    typed_notes,
    with_checksums,
)
from diverse_asg.output.imports import read_located
from diverse_asg.output.recognition import relocated
from diverse_asg.output.settings import LoadedModel, RunSettings
from diverse_asg.output.store import ResultRecord
from diverse_asg.output.target import Tally, Target
from diverse_asg.output.write_back import as_read
from diverse_asg.photo import load_photo
from diverse_asg.result import Result
from diverse_asg.runtime.world import World

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner

ResultOrError = tuple[Result, LoadedModel] | InputError


class Job:
    """One run of `caption`. Under torchrun all processes caption, and the first one writes.

    `load` is called only once a readable photo needs it, so that bad input and finished runs answer at once.
    """

    def __init__(self, load: Callable[[Path | None], Captioner], options: dict[str, Any], world: World) -> None:
        self.load, self.options, self.world, self.tally = load, options, world, Tally()

    def run(self, arguments: Sequence[str], target: Target, settings: RunSettings) -> bool:
        """Whether every photo was done."""
        started = time.monotonic()
        if not (images := self._find(arguments) if self.world.leads else []):
            deque(self._results([], None), maxlen=0)  # the others get their share from the first
            return not self.tally.refused
        shows_notes = target.path is None and target.format == "table" and sys.stdout.isatty()
        with open_output(target, arguments, self.tally) as output:
            output.add(self._entries(output.remaining(images, settings), settings, tell_notes=not shows_notes))
        if self.tally.done_before or self.tally.without_boxes or len(images) > 1:
            summary = self.tally.summary("captioned", hint=" (--redo captions them again)")
            note(f"{summary}, in {time.monotonic() - started:.0f} s")
        return not self.tally.refused

    def _find(self, arguments: Sequence[str]) -> list[str]:
        images, skipped = list[str](), Skipped()
        for argument in arguments:
            if not os.path.exists(argument):
                self.tally.fail(f"{argument}: no such file or folder")
            elif not os.path.isdir(argument):
                images.append(argument)
            elif found := list(photos_in(Path(argument), self.tally.fail, skipped)):
                images += map(str, found)
            else:
                self.tally.fail(f"{argument}: no photos in this folder")
        skipped.report()
        return images

    def _entries(self, todo: list[str], settings: RunSettings, tell_notes: bool) -> Iterator[Placed]:
        outcomes = self._results(todo, settings.model)
        for result, loaded in self.tally.without_failures(outcomes, "captioning", len(todo)):
            entry = result.to_dict() | {"settings": settings.of_result(loaded)}
            yield with_checksums(entry, from_model=True), result.image
            for text in result.notes if tell_notes else ():
                note(f"note: {result.image}: {text}")

    def _results(self, todo: list[str], model: Path | None) -> Iterator[ResultOrError]:
        """In the order of `todo`. All processes follow the arguments of the first, which has read the output."""
        todo, model = self.world.gather((todo, model))[0]
        share = self._caption(self.world.share(todo), model)
        for first in range(0, len(todo), self.world.size):
            yield from islice(self.world.gather(next(share, None)), len(todo) - first)

    def _caption(self, images: Sequence[str], model: Path | None) -> Iterator[Any]:
        digests = deque[str | None]()

        def digested(image: str) -> str:
            # Before it is read: a photo that is replaced meanwhile then shows as changed, and never as done.
            digests.append(sha256_of(image))
            return image

        coming = map(digested, images)
        for image in coming:
            try:
                photo = load_photo(image)
            except InputError as error:
                digests.popleft()
                yield error
                continue
            captioner = self.load(model)
            loaded = _loaded(captioner)
            for outcome in captioner.caption_many(chain([photo], coming), **self.options):
                sha256 = digests.popleft()
                yield outcome if isinstance(outcome, InputError) else (replace(outcome, sha256=sha256), loaded)


def check(path: Path, target: Target, settings: RunSettings, load: Callable[[Path | None], Captioner]) -> Tally:
    """Gives anyone's captions the judge's confidence. A photo is rated again if it or its captions have changed."""
    tally, entries = Tally(), dict[str, Entry]()
    source, found = read_located(path, tally)
    target.add_columns(source.records)
    for entry, at in zip(source.entries, found, strict=True):
        if not any(map(str.strip, texts_of(entry))):
            tally.without_captions += 1
        elif at.state == "missing":
            tally.fail(f"{entry['image']}: no such photo; it should be at {at.place}")
        elif at.place in entries and at.state != "replaced":
            tally.fail(f"{entry['image']}: stands twice, and only its first entry is checked")
        else:
            with tally.skipping_failure():
                entries[at.place] = as_read(relocated(entry, at, allow_changed=True), at.place, source)

    def is_stale(place: str, record: ResultRecord) -> bool:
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
        work = partial(rate, captioner, settings.of_result(_loaded(captioner)))
        return tally.without_failures(captioner.scheduler.map(work, todo), "checking", len(todo))

    with open_output(target, list(entries), tally, table=exports.ratings) as output:
        todo = output.remaining(list(entries), settings, is_stale)
        output.add(rated(todo) if todo else ())
    return tally


def _with_ratings(entry: Entry, confidences: list[float], used: Entry) -> Entry:
    """The most doubtful caption gives the photo its place in a review."""
    captions = [c | {"confidence": round(rating, 3)} for c, rating in zip(entry["captions"], confidences, strict=True)]
    ratings = {"captions": captions, "model_confidence": round(min(confidences), 3), "checked_with": used}
    return with_checksums(entry | ratings | {"notes": typed_notes(captions)}, is_from_model(entry))


def _loaded(captioner: Captioner) -> LoadedModel:
    return LoadedModel(captioner.choice.digest, captioner.vision.runtime.precision)
