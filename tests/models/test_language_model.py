import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import tiny
import torch
import transformers
from PIL import Image
from tokenizers import Tokenizer

from diverse_asg.decoders.lm.adapter import Adapter, AdapterConfig, find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.errors import InputError
from diverse_asg.models.hub import LANGUAGE_MODEL
from diverse_asg.models.language_model import NORMS, PROJECTIONS, text_config
from diverse_asg.models.llama_onnx import OnnxLlama
from diverse_asg.models.llama_transformers import TransformersLlama
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.tokenizer import AROUND_PICTURE, OPENING
from diverse_asg.models.tree import TokenTree, run_together
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.scheduler import MAX_EXACT_THREADS
from diverse_asg.vision.names import Overview

PHOTO = load_photo(tiny.draw(1)[0])
CAPTIONS = [" a red square near a circle", " a red circle", " a large square"]


def load(base, runtime, adapters, compiled=False):
    prompter = Prompter(base)
    if compiled:
        return OnnxLlama(base, runtime, prompter.opening, prompter.caption_vocab, adapters)
    return TransformersLlama(base, runtime, prompter.opening, prompter.caption_vocab).adapted(adapters)


def ours(base, runtime, changes=None, grid=2, compiled=False):
    """Every caption in one tree, in two runs."""
    prompter, tree = Prompter(base), TokenTree(load(base, runtime, {"captions": changes or {}}, compiled))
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
    model = transformers.AutoModelForImageTextToText.from_pretrained(base.folder, dtype=torch.float32)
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
        found.append(logits[0, len(prefix) :, prompter.caption_vocab].log_softmax(-1))
    return torch.cat(found)


def divergence(found, wanted):
    return float((wanted.exp() * (wanted - found)).sum(-1).mean())


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_the_forward_pass_is_that_of_transformers(language_model, device):
    base = find_base(language_model)
    assert torch.allclose(ours(base, Runtime.choose(device, "fp32")), theirs(base, 64), atol=0.01)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.int8)])
def test_a_sharded_smolvlm2_gives_what_transformers_does(tmp_path, cpu, tied, compiled):
    base = find_base(tiny.write_language_model(tmp_path, "SmolVLM", tied, max_shard_size="20KB"))
    assert len(set(base.files.values())) > 2 and ("lm_head.weight" in base.files) != tied
    assert abs(divergence(ours(base, cpu, compiled=compiled), theirs(base, 64))) < (0.02 if compiled else 1e-4)


@pytest.mark.parametrize("stated", [{}, {"hidden_size": 2048, "rope_theta": 130_000}, {"num_key_value_heads": 8}])
def test_what_a_config_leaves_out_is_what_transformers_assumes(language_model, tmp_path, stated):
    folder = shutil.copytree(language_model, tmp_path / "base")
    (folder / "config.json").write_text(json.dumps({"model_type": "smolvlm", "text_config": stated}))
    config = transformers.AutoConfig.from_pretrained(folder).text_config
    assert text_config(find_base(str(folder))).items() <= (config.to_dict() | config.rope_parameters).items()


@pytest.mark.parametrize("stated", [{"model_type": "qwen2"}, {"rope_scaling": {"rope_type": "llama3"}}])
def test_a_language_model_that_we_would_run_wrongly_is_refused(language_model, tmp_path, stated):
    folder = shutil.copytree(language_model, tmp_path / "base")
    (folder / "config.json").write_text(json.dumps({"model_type": "idefics3", "text_config": stated}))
    with pytest.raises(InputError, match="not a plain Llama"):
        text_config(find_base(str(folder)))


@pytest.mark.real
@pytest.mark.parametrize("name", [LANGUAGE_MODEL, "HuggingFaceTB/SmolVLM2-256M-Video-Instruct"])
def test_the_real_models_forward_pass_is_that_of_transformers(cpu, name):
    base = find_base(name)
    assert abs(divergence(ours(base, cpu, grid=8), theirs(base, 512))) < 1e-4


@pytest.mark.real
@pytest.mark.int8
@torch.inference_mode()
def test_the_real_model_rounds_the_same_in_the_pool_of_one_photo():
    base, found = find_base(LANGUAGE_MODEL), []
    changes = random_adapter(base).changes()
    for threads in (1, MAX_EXACT_THREADS):
        runtime = replace(Runtime.choose("cpu", "int8"), threads=threads)
        tower, tree = PictureTower(base, runtime, 2), TokenTree(load(base, runtime, {"captions": changes}, True))
        place = tree.add_picture(tree.last, tower.picture_tokens(tower.patches(PHOTO)))
        for tokens in (range(300, 570), [600], [601, 602, 603]):  # past the 256 keys that a kernel sums in one go
            place = tree.add(place, tokens)[-1]
            tree.run("captions")
        found.append(tree.next_tokens([place]))
    assert torch.equal(*found)


def random_adapter(base, seed=0):
    torch.manual_seed(seed)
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
    wanted = published.float()(torch.tensor([prompter.opening * 2])).logits
    tree = TokenTree(load(base, cpu, {}, compiled))
    places = tree.add(tree.last, prompter.opening)
    tree.run()
    found = tree.model.whole_head(tree.final[places]).log_softmax(-1)
    assert divergence(found, wanted.detach()[0, -len(places) :].log_softmax(-1)) < 0.02


@torch.no_grad()
def test_a_stored_adapter_acts_as_if_it_were_merged_into_the_published_weights(language_model, cpu):
    base = find_base(language_model)
    changes, prefix, tokens = random_adapter(base).changes(), Prompter(base).opening, list(range(20, 30))
    published = transformers.AutoModelForImageTextToText.from_pretrained(base.folder, dtype=torch.float32)
    for depth, lora in changes.items():
        layer = published.model.text_model.layers[depth]
        for name, (down, up) in lora.items():
            weights = [layer.get_parameter(f"{path}.weight") for path in PROJECTIONS[name]]
            gain = layer.get_parameter(f"{NORMS[name]}.weight") if name in NORMS else 1
            for weight, change in zip(weights, (down @ up).T.split(list(map(len, weights))), strict=True):
                weight += change / gain
    tree = TokenTree(model := load(base, cpu, {"captions": changes}))
    cache = transformers.DynamicCache([tuple(layer[:, None]) for layer in model.prefix_block.transpose(2, 3)])
    wanted = published.lm_head(published.model.text_model(torch.tensor([tokens]), None, None, cache)[0][0])
    tree.add(tree.last, tokens)
    tree.run("captions")
    assert torch.allclose(model.whole_head(tree.final[len(prefix) :]), wanted, atol=1e-3)


@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.int8)])
def test_adapters_keep_apart_in_one_batch_and_in_threads(language_model, cpu, compiled):
    base = find_base(language_model)
    adapters = {name: random_adapter(base, seed).requires_grad_(False).changes() for seed, name in enumerate("ab")}
    model, inputs = load(base, cpu, adapters, compiled), []
    for length, name in enumerate(["a", None, "b", "a"], 2):
        (tree := TokenTree(model)).add(tree.last, range(20, 20 + length))
        inputs.append(tree.model_input(name, False))
    alone = [model.run([one])[0].final for one in inputs]
    assert len({round(float(final[0].sum()), 3) for final in alone}) == 3
    with ThreadPoolExecutor(4) as threads:
        in_threads = list(threads.map(lambda one: model.run([one])[0], inputs * 10))
    for found, wanted in zip([*model.run(inputs), *in_threads], alone * 11, strict=True):
        assert torch.allclose(found.final, wanted, atol=1e-4)


@pytest.mark.parametrize("precision", ["fp32", pytest.param("int8", marks=pytest.mark.int8)])
def test_a_run_to_the_middle_skips_the_layers_above(tmp_path, precision):
    base = find_base(tiny.write_language_model(tmp_path, layers=4))
    model = load(base, Runtime.choose("cpu", precision), {})
    whole, half = TokenTree(model), TokenTree(model)
    for tree in (whole, half):
        tree.add(tree.last, range(20, 25))
        run_together([tree], to_middle=tree is half)
    assert torch.equal(whole.middle, half.middle) and (len(whole.kv_cache[-1]), len(half.kv_cache[-1])) == (4, 3)


@pytest.mark.parametrize("layers", [3, 4])  # the middle one of three is also the last
@pytest.mark.parametrize("to_middle", [False, True])
@pytest.mark.parametrize("compiled", [False, pytest.param(True, marks=pytest.mark.int8)])
def test_tokens_that_are_not_read_change_no_other_and_have_no_state(tmp_path, cpu, layers, to_middle, compiled):
    model = load(find_base(tiny.write_language_model(tmp_path, layers=layers)), cpu, {}, compiled)
    whole, some = TokenTree(model), TokenTree(model)
    for tree in (whole, some):
        first, *read = tree.add(tree.last, range(20, 26))[::2]
        tree.run(to_middle=to_middle, read=read[::-1] if tree is some else None)
    assert torch.allclose(some.final[read], whole.final[read], atol=1e-5)
    assert torch.allclose(some.middle[read], whole.middle[read], atol=1e-5)
    assert some.final[first].isnan().all() and not whole.final.isnan().any()
    assert torch.equal(some.kv_cache[-1], whole.kv_cache[-1])


def test_the_logits_are_fp32_in_bf16(language_model):
    model = load(find_base(language_model), Runtime.choose("cpu", "bf16"), {})
    logits = model.whole_head(torch.ones(1, model.width))
    assert logits.dtype == torch.float32 and not torch.equal(logits, logits.bfloat16().float())


def test_gradients_pass_through_the_frozen_layers(language_model, cpu):
    base = find_base(language_model)
    adapter = random_adapter(base)
    weight, nudge = adapter.up["1_qkv"], 0.003

    def loss():
        return ours(base, cpu, adapter.changes())[:, 0].mean()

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
    losses = (ours(base, runtime, adapter.changes())[:, 0].mean() for runtime in (cpu, Runtime.choose("cpu", "int8")))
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


def test_a_crop_has_the_tokens_of_a_smaller_grid_and_its_own_place_in_the_cache(language_model, cpu, tmp_path):
    base = find_base(language_model)
    tower, smaller = PictureTower(base, cpu, 4, tmp_path), PictureTower(base, cpu, 3)
    assert len(tower.picture_tokens(tower.patches(PHOTO))) == 16
    assert torch.equal(tower.crop_tokens(PHOTO), smaller.picture_tokens(smaller.patches(PHOTO)))
