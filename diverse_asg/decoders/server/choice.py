"""Which server `--server` means, and its instruction. Importing this costs little, so mistakes are told at once."""

from __future__ import annotations

import hashlib
import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from diverse_asg.errors import InputError
from diverse_asg.io.files import read_text

SHIPPED = Path(__file__).with_name("instruction.txt")
PLACES = ("length", "rules", "graph")
MAX_BYTES = 20_000
_PLACE = re.compile(r"\{\s*(\w+)\s*\}")
KEY_VARIABLE = "DIVERSE_ASG_API_KEY"
REQUESTS, MAX_REQUESTS = 4, 64  # in flight at once
TIMEOUT, MAX_TIMEOUT = 300.0, 86_400  # seconds for one answer
NO_SERVER = dict[str, str | None](server_model=None, instruction=None)  # the settings of a run without one


@dataclass(frozen=True)
class Instruction:
    """A text file with places for what changes from one request to the next."""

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


@dataclass(frozen=True)
class ServerChoice:
    url: str
    model: str
    instruction: Instruction
    requests: int
    timeout: float

    @property
    def settings(self) -> dict[str, str | None]:
        """What results record. The address is not among it."""
        return {"server_model": self.model, "instruction": self.instruction.digest}


def choose_server(
    server: str | None = None,
    server_model: str | None = None,
    instruction: str | os.PathLike[str] | None = None,
    server_requests: int | None = None,
    server_timeout: float | None = None,
) -> ServerChoice | None:
    if server is None:
        if (server_model, instruction, server_requests, server_timeout) != (None,) * 4:
            raise InputError("the options for a server need its address: pass --server URL; there is no default")
        return None
    url, model = _checked_address(server), (server_model or "").strip()
    if not (model and model.isprintable()):
        raise InputError("--server needs --server-model, the name that the server knows the model by")
    requests = REQUESTS if server_requests is None else server_requests
    if not (isinstance(requests, int) and 1 <= requests <= MAX_REQUESTS):
        raise InputError(f"--server-requests is {requests!r}; it must be a whole number from 1 to {MAX_REQUESTS}")
    timeout = TIMEOUT if server_timeout is None else server_timeout
    if not 0 < timeout <= MAX_TIMEOUT:
        raise InputError(f"--server-timeout is {timeout}; it must be above 0 and at most {MAX_TIMEOUT} seconds")
    return ServerChoice(url, model, Instruction.load(Path(instruction) if instruction else None), requests, timeout)


def _checked_address(address: str) -> str:
    """No message repeats it, since a wrong one may hold a key."""
    address = address.strip()
    if any(mark in address for mark in "@?#"):
        raise InputError(f"--server must hold no user, password or query; a key goes into {KEY_VARIABLE}")
    try:
        parts = urlsplit(address)
        is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_whole = False
    if not is_whole or " " in address or "\\" in address or not address.isprintable():
        raise InputError("--server must be a whole address, such as http://localhost:11434/v1")
    return address.rstrip("/").removesuffix("/chat/completions")
