import math
import shutil
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pytest
import tiny
import torch
from safetensors.torch import load_file

from diverse_asg.decoders.lexicon import END, PAD
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.world import World
from diverse_asg.training import loop
from diverse_asg.training.augment import cut, turn
from diverse_asg.training.lstm.batches import Batches, sample_vocabulary
from diverse_asg.training.lstm.examples import build_examples
from diverse_asg.training.lstm.task import CaptionTask, train_captioner
from diverse_asg.training.recipe import CaptionerRecipe, Mix, RelationsRecipe, load_recipe
from diverse_asg.training.run_folder import Run

CONFIGS = Path(__file__).parents[2] / "configs"
RECIPES = sorted(path.relative_to(CONFIGS).with_suffix("").as_posix() for path in CONFIGS.rglob("*.toml"))
LSTM_RECIPES = [name for name in RECIPES if name != "lm" and not name.startswith(("relations", "teach"))]


@pytest.fixture(scope="module")
def word_entropy(store):
    """The lowest validation loss that a model can have if it knows only how common each word is."""
    captions = [caption.words for record in store.records("val") for caption in record.captions]
    counts = Counter(word for words in captions for word in (*words, END))
    return -sum(count * math.log(count / counts.total()) for count in counts.values()) / counts.total()


@pytest.mark.parametrize("name", LSTM_RECIPES)
def test_every_recipe_learns_more_than_how_common_words_are(name, store, small, cpu, tmp_path, word_entropy):
    loss = train_captioner(store, small(name, "train.steps=12", "train.epochs=1"), tmp_path, cpu)
    assert loss < word_entropy


@pytest.mark.parametrize(
    ("name", "gamma", "smoothing", "pull"),
    [("papers/asg2caption", 0, 0, 0), ("papers/ianr", 0.5, 0, 0), ("captioner", 0, 0.05, 0.3)],
)
def test_the_loss_is_eq_17_or_ianr_eq_23_or_ours(name, gamma, smoothing, pull, store, small, cpu, tmp_path):
    recipe = small(name, "data.without_photos='none'", "data.graph_dropout=0", "loss.sampled_words=0")
    examples = build_examples(store.records("val"), store.lexicon, False)
    task = CaptionTask(recipe, examples, examples, store.regions, store.lexicon, store.word_vectors, tmp_path, cpu)
    model = task.model.eval().requires_grad_(False)
    if gamma:
        model.head.second.load_state_dict(model.head.words.state_dict())  # alike enough to pass the threshold
    [batch] = task.batches(range(1), 6, np.random.default_rng(0), World())
    words, alignment, total = *batch[:2], 0
    scored = model(GraphBatch(*batch[4:]), words)
    for at, t in (words != PAD).nonzero().tolist():
        total -= (1 - smoothing) * scored.log_probabilities[at, t] + smoothing * scored.mean_log_probabilities[at, t]
        if gamma:
            total += gamma * scored.similarity_loss[at, t]
        if alignment[at, t]:
            total -= pull * math.log(scored.attention[at, t, alignment[at, t]] + 1e-4)
    assert float(task.loss(model, *batch)) == pytest.approx(float(total) / (6 * 12), rel=1e-5)  # twelve words a caption


@pytest.mark.parametrize("name", ["captioner", "ablations/ianr", "ablations/sparse-update"])
def test_bf16_learns_as_fp32_does(name, store, small, cpu, tmp_path):
    recipe = small(name, "train.steps=12", "train.epochs=1")
    loss = train_captioner(store, recipe, tmp_path / "bf16", Runtime.choose("cpu", "bf16"))
    assert loss == pytest.approx(train_captioner(store, recipe, tmp_path / "fp32", cpu), abs=0.1)


def test_ablations_share_one_budget():
    recipes = [load_recipe(CaptionerRecipe, name) for name in RECIPES if name.startswith("ablations/")]
    assert len({(recipe.train, recipe.data, recipe.model.width) for recipe in recipes}) == 1
    assert len({recipe.model for recipe in recipes}) == len(recipes)


def test_an_interrupted_run_ends_with_the_same_weights(store, small, cpu, tmp_path, interrupted_at):
    recipe = small("captioner", "train.steps=12", "train.epochs=3")
    train_captioner(store, recipe, tmp_path / "whole", cpu)
    with interrupted_at(6):
        train_captioner(store, recipe, tmp_path / "killed", cpu)
    train_captioner(store, recipe, tmp_path / "killed", cpu)
    whole, resumed = (load_file(tmp_path / name / "captioner.safetensors") for name in ("whole", "killed"))
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)


@pytest.mark.parametrize(("changes", "same"), [([], True), (["loss.alignment=0"], False), (["train.seed=1"], False)])
def test_a_run_saved_before_a_key_existed_resumes_while_that_has_its_default(changes, same):
    saved = load_recipe(CaptionerRecipe, "captioner").model_dump()
    del saved["loss"]["alignment"]
    run = Run(Path(), "store", load_recipe(CaptionerRecipe, "captioner", changes))
    assert run.continues({"store": "store", "recipe": saved}) == same


def test_frozen_weights_are_neither_copied_nor_saved(cpu, tmp_path):
    class Task:
        model = torch.nn.Sequential(torch.nn.Linear(2, 2).requires_grad_(False), torch.nn.Linear(2, 1))

        def batches(self, steps, size, random, world):
            return [(torch.ones(size, 2),)] * len(steps)

        def loss(self, model, x):
            return model(x).square().mean()

        def validate(self, model):
            return float(self.loss(model, torch.ones(1, 2)))

        def save(self, model):
            assert model[0].weight is self.model[0].weight

    recipe = load_recipe(RelationsRecipe, "relations", ["train.steps=2"])
    run = Run(tmp_path / "state", "store", recipe)
    first, resumed = (loop.Trainer(Task(), recipe.train, cpu).fit(run) for _ in range(2))
    assert first == resumed
    assert {key for key in load_file(run.state) if key.startswith("model/")} == {"model/1.weight", "model/1.bias"}


def test_training_never_replaces_another_model(store, small, cpu, model, tmp_path):
    with pytest.raises(InputError, match="another recipe"):
        train_captioner(store, small("captioner", "train.steps=3"), model, cpu)
    shutil.copytree(model, tmp_path / "copy", ignore=shutil.ignore_patterns("*.resume.*", "*.started"))
    with pytest.raises(InputError, match="already holds"):
        train_captioner(store, small("captioner"), tmp_path / "copy", cpu)


@pytest.mark.cuda
def test_cuda_learns_as_the_cpu_does(store, small, cpu, tmp_path):
    recipe = small("captioner", "train.steps=150")
    on_gpu = train_captioner(store, recipe, tmp_path / "gpu", Runtime.choose("cuda"))
    assert on_gpu == pytest.approx(train_captioner(store, recipe, tmp_path / "cpu", cpu), abs=0.1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[model]\nwdith = 3", "model.wdith: unknown key"),
        ("[train]\nsteps = 0", "train.steps"),
        ("[model]\ngraph = false", "needs role = false"),
        ("[model", "not valid TOML"),
        ('extends = "recipe.toml"', "extends itself"),
        ('extends = "nothing"', "no such file"),
    ],
)
def test_bad_recipes_name_the_cause(tmp_path, text, cause):
    (tmp_path / "recipe.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(CaptionerRecipe, str(tmp_path / "recipe.toml"))


def test_a_recipe_saved_on_windows(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbfextends = "relations-geometry"\r\n[train]\r\nsteps = 7\r\n')
    recipe = load_recipe(RelationsRecipe, str(tmp_path / "mine.toml"))
    assert (recipe.train.steps, recipe.model.appearance) == (7, False)


@pytest.mark.parametrize("size", [2, 40, 500])
def test_a_shortlist_holds_the_batch_and_estimates_the_whole_vocabulary(size):
    random, words, counts = np.random.default_rng(0), torch.tensor([[7, 150, 199, 0, 3, 9]]), 2000 // np.arange(1, 201)
    totals = []
    for _ in range(2000):
        drawn = sample_vocabulary(words, counts, size, random)
        weights = dict(zip(drawn.words.tolist(), drawn.weights.tolist(), strict=True))
        assert list(weights) == sorted(weights)
        assert [weights[word] for word in words[0].tolist()] == [1] * 6
        totals.append(counts[list(weights)] @ list(weights.values()))
    assert np.mean(totals) == pytest.approx(counts.sum(), rel=0.03)


def test_cut_and_turned_captions_keep_their_graphs():
    [caption] = tiny.ToyParser().parse(["a red square beside a small blue circle"])
    turned, part = turn(caption, Random(0)), cut(caption, Random(0))
    assert " ".join(turned.words) == "a small blue circle beside a red square"
    assert [[turned.words[at] for at in (*entry.attributes, *entry.noun)] for entry in turned.objects] == [
        ["small", "blue", "circle"],
        ["red", "square"],
    ]
    assert turned.links == [(0, 1)]
    assert (" ".join(part.words), part.objects[0].noun, part.links) == ("a small blue circle", [3], [])


def test_captions_without_a_photo_borrow_regions_of_the_same_noun(store):
    examples, random = build_examples(store.records("train"), store.lexicon, False), np.random.default_rng(0)
    batches = Batches(examples, store.regions, Mix(), True, len(store.lexicon.nouns))
    unseen = np.nonzero(examples["proposals"] == 0)[0]
    graphs = GraphBatch(*batches.make(unseen, random, training=False)[4:])
    objects, pictured = graphs.role == NodeRole.OBJECT, examples[examples["proposals"] > 0]
    nouns = examples["nouns"][unseen, : objects.shape[1]][objects.numpy()]
    detected = store.regions[pictured["rows"][:, 1] + pictured["first_row"][:, None]]
    for noun, box, scores in zip(nouns, graphs.box[objects], graphs.label_scores[objects], strict=True):
        lenders = detected[pictured["nouns"] == noun]
        assert (box.tolist(), scores.tolist()) in zip(
            lenders["box"].tolist(), lenders["label_scores"].tolist(), strict=True
        )
        assert scores[0] > 0
    without = Batches(examples, store.regions, Mix(without_photos="none"), True, len(store.lexicon.nouns))
    assert set(np.concatenate(batches.epoch(40, 16, random))) >= set(unseen)
    assert not set(np.concatenate(without.epoch(40, 16, random))) & set(unseen)
