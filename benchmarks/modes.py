"""Times each kind of caption beside another checkout: python benchmarks/modes.py PHOTOS CHECKOUT [--photos 3]

The two sides take turns, each in a process of its own on one core. Times are the processor's, without the start-up.
"""

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path
from time import process_time
from typing import Any

MODES: dict[str, dict[str, Any]] = {
    "ten captions": {},
    "one caption": {"n": 1},
    "alt text": {"n": 1, "alt_text": True},
    "a paragraph": {"n": 1, "long": True},
}


def measure(photos: list[Path]) -> dict[str, float]:
    from diverse_asg import Captioner

    captioner, seconds = Captioner.load(device="cpu"), dict.fromkeys(MODES, 0.0)
    captioner.see(photos[0])  # to warm up
    for photo in photos:
        for mode, options in MODES.items():
            started = process_time()
            captioner.caption(photo, **options)
            seconds[mode] += (process_time() - started) / len(photos)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("checkout", type=Path, nargs="?", help="without it, only this side is timed")
    parser.add_argument("--photos", type=int, default=3)
    parser.add_argument("--repeats", type=int, default=2)
    arguments = parser.parse_args()
    if arguments.checkout is None:
        print(json.dumps(measure(sorted(arguments.folder.glob("*.jpg"))[: arguments.photos])))
        return
    sides = {side: Counter[str]() for side in (Path(__file__).parents[1], arguments.checkout)}
    command = [sys.executable, __file__, str(arguments.folder), f"--photos={arguments.photos}"]
    for _ in range(arguments.repeats):
        for side, total in sides.items():
            settings = os.environ | {"PYTHONPATH": str(side.resolve()), "OMP_NUM_THREADS": "1"}
            total.update(json.loads(subprocess.check_output(command, env=settings)))
    ours, theirs = sides.values()
    for mode in MODES:
        ratios = f"{ours[mode] / ours['ten captions']:.2f} of ten captions, {ours[mode] / theirs[mode]:.2f} of theirs"
        print(f"{mode:14}{ours[mode] / arguments.repeats:6.1f} s, {ratios}")


if __name__ == "__main__":
    main()
