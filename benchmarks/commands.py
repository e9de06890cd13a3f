"""Runs our commands as a user does, and watches their time and memory. Linux only, since it reads /proc."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice, repeat
from pathlib import Path
from statistics import mean

import httpx
from timing import Side, Turn, timed

OURS = Path(__file__).resolve().parents[1]


def command_of(checkout: Path) -> list[str]:
    """`diverse-asg` with this checkout's code, whatever is installed or stands in the current folder."""
    python = ["env", f"PYTHONPATH={checkout.resolve()}", sys.executable, "-P"]
    found = subprocess.run([*python, "-c", "import diverse_asg; print(diverse_asg.__file__)"], capture_output=True)
    if Path(os.fsdecode(found.stdout.strip())).parent.parent != checkout.resolve():
        sys.exit(f"{checkout}: no diverse_asg can be imported from here")
    return [*python, "-m", "diverse_asg"]


def use_cores(count: int) -> str:
    """Keeps this process and its children to so many cores, and names the CPU."""
    if not 0 < count <= len(cores := sorted(os.sched_getaffinity(0))):
        sys.exit(f"--cores must be from 1 to {len(cores)} on this machine")
    os.sched_setaffinity(0, cores[:count])
    os.environ.update(OMP_NUM_THREADS=str(count), MKL_NUM_THREADS=str(count))
    cpu = dict(re.findall(r"^(.+?)\t*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE))
    return f"{cpu.get('model name')}, family {cpu.get('cpu family')}, model {cpu.get('model')}; cores: {count}"


def use_compiled_files(folder: Path) -> None:
    """pip writes them by default. In an environment without them, each start would compile PyTorch."""
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ.setdefault("PYTHONPYCACHEPREFIX", str(folder))


def peak_memory(process: int) -> float:
    """The most GB that were resident at once, mapped files and libraries included; 0 if it has ended."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e9 if found else 0.0


@contextmanager
def started(command: Sequence[str]) -> Iterator[tuple[subprocess.Popen[bytes], Path]]:
    """The process and the file with its stderr. It is killed at the end, even if it is stopped."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or `timeout` and `kill` would leave it behind
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log) as process,
    ):
        try:
            yield process, Path(log.name)
        finally:
            process.kill()


@contextmanager
def serving(command: Sequence[str]) -> Iterator[httpx.Client]:
    """A client for the loopback address that this server prints when it is ready."""
    with started(command) as (server, log):
        while not (address := re.search(r"http://127\.0\.0\.1:[1-9]\d*(?=\D)", log.read_text(errors="replace"))):
            if server.poll() is not None:
                sys.exit(f"the server did not start:\n{log.read_text(errors='replace')}")
            time.sleep(0.1)
        hooks = {"response": [httpx.Response.raise_for_status]}
        with httpx.Client(base_url=address[0], timeout=600, trust_env=False, event_hooks=hooks) as client:
            yield client


def in_folder(command: Sequence[str], photos: Sequence[Path], first: int, size: int, captions: str = "") -> Side:
    """One run through copies of the photos, stopped between turns. A turn is `size` photos, after `first` to start."""
    with tempfile.TemporaryDirectory() as folder:
        for at, photo in enumerate(photos):
            shutil.copy(photo, Path(folder, f"{at:06}{photo.suffix}"))
            if captions:
                Path(folder, f"{at:06}.txt").write_text(captions, "utf-8")
        with started([*command, folder, "--format=jsonl"]) as (process, log):
            peak = 0.0
            for count in chain([first], repeat(size)):
                os.kill(process.pid, signal.SIGCONT)  # `send_signal` would reap one that ended, and /proc lose it
                seconds, entries = timed(list, islice(process.stdout or (), count))
                os.kill(process.pid, signal.SIGSTOP)
                if len(entries) < count:
                    sys.exit(f"the run ended early:\n{log.read_text(errors='replace')}")
                yield Turn(seconds / count, peak := max(peak, peak_memory(process.pid)))


def one_by_one(command: Sequence[str], photos: Sequence[Path]) -> Side:
    """A turn is a new process for one photo, from its start to its end."""
    for photo in photos:
        seconds, ended = timed(partial(subprocess.run, [*command, str(photo)], capture_output=True, text=True))
        if ended.returncode:
            sys.exit(ended.stderr)
        yield Turn(seconds)


def edits(command: Sequence[str], photos: Sequence[Path], size: int) -> Side:
    """A turn changes `size` graphs of one photo, and times each from sending it until its caption is back."""
    with serving([*command, "--port=0", "--no-browser"]) as client:
        for photo in photos:
            route = f"/api/photos/{client.post('/api/photos', content=photo.read_bytes()).json()['id']}"
            graphs = [one["graph"] for one in client.post(f"{route}/captions", json={"n": size}).json()["captions"]]
            for graph in graphs:
                graph["objects"][0]["attributes"] = graph["objects"][0].get("attributes", 0) + 1
            yield Turn(mean(timed(partial(client.post, f"{route}/say", json=graph))[0] for graph in graphs))
