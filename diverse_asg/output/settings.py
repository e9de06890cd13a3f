"""The settings that results record, and whether a run may add to results that have others."""

from __future__ import annotations

import json
from collections.abc import Collection, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from diverse_asg.decoders.choice import choose_model
from diverse_asg.errors import InputError
from diverse_asg.io.console import note
from diverse_asg.options import FAST, Options
from diverse_asg.output.records import Settings
from diverse_asg.output.sinks import REMEDY


class Used(NamedTuple):
    """What was really loaded, which depends on the machine."""

    model: str  # its digest
    precision: str


class RunSettings:
    def __init__(self, options: Options, graph_digest: str | None, model: Path | None, precision: str) -> None:
        self.model = model
        self.asked = _plain(options) | {
            "graph": graph_digest,
            "model": choose_model(model).digest,
            "precision": precision,
            "precision_asked": precision,
        }
        self._model_is_fixed = False
        self._precisions: set[str] = set()
        self._output = "the output"

    def resume(self, earlier: Sequence[Settings], output: Path | None) -> None:
        """Refuses results of other settings, but follows a run that was begun with the fast model."""
        self._output = str(output or "the output")
        if not earlier:
            return
        self._model_is_fixed, begun_with = True, earlier[0].get("model")
        follows = self.model is None and self.asked["model"] != begun_with == choose_model(FAST).digest
        if follows:
            self.model, self.asked["model"] = Path(FAST), begun_with
        for before in earlier:
            if changes := self._changes(before):
                raise InputError(
                    f"{output}: written with different settings ({'; '.join(changes)}); "
                    f"pass --redo to replace only these photos' captions, {REMEDY}"
                )
        if follows:
            note(f"note: {output}: was begun with the fast model, so this run goes on with it")

    def _changes(self, before: Settings) -> list[str]:
        # A key that the file's release did not have had, in effect, its default.
        before, now = _plain(Options()) | before, dict(self.asked)
        asked = now.pop("precision_asked")
        if before.get("precision") != asked:
            before["precision"] = before.get("precision_asked", before.get("precision"))
        return [
            f"{key} was {_shown(before.get(key))}, now {_shown(value)}"
            for key, value in now.items()
            if before.get(key) != value
        ]

    def record(self, used: Used, earlier_precisions: Collection[str]) -> Settings:
        """The settings of one result. Another precision gets a note; another model is refused."""
        if self._model_is_fixed and used.model != self.asked["model"]:
            raise InputError(
                f"{self._output}: was begun with the model {self.asked['model']}, but {used.model} was loaded in its "
                f"place; make the first one available, or {REMEDY}"
            )
        self._model_is_fixed, self.asked["model"] = True, used.model
        if used.precision not in self._precisions:
            if others := {*earlier_precisions, *self._precisions} - {used.precision}:
                before = " and ".join(sorted("an unrecorded precision" if one == "auto" else one for one in others))
                note(f"note: {self._output}: earlier photos were captioned in {before}; these are in {used.precision}")
            self._precisions.add(used.precision)
        return self.asked | {"precision": used.precision}


def _shown(value: object) -> object:
    return "empty" if value in ("", []) else value


def _plain(options: Options) -> dict[str, Any]:
    """As they come back from a file, with lists for tuples."""
    return json.loads(json.dumps(asdict(options)))
