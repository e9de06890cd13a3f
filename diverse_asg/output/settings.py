"""The settings that results record, and whether a run may add to results that have others."""

from __future__ import annotations

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import NamedTuple

from diverse_asg.decoders.checkpoint import choose_model
from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.options import FAST
from diverse_asg.output.entries import DEFAULT_SETTINGS, FIRST_RUN, REDONE, REMOVED, Settings, checksum, first_run
from diverse_asg.output.migration import SHIPPED_MODELS

START_AGAIN = "pass --overwrite to start again, or choose another --output"


class LoadedModel(NamedTuple):
    """What was really loaded, which depends on the machine."""

    digest: str
    precision: str


class RunSettings:
    def __init__(self, options: Settings, model: Path | None, precision: str) -> None:
        self.model, self._digest = model, cache(lambda model: choose_model(model).digest)
        self.asked: Settings = json.loads(json.dumps(options)) | {  # as they come back from a file
            "model": self._digest(model),
            "precision": precision,
            "precision_asked": precision,
        }
        self._model_is_fixed, self._has_newer_model = False, False
        self._precisions: set[str] = set()  # of the results so far
        self._output: object = "the output"

    def resume(self, stored: Iterable[Settings | None], output: object) -> None:
        """Refuses results of other settings, but follows a run that was begun with the fast model."""
        distinct = {id(found): found for found in stored if found}.values()
        earlier = [found for found in distinct if not found.get(REDONE)]
        # A redone photo suits the command that redid it, and the first one.
        earlier += [first_run(found) for found in distinct if FIRST_RUN in found and self.changes(found)]
        if not earlier:
            return
        self._output, self._model_is_fixed, begun_with = output, True, self._todays(earlier[0].get("model"))
        follows = self.model is None and self.asked["model"] != begun_with == self._digest(FAST)
        if follows:
            self.model, self.asked["model"] = Path(FAST), begun_with
        for before in earlier:
            if changes := self.changes(before):
                redo = "" if "command" in self.asked else "pass --redo to replace only these photos' captions, "
                raise InputError(
                    f"{output}: written with different settings ({'; '.join(changes)}); {redo}{START_AGAIN}"
                )
        if follows:
            note(f"note: {output}: was begun with the fast model, so this run goes on with it")
        self._precisions = {str(before.get("precision")) for before in earlier}
        self._has_newer_model = all(before.get("model") != self.asked["model"] for before in earlier)

    def changes(self, before: Settings) -> list[str]:
        """A key that the stored settings lack counts as its default."""
        before, now = DEFAULT_SETTINGS | before | {"model": self._todays(before.get("model"))}, dict(self.asked)
        before |= {key: now[key] for key, was in before.get(REMOVED, {}).items() if checksum(now.get(key)) == was}
        if before.get("precision") != now.pop("precision_asked"):
            before["precision"] = before.get("precision_asked", before.get("precision"))
        return [
            f"{key} was {_shown(before.get(key))}, now {_shown(value)}"
            for key, value in now.items()
            if before.get(key) != value
        ]

    def _todays(self, digest: object) -> object:
        """The digest of the shipped model that has taken the place of this one."""
        return self._digest(SHIPPED_MODELS[str(digest)]) if str(digest) in SHIPPED_MODELS else digest

    def of_result(self, loaded: LoadedModel) -> Settings:
        """Another precision gets a note; another model is refused."""
        if self._model_is_fixed and loaded.digest != self.asked["model"]:
            raise InputError(
                f"{self._output}: was begun with the model {self.asked['model']}, but {loaded.digest} was loaded in "
                f"its place; make the first one available, or {START_AGAIN}"
            )
        if self._has_newer_model:
            note(f"note: {self._output}: was begun with an earlier release's model, and goes on with this release's")
        if self._precisions and loaded.precision not in self._precisions:
            before = " and ".join(sorted(self._precisions)).replace("auto", "an unrecorded precision")
            note(f"note: {self._output}: earlier photos were captioned in {before}; these are in {loaded.precision}")
        self._model_is_fixed, self._has_newer_model, self.asked["model"] = True, False, loaded.digest
        self._precisions.add(loaded.precision)
        return self.asked | {"precision": loaded.precision}


def _shown(value: object) -> object:
    return "empty" if value in ("", []) else value
