from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

from diverse_asg.decoders.lm.adapter import Adapter, AdapterConfig
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.weights import find_base
from diverse_asg.models.compiled import CompiledModel
from diverse_asg.models.llama import LanguageModel
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.published import text_config
from diverse_asg.models.tokenizer import AROUND_PICTURE, OPENING
from diverse_asg.models.tree import TokenTree
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.lanes import MAX_EXACT_POOL
from diverse_asg.vision.backbone import LANGUAGE_MODEL
from diverse_asg.vision.names import Overview

PHOTO = load_photo(tiny.draw(1)[0])
CAPTIONS = [" a red square near a circle", " a red circle", " a large square"]


def ours(base, runtime, changes=None, grid=2, compiled=False, **options):
    """Every caption in one tree, in two runs."""
    prompter = Prompter(base)
    tokens = prompter.opening, prompter.spoken
    if compiled:
        tree = TokenTree(CompiledModel(base, *tokens, {"captions": changes or {}}, 1))
    else:
        tree = TokenTree(LanguageModel(base, runtime, *tokens, **options).adapted({"captions": changes or {}}))
    tower = PictureTower(base, runtime, grid)
    picture = tree.add_picture(tree.last, tower.picture_tokens(tower.patches(PHOTO)))
    shown = tree.add(picture, prompter.request(Overview("photo", 1, ("square",), {}), None))[-1]
    tree.run()
    places = [place for text in CAPTIONS for place in tree.add(shown, prompter.encode(text))]
    tree.run("captions")
    return tree.next_tokens(places).cpu()


@torch.inference_mode()
def theirs(base, side):
    """Each caption by itself."""
    model = transformers.Idefics3ForConditionalGeneration.from_pretrained(base.folder, dtype=torch.float32)
    prompter, levels = Prompter(base), np.asarray(PHOTO.image.resize((side, side), Image.Resampling.BICUBIC))
    pixels = torch.tensor(levels / 127.5 - 1).permute(2, 0, 1)[None, None].float()
    picture = "<image>" * (side // 16 // model.config.scale_factor) ** 2
    prefix = f"{OPENING}{picture}{AROUND_PICTURE}Photo: square. Caption it.<end_of_utterance>\nAssistant:"
    prefix, found = (
        Tokenizer.from_file(str(base.folder / "tokenizer.json")).encode(prefix, add_special_tokens=False).ids,
        [],
    )
    for text in CAPTIONS:
        logits = model(torch.tensor([[*prefix, *prompter.encode(text)]]), pixel_values=pixels).logits
        found.append(logits[0, len(prefix) :, prompter.spoken].log_softmax(-1))
    return torch.cat(found)


def divergence(found, wanted):
    return float((wanted.exp() * (wanted - found)).sum(-1).mean())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_forward_pass_is_that_of_transformers(language_model, device):
    base = find_base(language_model)
    assert torch.allclose(ours(base, Runtime.choose(device, "fp32")), theirs(base, 64), atol=0.01)


@pytest.mark.real
def test_the_real_models_forward_pass_is_that_of_transformers(cpu):
    base = find_base(LANGUAGE_MODEL)
    assert abs(divergence(ours(base, cpu, grid=8), theirs(base, 512))) < 1e-4


@pytest.mark.real
@pytest.mark.int8
@torch.inference_mode()
def test_the_real_model_rounds_the_same_in_the_pool_of_one_photo():
    base, found = find_base(LANGUAGE_MODEL), []
    prompter, changes = Prompter(base), random_adapter(base).changes()
    for threads in (1, MAX_EXACT_POOL):
        tower = PictureTower(base, replace(Runtime.choose("cpu", "int8"), threads=threads), 2)
        tree = TokenTree(CompiledModel(base, prompter.opening, prompter.spoken, {"captions": changes}, threads))
        place = tree.add_picture(tree.last, tower.picture_tokens(tower.patches(PHOTO)))
        for tokens in (range(300, 570), [600], [601, 602, 603]):  # past the 256 keys that a kernel sums in one go
            place = tree.add(place, tokens)[-1]
            tree.run("captions")
        found.append(tree.next_tokens([place]))
    assert torch.equal(*found)


def random_adapter(base):
    torch.manual_seed(0)
    adapter = Adapter(AdapterConfig(rank=2, first_layer=1), text_config(base))
    for up in adapter.up.values():
        torch.nn.init.normal_(up, std=0.5)
    return adapter


@pytest.mark.parametrize(
    ("precision", "compiled"), [("bf16", False), ("fp32", True), pytest.param("int8", False, marks=pytest.mark.int8)]
)
@torch.no_grad()
def test_an_adapter_does_the_same_in_a_cheaper_format(language_model, cpu, precision, compiled):
    base = find_base(language_model)
    changes = random_adapter(base).changes()
    exact, cheap = ours(base, cpu, changes), ours(base, Runtime.choose("cpu", precision), changes, compiled=compiled)
    assert divergence(cheap, exact) < 0.02 * divergence(ours(base, cpu), exact)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_whole_output_layer_has_each_token_in_its_place(language_model, cpu, compiled):
    base = find_base(language_model)
    prompter, published = Prompter(base), transformers.Idefics3ForConditionalGeneration.from_pretrained(base.folder)
    tokens, wanted = (prompter.opening, prompter.spoken), published.float()(torch.tensor([prompter.opening * 2])).logits
    tree = TokenTree(CompiledModel(base, *tokens, {}, 1) if compiled else LanguageModel(base, cpu, *tokens))
    places = tree.add(tree.last, prompter.opening)
    tree.run()
    found = tree.model.whole_head(tree.final[places]).log_softmax(-1)
    assert divergence(found, wanted.detach()[0, -len(places) :].log_softmax(-1)) < 0.02


def test_gradients_pass_through_the_frozen_layers(language_model, cpu):
    base = find_base(language_model)
    adapter = random_adapter(base)
    weight, nudge = adapter.up["1_qkv"], 0.003

    def loss():
        return ours(base, cpu, adapter.changes(), trained_from=1)[:, 0].mean()

    [gradient] = torch.autograd.grad(loss(), weight)
    with torch.no_grad():
        weight += nudge * gradient / gradient.norm()
        above = loss()
        weight -= 2 * nudge * gradient / gradient.norm()
        assert float(above - loss()) / (2 * nudge) == pytest.approx(float(gradient.norm()), rel=0.02)


@pytest.mark.int8
def test_gradients_in_int8_point_the_same_way(language_model, cpu):
    base = find_base(language_model)
    adapter = random_adapter(base)
    losses = (
        ours(base, runtime, adapter.changes(), trained_from=1)[:, 0].mean()
        for runtime in (cpu, Runtime.choose("cpu", "int8"))
    )
    exact, cheap = (torch.autograd.grad(loss, adapter.up["1_qkv"])[0] for loss in losses)
    assert (cheap - exact).norm() < 0.15 * exact.norm()


def test_a_box_that_is_one_block_of_patches_looks_like_that_token_of_the_picture(language_model, cpu):
    tower = PictureTower(find_base(language_model), cpu, 2)
    patches = tower.patches(PHOTO)
    boxes = torch.stack([tower.box_token(patches, box) for box in ((0.5, 0, 1, 0.5), (0, 0.5, 0.5, 1), (1, 1, 1, 1))])
    assert torch.allclose(boxes[:2], torch.nn.functional.normalize(tower.picture_tokens(patches)[1:3]), atol=1e-5)
    assert float(boxes[2].norm()) == pytest.approx(1)


def test_a_close_look_repeats_the_patches_that_it_covers(language_model, cpu):
    tower = PictureTower(find_base(language_model), cpu, 2)
    patches = tower.patches(PHOTO)
    enlarged = patches[:2, 2:].repeat_interleave(2, 0).repeat_interleave(2, 1)
    assert torch.equal(tower.look_tokens(patches, (0.5, 0, 1, 0.5)), tower.picture_tokens(enlarged))
    assert torch.equal(tower.look_tokens(patches, (0, 0, 1, 1)), tower.picture_tokens(patches))
