"""One run of `caption` over files and folders. Under torchrun all processes caption, and the first one writes."""

from __future__ import annotations

import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.folders import photos_in
from diverse_asg.io.places import sha256_of
from diverse_asg.output.destination import Destination
from diverse_asg.output.records import Entry
from diverse_asg.output.settings import RunSettings, Used
from diverse_asg.output.sinks import Sink
from diverse_asg.photo import load_photo
from diverse_asg.result import Result
from diverse_asg.runtime.world import World

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner

Outcome = tuple[Result, Used] | InputError


class Job:
    """`load` is called only once a readable photo needs it, so that bad input and finished runs answer at once."""

    def __init__(self, load: Callable[[Path | None], Captioner], options: dict[str, Any], world: World) -> None:
        self.load, self.options, self.world = load, options, world
        self.captioned = self.failed = 0

    def run(self, arguments: Sequence[str], destination: Destination, settings: RunSettings) -> bool:
        """Whether every photo was done."""
        started = time.monotonic()
        if not self.world.leads:
            for _ in self._results([], None):
                pass
            return True
        images = self._find(arguments)
        if not images:
            self.world.gather(([], None))
            return False
        with destination.open(arguments) as sink:
            settings.resume(sink.earlier, destination.path)
            remaining = sink.remaining(images)
            todo = [image for image in remaining if isinstance(image, str)]
            for refusal in (entry for entry in remaining if isinstance(entry, InputError)):
                self._fail(refusal)
            with progress("captioning", len(images), "photos", len(images) - len(todo)) as advance:
                for outcome in self._results(todo, settings.model):
                    self._write(sink, outcome, settings, tell_notes=not destination.shows_notes)
                    advance(1)
            sink.finish(settings.asked)
        if (kept := len(images) - len(remaining)) or len(images) > 1:
            done_before = f", {kept} already done (--redo captions them again)" if kept else ""
            note(
                f"{self.captioned} captioned{done_before}, {self.failed} failed, in {time.monotonic() - started:.0f} s"
            )
        return not self.failed

    def _find(self, arguments: Sequence[str]) -> list[str]:
        images, raw = list[str](), list[Path]()
        for argument in arguments:
            if os.path.isdir(argument):
                found = [str(path) for path in photos_in(Path(argument), self._fail, raw.append)]
                images += found
                if not found:
                    self._fail(InputError(f"{argument}: no photos in this folder"))
            elif os.path.exists(argument):
                images.append(argument)
            else:
                self._fail(InputError(f"{argument}: no such file or folder"))
        if raw:
            note(f"note: {len(raw)} camera raw files were passed over; export them as JPEG or TIFF to caption them")
        return images

    def _results(self, todo: list[str], model: Path | None) -> Iterator[Outcome]:
        """In the order of `todo`. All processes follow the arguments of the first, which has read the output."""
        todo, model = self.world.gather((todo, model))[0]
        own = self._caption(self.world.share(todo), model)
        for first in range(0, len(todo), self.world.size):
            yield from islice(self.world.gather(next(own, None)), len(todo) - first)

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
            used = Used(captioner.choice.digest, captioner.vision.runtime.precision)
            for outcome in captioner.caption_many(chain([photo], coming), **self.options):
                sha256 = digests.popleft()
                yield outcome if isinstance(outcome, InputError) else (replace(outcome, sha256=sha256), used)

    def _write(self, sink: Sink, outcome: Outcome, settings: RunSettings, tell_notes: bool) -> None:
        if isinstance(outcome, InputError):
            return self._fail(outcome)
        result, used = outcome
        recorded = settings.record(used, sink.precisions)
        try:
            sink.write(Entry(result, recorded, result.image))
        except InputError as error:
            return self._fail(error)
        self.captioned += 1
        for text in result.notes if tell_notes else ():
            note(f"note: {result.image}: {text}")

    def _fail(self, error: InputError) -> None:
        self.failed += 1
        note(f"error: {error}")
