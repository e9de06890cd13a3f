"""Estimates how memory grows from 200 to 2,000 photos, in minutes: python benchmarks/memory.py PHOTOS [--photos 8]

It counts the bytes that are allocated and not freed, in two parts. The models caption a few photos twice, and what the
second round adds is extrapolated. Then `caption` reads, stores and writes 200 and 2,000 photos, with those results
replayed in place of the models.
So it finds leaks. It leaves out caches that new photos fill, fragmentation, and a rare photo that needs more than the
others; `pipeline.py --photos 2000` has those too.
It needs glibc 2.33 or later.
"""

import argparse
import ctypes
import gc
import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest.mock import patch

from commands import fill, peak_memory

from diverse_asg import Captioner, Result, cli
from diverse_asg.io.folders import photos_in
from diverse_asg.photo import PhotoSource, load_photo
from diverse_asg.runtime.device import tune_process

FEW, MANY = 200, 2000  # photos
HEAP_FIELDS = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"


class Heap(ctypes.Structure):
    _fields_ = [(name, ctypes.c_size_t) for name in HEAP_FIELDS.split()]


def bytes_in_use() -> int:
    gc.collect()
    ask = ctypes.CDLL(None).mallinfo2
    ask.restype = Heap
    return (heap := ask()).uordblks + heap.hblkhd


def held_by_run(captioner: Captioner, results: list[Result], photos: list[Path]) -> int:
    """The bytes in use as the command comes to its last photo."""
    held = []

    def replay(images: Iterable[PhotoSource], **_: Any) -> Iterator[Result]:
        for number, (photo, result) in enumerate(zip(map(load_photo, images), cycle(results)), 1):
            if number == len(photos):
                held.append(bytes_in_use())
            captions = tuple(replace(one, text=f"{one.text} {number}") for one in result.captions)
            yield replace(result, image=photo.name, captions=captions)

    with (
        tempfile.TemporaryDirectory() as scratch,
        patch.object(captioner, "caption_many", replay),
        patch.object(Captioner, "load", return_value=captioner),
    ):
        fill(folder := Path(scratch, "photos"), photos)
        cli.app(["caption", str(folder), f"--output={scratch}/results.jsonl"], standalone_mode=False)
    return held[0]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=8, help="that the models caption")
    parser.add_argument("--model", default="shipped")
    arguments = parser.parse_args()
    if os.environ.get("PYTHONMALLOC") != "malloc":  # or the C library would not see Python's small objects
        os.execve(sys.executable, sys.orig_argv, os.environ | {"PYTHONMALLOC": "malloc"})
    tune_process()
    photos = list(islice(cycle(photos_in(arguments.folder)), MANY))
    captioner = Captioner.load(arguments.model, device="cpu", one_at_a_time=True)
    own, results = photos[: arguments.photos], [captioner.caption(photos[-1])]
    held = [bytes_in_use()]
    for _ in ("new", "again"):
        results = [captioner.caption(photo) for photo in own]
        held.append(bytes_in_use())
    print(f"{len(own)} new photos added {(held[1] - held[0]) / 1e6:.1f} MB, with caches and their results")
    rates, peak = {"the models": (held[2] - held[1]) / len(own)}, peak_memory(os.getpid())
    few, many = (held_by_run(captioner, results, photos[:size]) for size in (FEW, MANY))
    rates["the run"] = (many - few) / (MANY - FEW)
    for name, rate in rates.items():
        print(f"kept by {name}: {rate / 1e3:.1f} kB a photo")
    growth = sum(rates.values()) * (MANY - FEW) / 1e9
    print(f"from {FEW} to {MANY} photos: {growth * 1e3:.0f} MB, or {growth / peak:.1%} of one run's {peak:.2f} GB")


if __name__ == "__main__":
    main()
