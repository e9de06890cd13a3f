"""Has an earlier release write its stored formats with tiny models, and record what it makes of them.

    cd tests/releases && PYTHONPATH=CHECKOUT:CHECKOUT/tests python write.py 0.3

CHECKOUT holds that release, with `configs` linked into its `diverse_asg`. All releases share `encoder`, `detector`,
`language-model` and `coco`, which 0.3's `tiny.py` wrote at half its usual width. Paths stay relative to this folder.
"""

import json
import shutil
import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path
from unittest.mock import patch

import tiny

import diverse_asg
from diverse_asg.cli import main
from diverse_asg.data import prepare, readers
from diverse_asg.graph import Graph
from diverse_asg.training import loop

RELEASE = Path(sys.argv[1])
STORE, LSTM, ADAPTER = RELEASE / "store", RELEASE / "lstm", RELEASE / "adapter"
PHOTO = "coco/images/11.png"


def run(*arguments, **settings):
    changes = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    try:
        main([*map(str, arguments), *changes, "--precision=fp32"])
    except SystemExit as stop:
        assert not stop.code


def write_store(source, folder):
    with (
        patch.object(prepare, "CaptionParser", tiny.ToyParser),
        patch.object(readers.Source, "parse", lambda text: readers.Source(text.split(":")[0], Path(source))),
    ):
        kind = "coco" if source == "coco" else "folder"
        run("prepare", f"{kind}:{source}", "-o", folder, "--encoder=encoder", "--detector=detector")


def record(name, *arguments):
    with (RELEASE / name).open("w") as file, redirect_stdout(file):
        run(*arguments)


def write_taught_words():
    from diverse_asg.vision.names import Names, Overview

    (photos := Path("own/train")).mkdir(parents=True)
    shutil.copy(PHOTO, photos)
    (photos / "11.txt").write_text("a zorblat near a floof\na square near a circle")
    with patch.object(tiny, "SHAPES", [*tiny.SHAPES, "zorblat", "floof"]):
        write_store("own", "own-store")
    with patch.object(Names, "overview", lambda *_: Overview("photo", 1.0, ("dog", "lawn"), {})):
        run("train", "captioner", "own-store", "--from", LSTM, "-o", "own-model", train__steps=1)
    shutil.copy("own-model/taught-words.json", LSTM)
    for folder in Path().glob("own*"):
        shutil.rmtree(folder)


def write_unfinished_run():
    set_rates = loop.Trainer.set_rates

    def stop_halfway(trainer, step):
        return sys.exit(0) if step == 2 else set_rates(trainer, step)

    with patch.object(loop.Trainer, "set_rates", stop_halfway):
        run("train", "relations", STORE, "-o", RELEASE / "unfinished", model__width=4, train__steps=4, train__epochs=2)


write_store("coco", STORE)
quick = {"train__epochs": 1, "train__learning_rate": 0.02}
run("train", "captioner", STORE, "-o", LSTM, "--config=captioner", model__width=16, model__dropout=0, train__batch=16,
    train__steps=150, **quick)  # fmt: skip
run("train", "relations", STORE, "-o", LSTM, model__width=8, train__batch=16, train__steps=20, **quick)
write_unfinished_run()
run("graph", PHOTO, "--model", LSTM, "-o", RELEASE / "graph.json")
(RELEASE / "drawn.json").write_text(Graph.from_dict(json.loads(Path("drawn.json").read_text())).to_json())
record("control.json", "evaluate", "control", STORE, "--model", LSTM, "--quick", "--format=json")
if RELEASE.name != "0.1":
    sizes = {"model__rank": 4, "model__first_layer": 0, "model__grid": 2, "train__batch": 3, "train__steps": 150}
    run("train", "captioner", STORE, "-o", ADAPTER, "--config=lm", base='"language-model"', **sizes, **quick)
    for file in LSTM.glob("relations.*"):
        shutil.copy(file, ADAPTER)
    record("result.json", "caption", PHOTO, "--model", ADAPTER, "--graph=drawn.json", "--format=json")
if RELEASE.name not in ("0.1", "0.2"):
    write_taught_words()
with suppress(FileNotFoundError):
    shutil.copy(Path(diverse_asg.__file__).parent / "weights" / "judge.json", ADAPTER)
for folder in (LSTM, ADAPTER):  # what only an unfinished run needs
    shutil.rmtree(folder / "tensorboard", ignore_errors=True)
    for file in (*folder.glob("*.resume.*"), *folder.glob("*.started"), *folder.glob("*-log.csv")):
        file.unlink()
shutil.rmtree(RELEASE / "unfinished" / "tensorboard", ignore_errors=True)
