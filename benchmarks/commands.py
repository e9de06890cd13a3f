"""Runs our commands as a user does, and watches their time and memory. Linux only, since it reads /proc."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import httpx
from timing import timed

COMMAND = [sys.executable, "-m", "diverse_asg"]


@dataclass
class Run:
    """Of a folder. Times leave out its pauses."""

    entries: list[dict[str, Any]] = field(default_factory=list)
    arrivals: list[float] = field(default_factory=list)  # of each entry, in seconds from the start
    peaks: list[float] = field(default_factory=list)  # GB, by then

    @property
    def overall(self) -> float:
        """Seconds a photo, start-up included."""
        return self.arrivals[-1] / len(self.arrivals)

    def steady(self, at_once: int) -> float:
        """Seconds a photo, after the first `at_once` photos, which waited for the start-up."""
        return (self.arrivals[-1] - self.arrivals[at_once - 1]) / (len(self.arrivals) - at_once)


def peak_memory(process: int) -> float:
    """The most GB that were resident at once, mapped files and libraries included; 0 if it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0.0


def use_compiled_files(folder: Path) -> None:
    """pip writes them by default. In an environment without them, each start would compile PyTorch."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(folder))


def fill(folder: Path, photos: Sequence[Path]) -> list[Path]:
    """A new folder with copies of these photos, in their order."""
    folder.mkdir()
    return [Path(shutil.copy(photo, folder / f"{at:06}{photo.suffix}")) for at, photo in enumerate(photos)]


def run_once(*words: str) -> None:
    if (ended := subprocess.run([*COMMAND, *words], capture_output=True, text=True)).returncode:
        sys.exit(ended.stderr)


def run_folder(words: Sequence[str], pauses: Sequence[int], meanwhile: Callable[[], None]) -> Run:
    """When the number of photos done is among `pauses`, the command is stopped until `meanwhile` has run."""
    run, started, command = Run(), time.perf_counter(), [*COMMAND, *words, "--format=jsonl"]
    with tempfile.TemporaryFile("w+") as notes:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=notes) as process:
            for line in process.stdout or ():
                run.arrivals.append(time.perf_counter() - started)
                run.peaks.append(max([peak_memory(process.pid), *run.peaks[-1:]]))
                run.entries.append(json.loads(line))
                if len(run.entries) in pauses:
                    process.send_signal(signal.SIGSTOP)
                    try:
                        started += timed(meanwhile)[0]
                    finally:
                        process.send_signal(signal.SIGCONT)
        if process.returncode:
            notes.seek(0)
            sys.exit(notes.read())
    return run


def edit(photo: Path, options: Sequence[str], count: int) -> float:
    """The median time from sending a changed graph to the running server until its caption is back."""
    command = [*COMMAND, "serve", "--port=0", "--no-browser", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr or () if (found := re.search(r"http\S+", line)))
            hooks = {"response": [httpx.Response.raise_for_status]}
            client = httpx.Client(base_url=f"{address}api", timeout=600, trust_env=False, event_hooks=hooks)
            route = f"/photos/{client.post('/photos', content=photo.read_bytes()).json()['id']}"
            graphs = [one["graph"] for one in client.post(f"{route}/captions", json={"n": count}).json()["captions"]]
            for graph in graphs:
                graph["objects"][0]["attributes"] = graph["objects"][0].get("attributes", 0) + 1
            return median(timed(partial(client.post, f"{route}/say", json=graph))[0] for graph in graphs)
        finally:
            server.terminate()
