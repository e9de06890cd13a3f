"""The backbones' text towers, through `transformers`. Captioning at the default settings needs neither."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional as F

from diverse_asg.errors import InputError, require
from diverse_asg.models.backbone import Backbone, import_transformers
from diverse_asg.models.hub import CONFIG, PINS, TOKENIZER_CONFIG, fetch
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import freeze
from diverse_asg.vision.boxes import Array

BATCH = 32


class TextTower:
    """Texts to unit vectors, in the space of the same backbone's picture embeddings."""

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        self.tokenizer, transformers = load_tokenizer(backbone), import_transformers()
        self.device = runtime.device
        config = transformers.AutoConfig.from_pretrained(backbone.folder)
        self.length = config.text_config.max_position_embeddings
        # SigLIP was trained to attend to its padding, and OWL-ViT to ignore it.
        self.masks_padding = config.model_type == "owlvit"
        if self.masks_padding:
            model = transformers.OwlViTForObjectDetection.from_pretrained(backbone.folder, dtype=runtime.dtype).owlvit
            self.model, self.project = model.text_model.to(self.device), model.text_projection.to(self.device)
        else:
            model = transformers.SiglipTextModel.from_pretrained(backbone.folder, dtype=runtime.dtype)
            self.model = freeze(model, runtime) if runtime.int8 else model.to(self.device)
            self.project = torch.nn.Identity()

    @torch.inference_mode()
    def embed(self, texts: Sequence[str]) -> Array:
        vectors = []
        for first in range(0, len(texts), BATCH):
            tokens = self.tokenizer(
                list(texts[first : first + BATCH]),
                padding="longest" if self.masks_padding else "max_length",
                max_length=self.length,
                truncation=True,
                return_tensors="pt",
            ).to(self.device)
            mask = tokens["attention_mask"] if self.masks_padding else None
            pooled = self.model(input_ids=tokens["input_ids"], attention_mask=mask).pooler_output
            vectors.append(F.normalize(self.project(pooled).float(), dim=-1).cpu().numpy())
        return np.concatenate(vectors)


def load_tokenizer(backbone: Backbone) -> Any:
    require("sentencepiece", extra="train")
    transformers, source = import_transformers(), _tokenizer_source(backbone)
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(source)
    except Exception as error:  # each kind of tokenizer has its own errors, and the Rust one raises `Exception`
        fault = str(error).strip().partition("\n")[0] or type(error).__name__
    else:
        # Without its vocabulary's files, transformers builds a tokenizer of the special tokens alone, in silence.
        if tokenizer.get_vocab().keys() - set(tokenizer.all_special_tokens):
            return tokenizer
        fault = f"it has no vocabulary; that is kept in {', '.join(tokenizer.vocab_files_names.values())}"
    raise InputError(f"{source}: cannot load the tokenizer, whose files may be missing or damaged: {fault}")


def _tokenizer_source(backbone: Backbone) -> Path | str:
    """A folder's own tokenizer, or else the one that was published with these weights."""
    if backbone.folder == Path(backbone.name) and (backbone.folder / TOKENIZER_CONFIG).is_file():
        return backbone.folder
    for name, pin in PINS.items():
        if name == backbone.name or pin.fingerprint == backbone.revision:
            remedy = f"run `diverse-asg download` with a network, or give a folder with {', '.join(pin.tokenizer)} too"
            return fetch(name, (CONFIG, *pin.tokenizer), remedy)
    return backbone.name
