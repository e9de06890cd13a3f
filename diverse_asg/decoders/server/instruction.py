"""The instruction: a text file with places for what changes from one request to the next."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_text

SHIPPED = Path(__file__).with_name("instruction.txt")
PLACES = ("length", "rules", "graph")
MAX_BYTES = 20_000
_PLACE = re.compile(r"\{\s*(\w+)\s*\}")


@dataclass(frozen=True)
class Instruction:
    text: str
    is_shipped: bool

    @classmethod
    def load(cls, path: Path | None = None) -> Instruction:
        path = path or SHIPPED
        if path.is_file() and path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: {path.stat().st_size} bytes; the limit for an instruction is {MAX_BYTES}")
        text = unicodedata.normalize("NFC", read_text(path)).replace("\xa0", " ")
        if "\0" in text:
            raise InputError(f"{path}: not UTF-8 text; save it as UTF-8")
        if not text.strip():
            raise InputError(f"{path}: the instruction is empty")
        for place in _PLACE.finditer(text):
            if place[1].lower() not in PLACES:
                raise InputError(f"{path}: unknown place {place[0]}; there are {{length}}, {{rules}} and {{graph}}")
        text = _PLACE.sub(lambda place: f"{{{place[1].lower()}}}", text)
        return cls("\n".join(line.rstrip() for line in text.strip().split("\n")), path == SHIPPED)

    @property
    def digest(self) -> str | None:
        """None for the shipped one, so that a run resumes when a release rewords it."""
        return None if self.is_shipped else hashlib.sha256(self.text.encode()).hexdigest()[:12]

    def filled(self, length: str, rules: str, graph: str, insists_on_length: bool) -> str:
        """What has no place in the text follows it. A text without `{length}` may ask for any form."""
        ends = {"rules": "{rules}", "graph": "Describe {graph}.", "length": "Write {length}." * insists_on_length}
        text = "\n".join([self.text, *(end for place, end in ends.items() if end and f"{{{place}}}" not in self.text)])
        values = {"length": length, "rules": rules, "graph": graph}
        lines = [line for line in text.split("\n") if rules or line != "{rules}"]
        return _PLACE.sub(lambda place: values[place[1]], "\n".join(lines))
