"""`--redo` on a file: the named photos' entries are replaced where they stand, and all others keep their bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

from diverse_asg.errors import InputError
from diverse_asg.output.journal import JournalledFile
from diverse_asg.output.json_lines import JsonLinesFile
from diverse_asg.output.recognition import entries_of
from diverse_asg.output.records import REDONE, Entry, Settings
from diverse_asg.output.rewriting import Rewriter

MAX_REWRITES = 100  # each one copies the whole file


class Redo:
    def __init__(self, results: JsonLinesFile | JournalledFile, rewriter: Rewriter) -> None:
        self.results, self.rewriter = results, rewriter
        self.earlier, self.precisions = list[Settings](), set[str]()  # any settings will do
        self._numbers, self._waiting = dict[str, list[int]](), dict[int, Entry]()
        self._count, self._batch = len(results.records), 1

    def remaining(self, images: Sequence[str]) -> list[str | InputError]:
        self._numbers = entries_of(images, self.results.records, self.results.path)
        self._batch = math.ceil(len(self._numbers) / MAX_REWRITES)
        new = [image for image, numbers in self._numbers.items() if not numbers]
        verdicts = dict(zip(new, self.results.form.admit(new, self.results.records), strict=True))
        return [verdicts.get(image, image) for image in self._numbers]

    def write(self, entry: Entry) -> None:
        entry = replace(entry, settings=entry.settings | {REDONE: True})
        numbers = self._numbers[entry.result.image]
        for number in numbers:  # under its old name, from whichever folder it is named now
            result = replace(entry.result, image=self.results.records[number].image)
            self._waiting[number] = replace(entry, result=result)
        if not numbers:
            self._waiting[self._count] = entry
            self._count += 1
        if len(self._waiting) >= self._batch:
            self.finish(entry.settings)

    def finish(self, settings: Settings) -> None:
        if self._waiting:
            self.results.replace(dict(sorted(self._waiting.items())), self.rewriter)
            self._waiting.clear()
