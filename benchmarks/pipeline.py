"""Times the commands beside another checkout and beside peers: python benchmarks/pipeline.py PHOTOS --checkout DIR

The sides of a row take turns, so that all meet the same machine. It takes about 20 minutes on two cores.
A folder is one run, which is stopped between its turns, and its start-up is not counted. A turn ends while other photos
are under way. That widens the spread over the repeats, and cancels in the ratio of the totals.
`references.py` says what a pass and the peers are, and how to prepare llama.cpp.
"""

import argparse
import tempfile
from collections.abc import Iterator
from itertools import cycle, islice
from pathlib import Path

import torch
from commands import OURS, command_of, edits, in_folder, one_by_one, use_compiled_files, use_cores
from references import Pass, Transformers, llama_cpp
from timing import Side, alternate, calls, compare

from diverse_asg.io.folders import photos_in
from diverse_asg.runtime.device import Runtime, tune_process
from diverse_asg.runtime.scheduler import Scheduler

ROWS = {
    "ten": ("ten captions, a photo in a folder", ["caption"]),
    "one": ("-n 1, a photo in a folder", ["caption", "-n", "1"]),
    "alt-text": ("--alt-text, a photo in a folder", ["caption", "--alt-text"]),
    "paragraph": ("--long -n 1, a photo in a folder", ["caption", "--long", "-n", "1"]),
    "check": ("check, a photo with five captions in a folder", ["check"]),
    "fast": ("--model fast, a photo in a folder", ["caption", "--model=fast"]),
    "start": ("one photo, from start to output", ["caption"]),
    "edit": ("an edit on the page", ["serve"]),
}
# As long as COCO's. The judge takes the same time whether they are true or not.
CHECKED_CAPTIONS = """a man in a red jacket riding a bicycle down a street
two brown dogs playing with a ball in the tall grass
a plate of pasta and a glass of wine on a table
several people waiting under umbrellas at a bus stop in the rain
the small kitchen has white cabinets and a window over the sink"""
PASSES = 2  # in a turn


def sides(row: str, arguments: argparse.Namespace, photos: list[Path]) -> Iterator[tuple[str, Side]]:
    """Ours comes first."""
    batch = Runtime.choose(arguments.device, arguments.precision).batch
    at_once = max(Scheduler.choose().workers, batch)
    size = max(1, arguments.photos // at_once) * at_once
    # With more photos than are timed, no core is idle in the last turn.
    photos = list(islice(cycle(photos), 3 * at_once + arguments.repeats * size))
    batches = [photos[at : at + batch] for at in range(0, len(photos), size)]

    def command(checkout: Path, row: str) -> Side:
        name, *options = ROWS[row][1]
        model = [f"--model={arguments.model}"] if checkout is OURS else []
        machine = [f"--device={arguments.device}", f"--precision={arguments.precision}"]
        words = [*command_of(checkout), name, *machine, *model, *options]
        if row == "start":
            return one_by_one(words, photos)
        if row == "edit":
            return edits(words, photos, arguments.photos)
        return in_folder(words, photos, at_once, size, CHECKED_CAPTIONS if row == "check" else "")

    yield "ours", command(OURS, row)
    if arguments.checkout and row in ("ten", "one", "alt-text", "start"):
        yield "the other checkout", command(arguments.checkout, row)
    if row == "ten":
        yield "transformers", calls(Transformers(arguments.device).samples, batches)
    if row == "ten" and arguments.llama_cpp:
        yield "llama.cpp", llama_cpp(arguments.llama_cpp, arguments.cores, batches)
    if row == "paragraph":
        yield "our ten captions", command(OURS, "ten")
        yield "transformers", calls(Transformers(arguments.device).paragraphs, batches)
    if row in ("check", "fast", "edit"):
        yield "a pass", calls(Pass(), [range(PASSES)] * len(batches))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--checkout", type=Path, help="of other code, such as the last release")
    parser.add_argument("--llama-cpp", type=Path, nargs=3, metavar=("SERVER", "MODEL", "MMPROJ"))
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--repeats", type=int, default=5, help="turns of each side")
    parser.add_argument("--photos", type=int, default=4, help="in a folder's turn, and edits in the page's")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--device", default="cpu", help="of ours and of transformers; the others are on the CPU")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", default="shipped", help="of ours")
    arguments = parser.parse_args()
    if min(arguments.repeats, arguments.photos) < 1:
        parser.error("--repeats and --photos must be at least 1")
    if missing := [path for path in (arguments.folder, *(arguments.llama_cpp or ())) if not path.exists()]:
        parser.error(f"{missing[0]}: no such file or folder")
    if not (photos := list(photos_in(arguments.folder))):
        parser.error(f"{arguments.folder}: no photos in this folder")
    print(use_cores(arguments.cores))
    print(f"Means of {arguments.repeats} turns, with the lowest and the highest in brackets.")
    torch.set_num_threads(arguments.cores)
    tune_process()  # the references get the same allocator settings
    with tempfile.TemporaryDirectory() as compiled:
        use_compiled_files(Path(compiled))
        for row in arguments.rows:
            print(ROWS[row][0], flush=True)
            print(*compare(alternate(dict(sides(row, arguments, photos)), arguments.repeats)), sep="\n", flush=True)


if __name__ == "__main__":
    main()
