"""`caption` with a stand-in for the model, so that many runs over the real writers stay quick."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from diverse_asg.decoders.checkpoint import choose_model
from diverse_asg.graph import Graph
from diverse_asg.options import FAST
from diverse_asg.output import settings
from diverse_asg.photo import load_photo
from diverse_asg.result import Caption, Diversity, Result, Word

GRAPH = Graph.from_dict({"objects": [{"id": "r1", "box": [0, 0, 8, 8]}]})


class Machine:
    """Captions a photo by its colour, and keeps the names of those it saw."""

    def __init__(self):
        self.seen, self.precision, self.offline, self.error = [], "int8", False, None
        self.confidences, self.notes = (None, None), ()
        self.fast = choose_model(FAST).digest

    def choose(self, model):
        return SimpleNamespace(digest=self.fast if model and Path(model) == Path(FAST) else "adapter")

    def load(self, model, precision, **_):
        runtime = SimpleNamespace(precision=self.precision if precision == "auto" else precision)
        choice = self.choose(FAST if self.offline else model)
        vision = SimpleNamespace(runtime=runtime, load=lambda: None)
        parts = {"classifier": None, "caption_many": self.caption_many, "check": self.check}
        parts["scheduler"] = SimpleNamespace(map=self.share_out)
        return SimpleNamespace(choice=choice, vision=vision, **parts)

    def share_out(self, work, items):
        self.shared_out = list(items)
        return map(work, items)

    def check(self, photo, texts):
        """Believes a caption that names the photo's colour."""
        self.seen.append(photo.name)
        return [0.9 if str(photo.image.getpixel((0, 0))[0]) in text.split() else len(text) / 100 for text in texts]

    def caption_many(self, images, **options):
        self.options = options
        for photo in map(load_photo, images):
            if self.error:
                raise self.error
            self.seen.append(photo.name)
            texts = (
                f"{options['prefix']} {word} {photo.image.getpixel((0, 0))[0]}".strip() for word in ("red", "shade")
            )
            captions = tuple(
                Caption(text, 0.5, GRAPH, (Word(text, "object", ("r1",)),), confidence)
                for text, confidence in zip(texts, self.confidences, strict=True)
            )
            diversity = Diversity(1.0, 1.0, None, None)
            yield Result(photo.name, photo.width, photo.height, captions, diversity, self.notes)


@pytest.fixture
def paint():
    def paint(path, red, size=(16, 12)):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", size, (red, 0, 0)).save(path)

    return paint


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.setattr("diverse_asg.cli.models.load_captioner", machine.load)
    monkeypatch.setattr(settings, "choose_model", machine.choose)
    return machine


@pytest.fixture
def release(run):
    """Copies in what that release wrote with `caption photos -n 2`. A full disk stopped the `killed` in c.png."""
    return lambda name: shutil.copytree(Path(__file__).parent / "releases" / name, ".", dirs_exist_ok=True)


@pytest.fixture
def run(cli, machine, paint, tmp_path, monkeypatch):
    """In the folder `work`, which holds photos/a.png, b.png, c.png and sub/a.png."""
    for number, name in enumerate(("a.png", "b.png", "c.png", "sub/a.png")):
        paint(tmp_path / "work" / "photos" / name, 40 * number)
    monkeypatch.chdir(tmp_path / "work")

    def run(photos, form, output, *options):
        machine.seen.clear()
        return cli("caption", photos, "-n", 2, "--format", form, *(("-o", output) if output else ()), *options)

    return run
