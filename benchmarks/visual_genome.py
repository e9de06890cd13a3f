"""Reads a generated `region_graphs.json` of the published size: python benchmarks/visual_genome.py [--photos N]

It needs 4 GB in the temporary folder. Linux only, where peak memory is counted in KiB.
"""

import argparse
import json
import resource
import tempfile
from pathlib import Path
from typing import Any

from timing import timed

from diverse_asg.data.readers import Source

PHOTOS, REGIONS = 108_077, 50  # as published, with 5.4 million regions in all


def region(photo: int, number: int) -> dict[str, Any]:
    box = {"x": number, "y": photo % 300}
    objects = [
        {"object_id": 2 * number + at, "name": name, "synsets": [f"{name}.n.01"], **box, "w": 120, "h": 80}
        for at, name in enumerate(("kettle", "stove"))
    ]
    synsets = [
        {"entity_name": name, "synset_name": f"{name}.n.01", "entity_idx_start": at, "entity_idx_end": at + len(name)}
        for at, name in ((2, "kettle"), (14, "stove"))
    ]
    link = {"subject_id": 2 * number, "object_id": 2 * number + 1, "predicate": "on", "synsets": ["along.r.01"]}
    about = {"region_id": photo * REGIONS + number, "image_id": photo, **box, "width": 200, "height": 150}
    return about | {"phrase": "A kettle on a stove", "synsets": synsets, "objects": objects, "relationships": [link]}


def write(path: Path, photos: int) -> None:
    with path.open("w", encoding="utf-8") as file:
        for photo in range(photos):
            entry = {"image_id": photo, "regions": [region(photo, number) for number in range(REGIONS)]}
            file.write(("," if photo else "[") + json.dumps(entry))
        file.write("]")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=PHOTOS)
    with tempfile.TemporaryDirectory() as scratch:
        write(path := Path(scratch, "region_graphs.json"), parser.parse_args().photos)
        samples, size = Source("visual-genome", path.parent).samples(), path.stat().st_size
        seconds, regions = timed(sum, (len(sample.annotations) for sample in samples))
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(f"{regions:,} regions in {size / 1e9:.2f} GB took {seconds:.0f} s")
    print(f"peak memory: {peak / 1e9:.2f} GB, or {peak / size:.3f} of the file's size")


if __name__ == "__main__":
    main()
