"""Times the commands beside plain sampling of the base model: python benchmarks/pipeline.py PHOTOS [--photos 20]

Each folder's run is paused to time a pass and the peer, so that all meet the same machine.
With --photos 2000, which takes hours on a CPU, it also gives the growth of peak memory from 200 photos on.
"""

import argparse
import tempfile
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median

from commands import Run, edit, fill, run_folder, run_once, use_compiled_files
from references import Pass, Peer
from timing import timed, typical

from diverse_asg.io.folders import photos_in
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.runtime.scheduler import Scheduler

EARLY = 200  # photos, after which the first peak is read
CHECKED_CAPTIONS, CHECKED_ROUNDS = 5, 4  # a round is as many photos as are worked on at once
EDITS = 3  # for each repeat


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=20, help="in a folder")
    parser.add_argument("--repeats", type=int, default=3, help="of one photo, and of the peer")
    parser.add_argument("--device", default="cpu", help="of ours and of the peer; a pass is always on the CPU")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", default="shipped")
    arguments = parser.parse_args()
    batch, repeats = Runtime.choose(arguments.device, arguments.precision).batch, arguments.repeats
    at_once = max(Scheduler.choose().workers, batch)
    rounds = max(2, arguments.photos // at_once)
    photos = list(islice(cycle(photos_in(arguments.folder)), rounds * at_once))
    machine = [f"--device={arguments.device}", f"--precision={arguments.precision}"]
    options = [*machine, f"--model={arguments.model}"]

    tune_process()  # the references get the same allocator settings
    one_pass, peer, passes, peers = Pass(), Peer(arguments.device), list[float](), list[float]()
    one_pass()
    if batch > 1:
        peer(photos[:batch])  # a GPU loads its kernels as they are first used

    def pace() -> None:
        passes.append(timed(one_pass)[0])

    def compete() -> None:
        pace()
        seconds, said = timed(peer, list(islice(cycle(photos), len(peers) * batch, (len(peers) + 1) * batch)))
        peers.append(seconds / batch)
        print(f"The peer says: {said[0].strip()}")

    def pauses(rounds: int) -> list[int]:
        """Evenly spread, and never after the last photo."""
        return [at_once * (1 + (rounds - 1) * at // repeats) for at in range(repeats)]

    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        use_compiled_files(scratch / "compiled")
        times = {"one photo, start to output": typical(partial(run_once, "caption", str(photos[0]), *options), repeats)}
        times["an edit on the page"] = edit(photos[0], options, EDITS * repeats)
        fill(folder := scratch / "photos", photos)
        ours = run_folder(["caption", str(folder), *options], pauses(rounds), compete)
        checked = fill(scratch / "checked", photos[: CHECKED_ROUNDS * at_once])
        for photo, entry in zip(checked, ours.entries, strict=False):
            texts = [caption["text"] for caption in entry["captions"][:CHECKED_CAPTIONS]]
            photo.with_suffix(".txt").write_text("\n".join(texts), "utf-8")
        runs = {
            "a photo in a folder": ours,
            "check, five captions": run_folder(["check", str(checked[0].parent), *options], [at_once], pace),
            "the fast model": run_folder(["caption", str(folder), *machine, "--model=fast"], pauses(rounds), pace),
        }
    report(times | {"the peer, no start-up": median(peers)}, runs, median(passes), at_once)
    steady = ours.steady(at_once)
    print(f"ours: {1 / steady:.2f} photos a second; the peer: {1 / median(peers):.2f}")
    print(f"{median(peers) / steady:.2f} times the peer's speed, or {median(peers) / ours.overall:.2f} with start-up")


def report(times: dict[str, float], runs: dict[str, Run], one_pass: float, at_once: int) -> None:
    def row(name: str, seconds: float) -> str:
        return f"{name:28}{seconds:7.2f} s {seconds / one_pass:6.2f} passes"

    for name, seconds in {"a pass": one_pass, **times}.items():
        print(row(name, seconds))
    for name, run in runs.items():
        more = f"{run.overall / one_pass:.2f} with start-up over {len(run.peaks)} photos; peak {run.peaks[-1]:.2f} GB"
        if len(run.peaks) > EARLY:
            more += f", {run.peaks[-1] / run.peaks[EARLY - 1] - 1:.1%} more than after {EARLY}"
        print(f"{row(name, run.steady(at_once))}; {more}")


if __name__ == "__main__":
    main()
