"""Times captioning on the CPU against a pass of the backbones: python benchmarks/pipeline.py PHOTOS [--photos 100]

A pass is OWL-ViT plus SigLIP on one photo in eager fp32 `transformers`. Linux only, since it reads peak memory
from /proc. With --photos 2000 it also shows whether memory stays flat.
"""

import argparse
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import Any

import httpx
import torch
import transformers

from diverse_asg import Captioner
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.io.folders import photos_in
from diverse_asg.options import SHIPPED_MODEL, Options
from diverse_asg.photo import load_photo
from diverse_asg.pipeline.candidates import say_all
from diverse_asg.runtime.device import tune_process
from diverse_asg.vision.backbone import Backbone

COMMAND = [sys.executable, "-m", "diverse_asg"]
EARLY = 200  # photos, after which the first peak is read


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def typical(work: Callable[[], Any], repeats: int) -> float:
    work()
    return median(timed(work)[0] for _ in range(repeats))


@torch.inference_mode()
def one_pass() -> float:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    lexicon = Lexicon.load(SHIPPED_MODEL)
    encoder = transformers.SiglipVisionModel.from_pretrained(Backbone.find(lexicon.encoder.name, "").folder)
    detector = transformers.OwlViTForObjectDetection.from_pretrained(Backbone.find(lexicon.detector.name, "").folder)
    small, large, queries = torch.randn(1, 3, 224, 224), torch.randn(1, 3, 768, 768), torch.tensor(lexicon.queries)

    def run() -> None:
        encoder(small)
        grid = detector.image_embedder(large)[0]
        detector.class_predictor(grid.flatten(1, 2), queries[None])
        detector.box_predictor(grid.flatten(1, 2), grid)

    return typical(run, 9)


def folder(photos: list[Path], options: list[str]) -> tuple[float, dict[int, float]]:
    """Seconds a photo, start-up included, and peak GB by the number of photos done."""
    peaks = {}
    with tempfile.TemporaryDirectory() as scratch:
        for number, photo in enumerate(photos):
            Path(scratch, f"{number:06}{photo.suffix}").symlink_to(photo.resolve())
        started, command = time.perf_counter(), [*COMMAND, "caption", scratch, "--format=jsonl", *options]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            for done, _ in enumerate(process.stdout or (), 1):
                if done in (EARLY, len(photos)):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peaks[done] = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
        return (time.perf_counter() - started) / len(photos), peaks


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


def stages(photos: list[Path], model: str | None, precision: str, verify: bool) -> dict[str, float]:
    tune_process()
    captioner, times = Captioner.load(model, device="cpu", precision=precision), defaultdict(list)

    def stage(name: str, work: Callable[..., Any], *arguments: Any) -> Any:
        took, result = timed(partial(work, *arguments))
        times[name].append(took)
        return result

    for path in photos:
        photo = stage("decode the file", load_photo, path)
        stage("region encoder", captioner.vision.encoder.encode, [photo])
        stage("detector", captioner.vision.detector.detect, [photo])
        scene = captioner.see(photo)
        stage("names and regions", getattr, scene, "survey")
        graphs = stage("classifier and sampler", captioner.sample, scene, Options())
        speaker, tuning = stage("the decoder's look", captioner.look, scene), captioner.decoder.tuning
        candidates = [one.spoken for one in stage("decoder", say_all, speaker, scene, graphs, tuning, Options())]
        stage("checks and selection", captioner.judge.rate, speaker, scene, candidates, Options())
        if verify:
            stage("the same with --verify", captioner.judge.rate, speaker, scene, candidates, Options(verify=True))
    return {name: median(values) for name, values in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--photos", type=int, default=100)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--model", help="such as fast")
    parser.add_argument("--verify", action="store_true", help="also time that option")
    arguments = parser.parse_args()
    photos = list(islice(cycle(photos_in(arguments.folder)), arguments.photos))
    options, unit = ["--device=cpu", f"--precision={arguments.precision}"], one_pass()
    options += [f"--model={arguments.model}"] if arguments.model else []

    def report(name: str, seconds: float) -> None:
        print(f"{name:28}{seconds:7.3f} s {seconds / unit:7.3f} passes", flush=True)

    def command(*words: str) -> float:
        return typical(partial(subprocess.run, [*COMMAND, *words], capture_output=True, check=True), 2)

    report("a pass", unit)
    report("--help", command("--help"))
    report("one photo, start to output", command("caption", str(photos[0]), *options))
    report("an edit on the page", edit(photos[0], options))
    each, peaks = folder(photos, options)
    report(f"a photo in a folder of {len(photos)}", each)
    for name, seconds in stages(photos[:8], arguments.model, arguments.precision, arguments.verify).items():
        report(f"  {name}", seconds)
    for done, peak in peaks.items():
        print(f"peak memory after {done} photos: {peak:.2f} GB")


if __name__ == "__main__":
    main()
