"""One run of `caption` over files and folders. Under torchrun all processes caption, and the first one writes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress
from diverse_asg.io.folders import photos_in
from diverse_asg.output.destination import Destination
from diverse_asg.output.sinks import Sink
from diverse_asg.photo import load_photo
from diverse_asg.result import Result
from diverse_asg.runtime.world import World

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner


class Job:
    """`load` is called only once a readable photo needs it, so that bad input and finished runs answer at once."""

    def __init__(self, load: Callable[[], Captioner], options: dict[str, Any], world: World) -> None:
        self.load, self.options, self.world = load, options, world
        self.captioned = self.failed = 0

    def run(self, arguments: Sequence[str], destination: Destination, settings: dict[str, Any]) -> bool:
        """Whether every photo was done."""
        started = time.monotonic()
        if not self.world.leads:
            for _ in self._results(self.world.gather([])[0]):
                pass
            return True
        images = self._find(arguments)
        if not images:
            self.world.gather(images)
            return False
        with destination.open(arguments, settings) as sink:
            remaining = sink.remaining(images)
            todo = [image for image in remaining if isinstance(image, str)]
            for refusal in (entry for entry in remaining if isinstance(entry, InputError)):
                self._fail(refusal)
            with progress("captioning", len(images), "photos", len(images) - len(todo)) as advance:
                for outcome in self._results(self.world.gather(todo)[0]):
                    self._write(sink, outcome)
                    advance(1)
            sink.finish()
        if (kept := len(images) - len(remaining)) or len(images) > 1:
            done_before = f", {kept} already done (--overwrite redoes them)" if kept else ""
            note(
                f"{self.captioned} captioned{done_before}, {self.failed} failed, in {time.monotonic() - started:.0f} s"
            )
        return not self.failed

    def _find(self, arguments: Sequence[str]) -> list[str]:
        images = []
        for argument in arguments:
            if os.path.isdir(argument):
                found = [str(path) for path in photos_in(Path(argument), self._fail)]
                images += found
                if not found:
                    self._fail(InputError(f"{argument}: no photos in this folder"))
            elif os.path.exists(argument):
                images.append(argument)
            else:
                self._fail(InputError(f"{argument}: no such file or folder"))
        return images

    def _results(self, todo: list[str]) -> Iterator[Result | InputError]:
        """In the order of `todo`."""
        own = self._caption(self.world.share(todo))
        for first in range(0, len(todo), self.world.size):
            yield from islice(self.world.gather(next(own, None)), len(todo) - first)

    def _caption(self, images: Sequence[str]) -> Iterator[Any]:
        for position, image in enumerate(images):
            try:
                photo = load_photo(image)
            except InputError as error:
                yield error
            else:
                yield from self.load().caption_many([photo, *images[position + 1 :]], **self.options)
                return

    def _write(self, sink: Sink, outcome: Result | InputError) -> None:
        if isinstance(outcome, InputError):
            return self._fail(outcome)
        try:
            sink.write(outcome)
        except InputError as error:
            return self._fail(error)
        self.captioned += 1
        for text in outcome.notes:
            note(f"note: {outcome.image}: {text}")

    def _fail(self, error: InputError) -> None:
        self.failed += 1
        note(f"error: {error}")
