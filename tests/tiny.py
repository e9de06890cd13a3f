"""Tiny random backbones and a toy data set, so that most tests need no download and no parser."""

import json
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageDraw

from diverse_asg.data.records import ParsedCaption, ParsedObject, ParsedRelation
from diverse_asg.text import tokenize

COLOURS = ("red", "green", "blue", "yellow")
SHAPES = ("square", "circle")
SIZES = ("small", "large")
WORDS = ("a", "photo", "of", "beside", "near", *COLOURS, *SHAPES, *SIZES)
TOWER = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 2, "num_attention_heads": 2}


def write_backbones(folder):
    import tokenizers
    import transformers

    vocabulary = {word: index for index, word in enumerate(("[pad]", "[unknown]", *WORDS))}
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, "[unknown]"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, pad_token="[pad]", unk_token="[unknown]")
    text = TOWER | {"vocab_size": 32, "max_position_embeddings": 16, "bos_token_id": 0, "eos_token_id": 0}
    vision = TOWER | {"image_size": 64, "patch_size": 16}
    torch.manual_seed(0)
    encoder = transformers.SiglipModel(transformers.SiglipConfig(text_config=text, vision_config=vision))
    config = transformers.OwlViTConfig(text_config=text, vision_config=vision, projection_dim=32)
    detector = transformers.OwlViTForObjectDetection(config)
    for head in (detector.box_head, detector.class_head):  # the library's own start puts every box on a corner
        for parameter in head.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
    for name, model in (("encoder", encoder), ("detector", detector)):
        model.save_pretrained(folder / name)
        tokenizer.save_pretrained(folder / name)
    return str(folder / "encoder"), str(folder / "detector")


def write_language_model(folder, family="Idefics3", tied=False, layers=3, **saving):
    import tokenizers
    import transformers

    core = tokenizers.Tokenizer(tokenizers.models.BPE())
    core.pre_tokenizer = bytewise = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    special = ["<|im_start|>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>", "<image>"]
    trainer = tokenizers.trainers.BpeTrainer(special_tokens=special, initial_alphabet=bytewise.alphabet())
    core.train_from_iterator([" " + " ".join([*WORDS[:-1], 'thing scene ; > & = : ++ "'])], trainer)
    text = TOWER | {"model_type": "llama", "vocab_size": core.get_vocab_size(), "num_hidden_layers": layers}
    text |= {"num_attention_heads": 4, "num_key_value_heads": 2, "head_dim": 8, "pad_token_id": 0}
    vision = TOWER | {"image_size": 64, "patch_size": 16}
    config = getattr(transformers, f"{family}Config")(
        text_config=text, vision_config=vision, scale_factor=2, image_token_id=4, tie_word_embeddings=tied
    )
    torch.manual_seed(0)
    model = getattr(transformers, f"{family}ForConditionalGeneration")(config)
    for name, parameter in model.named_parameters():  # the library's own start would hide a wrong gain or rotation
        torch.nn.init.normal_(
            parameter,
            *((1, 0.2) if name.endswith("norm.weight") else (0, 0.5 if "lm_head" in name or "embed" in name else 0.12)),
        )
    model.to(torch.bfloat16).save_pretrained(folder, **saving)
    core.save(str(folder / "tokenizer.json"))
    return str(folder)


def draw(seed, size=(160, 120)):
    """Two coloured shapes: the picture, their (colour, shape, box), and five captions."""
    random = np.random.default_rng(seed)
    image, things = Image.new("RGB", size, "white"), []
    for left, shape in zip((5, 85), random.permutation(SHAPES).tolist(), strict=True):
        colour, top = COLOURS[random.integers(len(COLOURS))], int(random.integers(5, 50))
        box = (left, top, left + 65, top + 60)
        getattr(ImageDraw.Draw(image), "rectangle" if shape == "square" else "ellipse")(box, colour)
        things.append((colour, shape, box))
    (colour, shape, _), (other_colour, other, _) = things
    captions = [
        f"A {colour} {shape} beside a {other_colour} {other}.",
        f"a {shape} near a {other}",
        f"a {SIZES[seed % 2]} {other_colour} {other} near a {shape}",
        f"a {colour} {shape}",
        f"a {other} beside a {colour} {shape}",
    ]
    return image, things, captions


def write_coco(folder, counts=(("train", 24), ("val", 4), ("test", 4)), year=""):
    (folder / "annotations").mkdir(parents=True)
    seeds = iter(range(1, 1000))
    for split, count in counts:
        images, captions, instances = [], [], []
        pictures = folder / (split + year if year else "images")
        pictures.mkdir(exist_ok=True)
        for _, seed in zip(range(count), seeds, strict=False):
            image, things, texts = draw(seed)
            image.save(pictures / f"{seed}.png")
            images.append({"id": seed, "file_name": f"{seed}.png", "width": image.width, "height": image.height})
            captions += [{"id": 10 * seed + k, "image_id": seed, "caption": text} for k, text in enumerate(texts)]
            for k, (_, shape, (x, y, _, _)) in enumerate(things):
                about = {"category_id": SHAPES.index(shape), "bbox": [x, y, 65, 60]}
                instances.append({"id": 10 * seed + k, "image_id": seed, **about})
        categories = [{"id": index, "name": name} for index, name in enumerate(SHAPES)]
        for kind, annotations in (("captions", captions), ("instances", instances)):
            content = {"images": images, "annotations": annotations, "categories": categories}
            Path(folder, "annotations", f"{kind}_{split}{year}.json").write_text(json.dumps(content))
    return folder


class ToyParser:
    """Reads the toy captions as `CaptionParser` would."""

    def parse(self, texts):
        for text in texts:
            words = tokenize(text)
            starts = [at for at, word in enumerate(words) if word == "a"]
            nouns = [at for at, word in enumerate(words) if word in SHAPES]
            objects = [
                ParsedObject(words[noun], False, (start, noun + 1), [noun], list(range(start + 1, noun)))
                for start, noun in zip(starts, nouns, strict=True)
            ]
            links = [ParsedRelation(0, 1, words[nouns[0] + 1], [nouns[0] + 1])] if len(nouns) > 1 else []
            yield ParsedCaption(text, words, objects, links)
