import importlib.util
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from dataclasses import dataclass

import pytest
import tiny
import torch
from fake_server import FakeServer
from hypothesis import settings

from diverse_asg import Captioner
from diverse_asg.cli import main
from diverse_asg.data import prepare as preparation
from diverse_asg.data.readers import Source
from diverse_asg.runtime.device import Runtime
from diverse_asg.training import loop
from diverse_asg.training.lm.task import train_adapter
from diverse_asg.training.lstm.task import train_captioner
from diverse_asg.training.recipe import CaptionerRecipe, RelationsRecipe, load_decoder_recipe, load_recipe
from diverse_asg.training.relations import train_relations

settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

SMALL = ["model.width=32", "model.dropout=0.1", "train.batch=16", "train.epochs=2", "train.learning_rate=0.01"]


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")
    if item.get_closest_marker("int8") and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs an x86 CPU with AVX2")
    if item.get_closest_marker("parser") and not importlib.util.find_spec("en_core_web_sm"):
        pytest.skip("needs spaCy's en_core_web_sm")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DIVERSE_ASG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cpu():
    return Runtime.choose("cpu", "fp32")


@pytest.fixture(scope="session")
def backbones(tmp_path_factory):
    return tiny.write_backbones(tmp_path_factory.mktemp("backbones"))


@pytest.fixture(scope="session")
def coco(tmp_path_factory):
    return tiny.write_coco(tmp_path_factory.mktemp("coco"))


@pytest.fixture(scope="session")
def prepare(backbones, cpu):
    def run(folder, *sources, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(preparation, "CaptionParser", tiny.ToyParser)
            settings = preparation.PrepareOptions(*backbones, **options)
            return preparation.prepare([Source.parse(source) for source in sources], folder, settings, cpu)

    return run


@pytest.fixture(scope="session")
def store(prepare, coco, tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    (folder / "text.txt").write_text("\n".join(text for seed in range(500, 510) for text in tiny.draw(seed)[2]))
    return prepare(folder / "store", f"coco:{coco}", f"text:{folder / 'text.txt'}")


@pytest.fixture(scope="session")
def small():
    return lambda name, *changes: load_recipe(CaptionerRecipe, name, [*SMALL, *changes])


@pytest.fixture(scope="session")
def model(store, small, cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    train_captioner(store, small("captioner", "train.steps=200"), folder, cpu)
    train_relations(store, load_recipe(RelationsRecipe, "relations", [*SMALL, "train.steps=60"]), folder, cpu)
    return folder


@pytest.fixture(scope="session")
def captioner(model):
    return Captioner.load(model, device="cpu")


@pytest.fixture(scope="session")
def language_model(tmp_path_factory):
    return tiny.write_language_model(tmp_path_factory.mktemp("language-model"))


@pytest.fixture(scope="session")
def small_lm(language_model):
    """What makes the recipe `lm` fit the tiny base model."""
    sizes = ["model.first_layer=0", "model.grid=2", "train.batch=3", "train.learning_rate=0.01", "train.epochs=2"]
    return [f"base={json.dumps(language_model)}", *sizes]


@pytest.fixture(scope="session")
def lm_model(store, small_lm, model, cpu, tmp_path_factory):
    folder = tmp_path_factory.mktemp("lm")
    train_adapter(store, load_decoder_recipe("lm", [*small_lm, "train.steps=300"]), folder, cpu)
    for path in model.glob("relations.*"):
        shutil.copy(path, folder)
    return folder


@pytest.fixture(scope="session")
def lm_captioner(lm_model):
    return Captioner.load(lm_model, device="cpu")


@pytest.fixture
def photo(tmp_path):
    tiny.draw(900)[0].save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "photos"
    (folder / "sub").mkdir(parents=True)
    for seed, name in enumerate(("a.png", "b.png", "c.png", "sub/a.png")):
        tiny.draw(seed)[0].save(folder / name)
    return folder


@pytest.fixture
def server(monkeypatch):
    """A stand-in for the user's server. Retries do not pause unless it tells them to."""
    monkeypatch.delenv("DIVERSE_ASG_API_KEY", raising=False)
    monkeypatch.setattr("diverse_asg.decoders.server.client.RETRY.backoff_factor", 0)
    with FakeServer() as running:
        yield running


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def caption(cli, model):
    return lambda *arguments: cli("caption", "--model", model, "--device", "cpu", "-n", 3, *arguments)


@pytest.fixture(scope="session")
def torchrun():
    """Starts two gloo processes on the loopback address."""

    def start(*arguments):
        launcher = [
            "-m",
            "torch.distributed.run",
            "--nproc-per-node=2",
            "--rdzv-backend=c10d",
            "--local-addr=127.0.0.1",
        ]
        command = [*launcher, "--rdzv-endpoint=127.0.0.1:0", "-m", "diverse_asg", *map(str, arguments), "--device=cpu"]
        return subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)

    return start


@pytest.fixture
def interrupted_at(monkeypatch):
    """Training inside the context must be stopped by Ctrl-C at that step."""

    @contextmanager
    def interrupted(last):
        set_rates = loop.Trainer.set_rates

        def die(trainer, step):
            if step == last:
                raise KeyboardInterrupt
            set_rates(trainer, step)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(loop.Trainer, "set_rates", die)
            yield

    return interrupted
