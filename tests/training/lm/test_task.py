import json
import math
import shutil
from random import Random

import pytest
import tiny
import torch
from safetensors.torch import load_file

from diverse_asg import Captioner
from diverse_asg.data.records import ParsedCaption, ParsedObject, ParsedRelation, Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lm.adapter import find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.errors import InputError
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.tensor_files import save_checked
from diverse_asg.training.lm.examples import ExampleBuilder, quoted_text, with_placeholder
from diverse_asg.training.lm.task import Pictures, train_adapter
from diverse_asg.training.recipe import AdapterMix, load_decoder_recipe
from diverse_asg.vision.boxes import WHOLE

UNSPOILT = AdapterMix(graph_dropout=0, cut=0, turned=0, unnamed=0)


@pytest.fixture
def recipe(small_lm):
    return load_decoder_recipe("lm", [*small_lm, "train.steps=8"])


def test_an_interrupted_run_ends_with_the_same_weights(store, recipe, cpu, tmp_path, interrupted_at):
    train_adapter(store, recipe, tmp_path / "whole", cpu)
    with interrupted_at(6):
        train_adapter(store, recipe, tmp_path / "killed", cpu)
    train_adapter(store, recipe, tmp_path / "killed", cpu)
    whole, resumed = (load_file(tmp_path / name / "adapter.safetensors") for name in ("whole", "killed"))
    assert all(torch.equal(whole[key], resumed[key]) for key in whole)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_bf16_learns_as_fp32_does(store, recipe, cpu, tmp_path, device):
    loss = train_adapter(store, recipe, tmp_path / "bf16", Runtime.choose(device, "bf16"))
    assert loss == pytest.approx(train_adapter(store, recipe, tmp_path / "fp32", cpu), abs=0.15)


def test_two_processes_learn_as_one_does(store, small_lm, cpu, torchrun, tmp_path):
    changes = [*small_lm, "train.steps=6", "train.batch=4"]
    sets = [word for change in changes for word in ("--set", change)]
    process = torchrun(
        "train", "captioner", store.folder, "--config=lm", "--precision=fp32", "--output", tmp_path / "two", *sets
    )
    errors = process.communicate(timeout=240)[1]
    assert process.returncode == 0, errors
    train_adapter(store, load_decoder_recipe("lm", changes), tmp_path / "one", cpu)
    one, two = (load_file(tmp_path / name / "adapter.safetensors") for name in ("one", "two"))
    assert all(torch.allclose(one[key], two[key], atol=0.005) for key in one)


def test_a_store_needs_its_photos_only_until_they_are_read(store, lm_model, recipe, cpu, tmp_path):
    copy = shutil.copytree(store.folder, tmp_path / "store")
    for path in copy.glob("*.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text("".join(json.dumps(r | {"image": r["image"] and "gone.png"}) + "\n" for r in records))
    moved = train_adapter(Store(copy), recipe, tmp_path / "moved", cpu)
    assert moved == train_adapter(store, recipe, tmp_path / "here", cpu)
    shutil.rmtree(next(copy.glob("pictures-*")))
    with pytest.raises(InputError, match=r"gone\.png: is gone"):
        train_adapter(Store(copy), recipe, tmp_path / "again", cpu)


def test_a_sharded_base_of_another_kind_trains_and_captions_with_a_note_on_its_judge(
    store, small_lm, model, tmp_path, caplog
):
    base = tiny.write_language_model(tmp_path / "base", "SmolVLM", max_shard_size="20KB")
    recipe = load_decoder_recipe("lm", [*small_lm, f"base={json.dumps(base)}", "train.steps=40"])
    folder = tmp_path / "own"
    assert train_adapter(store, recipe, folder, Runtime.choose("cpu")) < 2
    for path in model.glob("relations.*"):
        shutil.copy(path, folder)
    assert Captioner.load(folder, device="cpu").caption(tiny.draw(900)[0], n=1).captions
    assert f"scripts/fit_judge.py DATA WORK --model {folder}" in caplog.text


def test_an_adapter_never_hides_another_decoder(store, recipe, model, cpu):
    with pytest.raises(InputError, match="another kind of decoder"):
        train_adapter(store, recipe, model, cpu)


def examples(prompter, caption, boxes, settings=UNSPOILT):
    built = ExampleBuilder(prompter, settings).build(Record("a", "own", None, [caption]), boxes, True, True, Random(0))
    return [
        (one.look, prompter.tokenizer.decode([t for t in (*one.prompt, *one.tokens) if isinstance(t, int)]))
        for one in built
    ]


def test_an_example_is_the_graph_without_its_frame_and_then_the_caption(language_model):
    prompter = Prompter(find_base(language_model))
    objects = [("photo", (0, 2), [], 0), ("square", (3, 6), [4], 1), ("circle", (7, 9), [], 2)]
    objects = [ParsedObject(name, False, span, [span[1] - 1], more, (row, row)) for name, span, more, row in objects]
    relations = [ParsedRelation(0, 1, "of", [2]), ParsedRelation(0, 2, "near", [6])]
    caption = ParsedCaption("", "a photo of a red square near a circle".split(), objects, relations)
    large, small = [WHOLE, (0, 0, 0.9, 1), (0.1, 0, 1, 1)], [WHOLE, (0.1, 0.1, 0.2, 0.2), (0.2, 0.2, 0.3, 0.3)]
    assert examples(prompter, caption, large) == [(None, " square+ > circle = a photo of a red square near a circle")]
    [(look, _)] = examples(prompter, caption, small)
    assert look[0] <= 0.1 and 0.3 <= look[2] <= 0.6
    [guess], builder = tiny.ToyParser().parse(["a black man near the circle"]), ExampleBuilder(prompter, UNSPOILT)
    assert (builder.can_use(caption), builder.can_use(guess)) == (True, False)


def test_a_persons_attribute_is_their_clothes_and_not_their_age(language_model):
    objects = [("man", (0, 3), [1]), ("shirt", (4, 7), [5]), ("bike", (8, 10), [])]
    objects = [ParsedObject(name, False, span, [span[1] - 1], more, (1, 1)) for name, span, more in objects]
    relations = [ParsedRelation(0, 1, "in", [3]), ParsedRelation(0, 2, "on", [7])]
    caption = ParsedCaption("", "an old man in a red shirt on a bike".split(), objects, relations)
    settings = UNSPOILT.model_copy(update={"clothes_as_attributes": 1})
    [(_, text)] = examples(Prompter(find_base(language_model)), caption, [WHOLE, (0, 0, 0.9, 1)], settings)
    assert text == " man+ > bike = a man in a red shirt on a bike"


def test_a_store_whose_photos_are_gone_trains_on_the_tokens_that_an_earlier_release_kept(
    store, lm_model, recipe, cpu, tmp_path
):
    copy, pictures = (
        Store(shutil.copytree(store.folder, tmp_path / "store")),
        Pictures(store, find_base(recipe.base), cpu, 2, None),
    )
    for record in (record for split in ("train", "val") for record in store.records(split) if record.image):
        picture, boxes = pictures(record), map(tuple, store.regions_of(record)["box"].tolist())
        kept = {"tokens": picture.tokens.half(), "boxes": torch.stack(list(map(picture.box_token, boxes))).half()}
        save_checked(kept, copy.folder / pictures.folder.name / f"{record.first_row}.safetensors")
    for path in copy.folder.glob("*.jsonl"):
        records = [json.loads(line) for line in path.read_text().splitlines()]
        path.write_text("".join(json.dumps(r | {"image": r["image"] and "gone.png"}) + "\n" for r in records))
    whole_only = recipe.model_copy(update={"model": recipe.model.model_copy(update={"close_looks": False})})
    wanted = train_adapter(store, whole_only, tmp_path / "here", cpu)
    assert train_adapter(copy, whole_only, tmp_path / "moved", cpu) == pytest.approx(wanted, abs=0.01)
    assert math.isfinite(train_adapter(copy, recipe, tmp_path / "looks", cpu))


def test_a_quotation_becomes_one_word_and_loses_its_nodes():
    [parsed] = tiny.ToyParser().parse(['a square says "A Red Circle" near a blue circle'])
    caption = with_placeholder(parsed)
    assert " ".join(caption.words) == 'a square says " near a blue circle'
    assert [(entry.span, entry.noun, entry.attributes) for entry in caption.objects] == [
        ((0, 2), [1], []),
        ((5, 8), [7], [6]),
    ]
    assert (caption.relations, quoted_text(Record("a", "own", None, [caption]))) == ([], "A Red Circle")
