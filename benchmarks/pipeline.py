"""Times the commands beside plain sampling of the base model: python benchmarks/pipeline.py PHOTOS [--photos 100]

A folder's run is paused now and then to time a pass and the peer, so that all three meet the same machine.
Linux only, since it reads peak memory from /proc. With --photos 2000 it also shows whether memory stays flat.
"""

import argparse
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import fmean, median

import httpx
from references import Pass, Peer
from timing import timed, typical

from diverse_asg.io.folders import photos_in
from diverse_asg.runtime.device import tune_process

COMMAND = [sys.executable, "-m", "diverse_asg"]
EARLY = 200  # photos, after which the first peak is read
USUAL, PAUSES = 100, 8  # photos, and pauses in a run


def folder(photos: list[Path], options: list[str], meanwhile: Callable[[Path], None]) -> tuple[float, dict[int, float]]:
    """Seconds a photo, start-up included, and peak GB by the number of photos done."""
    peaks, paused, stride = {}, 0.0, -(-len(photos) // PAUSES)
    with tempfile.TemporaryDirectory() as scratch:
        for number, photo in enumerate(photos):
            Path(scratch, f"{number:06}{photo.suffix}").symlink_to(photo.resolve())
        started, command = time.perf_counter(), [*COMMAND, "caption", scratch, "--format=jsonl", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
            for done, _ in enumerate(process.stdout or (), 1):
                if done in (EARLY, len(photos)):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[done] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
                if (done - 1) % stride == 0:
                    process.send_signal(signal.SIGSTOP)
                    try:
                        paused += timed(meanwhile, photos[done - 1])[0]
                    finally:
                        process.send_signal(signal.SIGCONT)
        if process.returncode:
            sys.exit(f"this failed: {' '.join(command)}")
        return (time.perf_counter() - started - paused) / len(photos), peaks


def edit(photo: Path, options: list[str]) -> float:
    """From sending a graph to the running server until its caption is back."""
    command = [*COMMAND, "serve", "--port=0", "--no-browser", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(found[0] for line in server.stderr or () if (found := re.search(r"http\S+", line)))
            client = httpx.Client(base_url=f"{address}api", timeout=60, trust_env=False)
            route = f"/photos/{client.post('/photos', content=photo.read_bytes()).json()['id']}"
            graphs = [caption["graph"] for caption in client.post(f"{route}/captions").json()["captions"]]
            for graph in graphs:
                graph.pop("chosen", None)  # or the recorded sentence comes back, and no decoder runs
            return median(timed(partial(client.post, f"{route}/say", json=graph))[0] for graph in graphs)
        finally:
            server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=USUAL)
    parser.add_argument("--device", default="cpu", help="of ours and of the peer; a pass is always on the CPU")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", help="such as fast")
    arguments = parser.parse_args()
    photos = list(islice(cycle(photos_in(arguments.folder)), arguments.photos))
    options = [f"--device={arguments.device}", f"--precision={arguments.precision}"]
    options += [f"--model={arguments.model}"] if arguments.model else []

    def command(*words: str) -> float:
        return typical(partial(subprocess.run, [*COMMAND, *words], capture_output=True, check=True), 2)

    tune_process()  # the references get the same allocator settings
    one_pass, peer, passes, peers = Pass(), Peer(arguments.device), list[float](), list[float]()
    one_pass()
    print("The peer says:", peer(photos[0])[0])

    def pace(_: Path) -> None:
        passes.append(timed(one_pass)[0])

    def compete(photo: Path) -> None:
        pace(photo)
        peers.append(timed(peer, photo)[0])

    times = {"--help": command("--help"), "one photo, start to output": command("caption", str(photos[0]), *options)}
    times["an edit on the page"] = edit(photos[0], options)
    ours, peaks = folder(photos, options, compete)
    times |= {f"a photo in a folder of {len(photos)}": ours, "the peer, without start-up": fmean(peers)}
    times["a photo in a folder with -n 1"] = folder(photos[:USUAL], [*options, "--count=1"], pace)[0]
    for name, seconds in {"a pass": median(passes), **times}.items():
        print(f"{name:30}{seconds:7.3f} s {seconds / median(passes):7.3f} passes")
    print(f"{1 / ours:.2f} photos a second, {fmean(peers) / ours:.2f} times the peer's {1 / fmean(peers):.2f}")
    for done, peak in peaks.items():
        print(f"peak memory after {done} photos: {peak:.2f} GB")


if __name__ == "__main__":
    main()
