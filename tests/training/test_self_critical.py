import numpy as np
import pytest

from diverse_asg.checkpoint import load_captioner
from diverse_asg.training.caption_task import CaptionTask
from diverse_asg.training.examples import build_examples
from diverse_asg.training.loop import Trainer
from diverse_asg.training.recipe import SelfCritical
from diverse_asg.training.self_critical import SelfCriticalTask


@pytest.fixture
def make_task(store, small, cpu, tmp_path):
    """The second stage, after some steps of the first."""

    def make(first_steps, **settings):
        recipe = small("captioner", f"train.steps={first_steps}")
        train, val = (build_examples(store.records(split), store.lexicon, False) for split in ("train", "val"))
        first = CaptionTask(recipe, train, val, store.regions, store.lexicon, store.word_vectors, tmp_path, cpu)
        Trainer(first, recipe.train, cpu).fit(tmp_path / "first", None)
        model = load_captioner(tmp_path, store.lexicon).requires_grad_(True)
        return SelfCriticalTask(first, model, SelfCritical(**settings), store.frequencies)

    return make


def test_the_reward_alone_improves_the_captions(make_task, cpu, tmp_path):
    task = make_task(40, steps=40, epochs=1, batch=16, learning_rate=0.003, likelihood_weight=0)
    before = -task.validate(task.model)
    assert -Trainer(task, task.settings, cpu).fit(tmp_path / "second", None) > 1.05 * before


def test_each_noun_that_no_reference_has_costs_the_invention_weight(make_task):
    lenient, strict = (make_task(1, invention_weight=weight) for weight in (0, 0.25))
    references = [["a", "red", "square"], ["a", "square"]]
    captions = [["a", "blue", "square"], ["a", "square", "beside", "a", "circle"]]
    rewards = [task.rewards(captions, references[0], references) for task in (lenient, strict)]
    assert np.subtract(*rewards) == pytest.approx([0, 0.25])


def test_a_recipe_can_drop_the_stage_that_it_inherits(small):
    assert small("captioner", "self_critical.steps=5").self_critical.steps == 5
    assert small("captioner", "self_critical.steps=5", "self_critical=false").self_critical is None
