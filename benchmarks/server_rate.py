"""A folder's rate with a stand-in server that answers in a second: python benchmarks/server_rate.py FOLDER

It is set against what the limit on requests allows, what the detector allows, and what all our own work allows.
"""

import argparse
import sys
import time
from pathlib import Path
from random import Random
from typing import Any

from timing import timed

from diverse_asg import Captioner, InputError
from diverse_asg.runtime.device import tune_process

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from fake_server import LINKS, LOOKS, MODEL, FakeServer

THINGS = "person tree table wall window building light chair floor sky".split()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=20)
    parser.add_argument("--model", help="the judge's")
    parser.add_argument("--requests", type=int, nargs="+", default=[4], help="limits to try")
    arguments = parser.parse_args()
    tune_process()
    photos, pause = sorted(arguments.folder.iterdir())[: arguments.photos], 0

    def answer(request: Any) -> str:
        time.sleep(pause)
        random = Random(request.body["seed"])
        first, second = (f"{random.choice(LOOKS)} {thing}" for thing in random.sample(THINGS, 2))
        return f"A {first} {random.choice(LINKS)} a {second} in the picture."

    def run(captioner: Captioner) -> None:
        for outcome in captioner.caption_many(photos):
            if isinstance(outcome, InputError):
                raise outcome

    with FakeServer(answer) as server:
        for limit in arguments.requests:
            captioner = Captioner.load(arguments.model, server=server.url, server_model=MODEL, server_requests=limit)
            if not pause:
                captioner.caption(photos[0])  # to warm up
                started = time.process_time()
                detector = timed(list, captioner.scheduler.map(captioner.see, photos))[0] / len(photos)
                seen = time.process_time()
                own, pause = timed(run, captioner)[0] / len(photos), 1
                share = (time.process_time() - seen) / (seen - started)
                print(f"all our own work takes {share:.2f} times the CPU time of the detector and the encoder")
                print(f"seconds a photo: the detector and the encoder {detector:.2f}, all our own work {own:.2f}")
            server.requests.clear()
            seconds, asked = timed(run, captioner)[0] / len(photos), len(server.requests) / len(photos)
            print(
                f"{limit} in flight: {seconds:.2f} s and {asked:.1f} requests a photo; "
                f"{seconds / max(asked / limit, detector):.2f} times what the limit or the detector allows, "
                f"{seconds / max(asked / limit, own):.2f} times what the limit or all our own work allows"
            )
            del captioner


if __name__ == "__main__":
    main()
