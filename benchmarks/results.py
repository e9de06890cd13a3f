"""Resuming a finished run and saving a change in a review, beside another checkout of the project; and converting.

    python benchmarks/results.py BASELINE_FOLDER [--photos 100000] [--reviewed 10000] [--formats jsonl csv txt]
    python benchmarks/results.py --convert [--photos 100000] [--formats jsonl csv txt]

Each checkout writes its own results, with a stand-in for the model. Times are the process's CPU time. The photos are
tiny files, so the figures show the cost of the results alone. The target for every ratio is 1 or less. The target for
converting 100,000 photos with ten captions each is 30 s and 500 MB.
"""

import argparse
import hashlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

from PIL import Image

CHECKOUT = Path(__file__).resolve().parents[1]
PER_FOLDER = 1000
WORDS = "a young woman in a black hat leads a horse".split()


def cpu_time(work: Callable[[], Any]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def stand_in(model: Path | None, **_: Any) -> Any:
    """Gives ten captions of the usual size."""
    from diverse_asg.decoders.checkpoint import choose_model
    from diverse_asg.graph import Graph
    from diverse_asg.result import Caption, Diversity, Result, Word

    graph = Graph.from_dict({"objects": [{"id": f"r{n}", "box": [0, 0, 8, 8]} for n in range(2)]})
    caption = Caption(" ".join(WORDS), 0.5, graph, tuple(Word(word, "object", ("r1",)) for word in WORDS), 0.9)
    result = Result("", 8, 8, (caption,) * 10, Diversity(0.5, 0.5, 0.5, 0.5))

    def caption_many(photos: Iterable[Any], **_: Any) -> Iterator[Result]:
        return (replace(result, image=getattr(photo, "name", photo)) for photo in photos)

    vision = SimpleNamespace(runtime=SimpleNamespace(precision="int8"))
    return SimpleNamespace(choice=choose_model(model), vision=vision, caption_many=caption_many)


def caption(*arguments: str) -> None:
    from diverse_asg.cli import main

    with patch("diverse_asg.cli.caption._load_whole", stand_in), suppress(SystemExit):
        main(["caption", *arguments])


def measure(photos: str, formats: list[str], reviewed: int) -> dict[str, float]:
    """In the working folder, with whichever package Python finds."""
    from fastapi.testclient import TestClient

    from diverse_asg.web.app import create_review_app

    times = {}
    for form in formats:
        command = (photos, "--format", form, "--output", f"out.{form}")
        with patch("os.fsync"):
            caption(*command)
        times[f"resume, {form}"] = cpu_time(lambda command=command: caption(*command))  # type: ignore[misc]
    with open("out.jsonl", "rb") as whole, open("review.jsonl", "wb") as part:
        part.writelines(line for line, _ in zip(whole, range(reviewed), strict=False))
    started = time.process_time()
    client = TestClient(create_review_app(Path("review.jsonl"), lambda: stand_in(None)), "http://localhost")
    times["start a review"] = time.process_time() - started
    listed = client.get("/api/review").json()["photos"]

    def save(photo: dict[str, Any]) -> float:
        route = f"/api/review/photos/{photo.get('id') or photo['line']}"
        change = {"revision": client.get(route).json()["revision"], "captions": [{"was": 1}]}
        return cpu_time(lambda: client.post(route, json=change).raise_for_status())

    times["save a change"] = median(map(save, listed[:9]))
    for name, route, body in (("search", "search", {}), ("replace a word everywhere", "replace", {"replace": "pony"})):
        started = time.process_time()
        client.post(f"/api/review/{route}", json={"find": "horse", **body}).raise_for_status()
        times[name] = time.process_time() - started
    return times


def write_results(folder: Path) -> None:
    """As `caption` would for all photos, but from the line of the first, which is many times faster."""
    from diverse_asg.output.entries import with_checksums

    caption(str(folder / "first.png"), "--output", str(folder / "first.jsonl"))
    first = json.loads((folder / "first.jsonl").read_text())
    with (folder / "results.jsonl").open("w") as file:
        for photo in sorted(folder.glob("photos/*/*.png")):
            name, sha256 = photo.relative_to(folder).as_posix(), hashlib.sha256(photo.read_bytes()).hexdigest()
            print(json.dumps(with_checksums(first | {"image": name, "path": name, "sha256": sha256}, True)), file=file)


def measure_converting(folder: Path, formats: list[str]) -> None:
    """The whole command, in a process of its own. Peak memory is in the unit of Linux."""
    print(f"{'jsonl to':14}{'wall':>8}{'CPU':>9}{'memory':>11}")
    for form in formats:
        output, started = folder / f"out.{form}", time.monotonic()
        command = ["convert", str(folder / "results.jsonl"), "--format", form, "--output", str(output)]
        process = subprocess.Popen([sys.executable, "-m", "diverse_asg", *command], cwd=CHECKOUT)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"converting to {form} failed")
        wall, cpu = time.monotonic() - started, usage.ru_utime + usage.ru_stime
        print(f"{form:14}{wall:7.1f}s{cpu:8.1f}s{usage.ru_maxrss / 1024:8.0f} MB", flush=True)


def write_photos(folder: Path, count: int) -> None:
    Image.new("RGB", (8, 8)).save(first := folder / "first.png")
    content = first.read_bytes()
    for number in range(count):
        (subfolder := folder / "photos" / str(number // PER_FOLDER)).mkdir(parents=True, exist_ok=True)
        (subfolder / f"{number}.png").write_bytes(content + str(number).encode())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("baseline", type=Path, nargs="?")
    task.add_argument("--convert", action="store_true")
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--reviewed", type=int, default=10_000)
    parser.add_argument(
        "--formats", nargs="+", default=["jsonl", "csv", "txt"], help="with a baseline, jsonl among them"
    )
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        print(json.dumps(measure(given.measure, given.formats, given.reviewed)))
        return
    runs = []
    with tempfile.TemporaryDirectory() as scratch:
        write_photos(Path(scratch), given.photos)
        if given.convert:
            write_results(Path(scratch))
            measure_converting(Path(scratch), given.formats)
            return
        for checkout in (given.baseline.resolve(), CHECKOUT):
            command = [sys.executable, str(Path(__file__).resolve()), *sys.argv[1:], "--measure", "../photos"]
            with tempfile.TemporaryDirectory(dir=scratch) as folder:
                environment = os.environ | {"PYTHONPATH": str(checkout)}
                runs.append(json.loads(subprocess.check_output(command, cwd=folder, env=environment)))
    print(f"{'':28}{'baseline':>10}{'this':>10}{'ratio':>8}")
    for name, before in runs[0].items():
        print(f"{name:28}{before:9.3f}s{runs[1][name]:9.3f}s{runs[1][name] / before:8.2f}")


if __name__ == "__main__":
    main()
