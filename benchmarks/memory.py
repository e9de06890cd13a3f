"""Measures how peak memory grows from 50 to 500 different photos: python benchmarks/memory.py PHOTOS

It reads only the peaks of one run of `caption`, so the machine may be busy. On two cores it takes about 45 minutes.
"""

import argparse
from contextlib import closing
from pathlib import Path

from commands import OURS, command_of, in_folder, use_cores

from diverse_asg.io.folders import photos_in
from diverse_asg.io.paths import sha256_of

PRINT_EVERY = 10  # photos


def different_photos(folder: Path) -> list[Path]:
    """In the order of their checksums, so that the first are a fair sample of all."""
    return [photo for _, photo in sorted({sha256_of(str(photo)): photo for photo in photos_in(folder)}.items())]


def watch(command: list[str], photos: list[Path], early: int) -> None:
    with closing(in_folder(command, photos, first=1, size=1)) as turns:
        for done, (_, peak) in zip(range(1, len(photos) + 1), turns, strict=False):
            if done <= early:
                early_peak = peak
            if done % PRINT_EVERY == 0 or done in (early, len(photos)):
                growth = f", {peak / early_peak - 1:.1%} more than after {early}" if done > early else ""
                print(f"after {done} photos: peak {peak:.3f} GB{growth}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=500)
    parser.add_argument("--early", type=int, default=50, help="photos, after which the first peak is read")
    parser.add_argument("--cores", type=int, default=2, help="more of them work on more photos at once")
    parser.add_argument("--model", default="shipped")
    arguments = parser.parse_args()
    if not 0 < arguments.early < arguments.photos:
        parser.error("--early must be at least 1, and less than --photos")
    if len(photos := different_photos(arguments.folder)[: arguments.photos]) < arguments.photos:
        parser.error(f"{arguments.folder} has only {len(photos)} different photos")
    print(use_cores(arguments.cores), flush=True)
    watch([*command_of(OURS), "caption", "--device=cpu", f"--model={arguments.model}"], photos, arguments.early)


if __name__ == "__main__":
    main()
