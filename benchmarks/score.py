"""Times `score` on generated captions of four systems: python benchmarks/score.py [--photos 5000]

The target is a minute for 5,000 photos. pycocoevalcap is timed in the same run, for scale.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
from pycocoevalcap.cider.cider import Cider
from timing import timed

from diverse_asg.evaluation.scoring import score_files
from diverse_asg.io.files import write_json

SYSTEMS, CAPTIONS, REFERENCES, TARGET_PHOTOS = 4, 10, 5, 5000


def generate(photos: int, count: int, seed: int) -> dict[int, list[str]]:
    """Captions of 8 to 13 words. Those of one photo draw on the same 30 words, so they overlap as real ones do."""
    topics, random = np.random.default_rng(0).zipf(1.3, (photos, 30)) % 9000, np.random.default_rng(seed)

    def caption(topic: np.ndarray) -> str:
        return " ".join(f"w{word}" for word in random.choice(topic, random.integers(8, 14)))

    return {photo: [caption(topic) for _ in range(count)] for photo, topic in enumerate(topics)}


def annotations(captions: dict[int, list[str]]) -> list[dict[str, object]]:
    return [{"image_id": photo, "caption": text} for photo, texts in captions.items() for text in texts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=TARGET_PHOTOS)
    photos = parser.parse_args().photos
    references = generate(photos, REFERENCES, SYSTEMS)
    systems = [generate(photos, CAPTIONS, seed) for seed in range(SYSTEMS)]
    with tempfile.TemporaryDirectory() as folder:
        truth, *files = (Path(folder, f"{number}.json") for number in range(SYSTEMS + 1))
        write_json(truth, {"annotations": annotations(references)})
        for file, system in zip(files, systems, strict=True):
            write_json(file, annotations(system))
        started = time.process_time()
        ours, _ = timed(score_files, files, truth)
        busy = time.process_time() - started
    theirs, _ = timed(Cider().compute_score, references, {photo: texts[:1] for photo, texts in systems[0].items()})
    print(f"{photos} photos, {SYSTEMS} systems, {CAPTIONS} captions each: {ours:.1f} s, {busy:.1f} s of CPU time")
    print(f"a system's scores take {ours / SYSTEMS / theirs:.1f} times pycocoevalcap's CIDEr-D of one caption each")


if __name__ == "__main__":
    main()
