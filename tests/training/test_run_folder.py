import csv
import importlib.util

import pytest
import torch

from diverse_asg.training import loop, run_folder
from diverse_asg.training.recipe import RelationsRecipe, load_recipe
from diverse_asg.training.run_folder import Run


class CountingTask:
    """The loss of a step is its number."""

    def __init__(self):
        self.model = torch.nn.Linear(1, 1)

    def batches(self, steps, size, random, world):
        return [(torch.tensor(step + 1.0),) for step in steps]

    def loss(self, model, number):
        return number + 0 * model(number[None]).sum()

    def validate(self, model):
        return 0.5

    def save(self, model):
        pass


@pytest.fixture
def train(cpu, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "LOG_ROWS", 5)
    recipe = load_recipe(RelationsRecipe, "relations", ["train.steps=10", "train.epochs=2"])
    run = Run(tmp_path / "relations.resume.safetensors", "store", recipe)
    return lambda: loop.Trainer(CountingTask(), recipe.train, cpu).fit(run, {"val_ap": lambda model: 0.25})


def test_a_resumed_run_logs_each_step_once(train, interrupted_at, tmp_path, monkeypatch):
    def logged():
        rows = csv.DictReader((tmp_path / "relations-log.csv").read_text().splitlines())
        return [(int(row["step"]), float(row["train_loss"]), row["val_loss"], row["val_ap"]) for row in rows]

    monkeypatch.setattr(run_folder, "find_spec", lambda name: None)
    expected = [(2, 1.5, "", ""), (4, 3.5, "", ""), (5, 5, "0.5", "0.25")]
    expected += [(6, 6, "", ""), (8, 7.5, "", ""), (10, 9.5, "0.5", "0.25")]
    with interrupted_at(9):
        train()
    assert logged() == expected[:5]
    for _ in range(2):
        train()
        assert logged() == expected
    assert not (tmp_path / "tensorboard").exists()


@pytest.mark.skipif(not importlib.util.find_spec("tensorboard"), reason="needs TensorBoard")
def test_tensorboard_reads_the_same(train, interrupted_at, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with interrupted_at(9):
        train()
    train()
    events = EventAccumulator(str(tmp_path / "tensorboard/relations")).Reload()
    assert [event.step for event in events.Scalars("train_loss")] == [2, 4, 5, 6, 8, 10]
    assert [(event.step, event.value) for event in events.Scalars("val_ap")] == [(5, 0.25), (10, 0.25)]
