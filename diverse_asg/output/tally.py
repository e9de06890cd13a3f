"""What became of a command's photos."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeVar

from diverse_asg.errors import InputError
from diverse_asg.io.console import note, progress

T = TypeVar("T")


@dataclass
class Tally:
    written: int = 0
    done_before: int = 0
    without_captions: int = 0
    without_boxes: int = 0
    unreviewed: int = 0
    changed_since: int = 0  # in the file that they were read from, and that is written back to
    refused: list[InputError] = field(default_factory=list)  # one for each photo that failed

    def fail(self, error: object) -> None:
        self.refused.append(InputError(str(error)))  # a new error, since a traceback would keep the photo in memory
        note(f"error: {error}")

    @contextmanager
    def skipping_failure(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.fail(error)

    def without_failures(self, outcomes: Iterable[T | InputError], title: str, count: int) -> Iterator[T]:
        """Shows progress through the `count` photos that are left to do."""
        with progress(title, self.done_before + count, "photos", self.done_before) as advance:
            for outcome in outcomes:
                if isinstance(outcome, InputError):
                    self.fail(outcome)
                else:
                    yield outcome
                advance(1)

    def summary(self, verb: str, hint: str = "") -> str:
        others = {
            f"already done{hint}": self.done_before,
            "left as they were changed after they were read": self.changed_since,
            "left out for having no captions": self.without_captions,
            "left out for having no phrase with a box": self.without_boxes,
            "left out as not reviewed": self.unreviewed,
        }
        counted = "".join(f"{count} {what}, " for what, count in others.items() if count)
        return f"{self.written} {verb}, {counted}{len(self.refused)} failed"
