"""The backbones' text towers, through `transformers`. Captioning at the default settings needs neither."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F

from diverse_asg.errors import InputError, require
from diverse_asg.runtime.device import Runtime
from diverse_asg.runtime.linear import freeze
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.boxes import Array

BATCH = 32


class TextTower:
    """Texts to unit vectors, in the space of the same backbone's picture embeddings."""

    def __init__(self, backbone: Backbone, runtime: Runtime) -> None:
        transformers = require("transformers", extra="train")
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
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
        try:
            has_tokenizer = (backbone.folder / "tokenizer_config.json").is_file()
            self.tokenizer = transformers.AutoTokenizer.from_pretrained(
                backbone.folder if has_tokenizer else backbone.name
            )
        except (OSError, ValueError) as error:
            raise InputError(f"{backbone.name}: cannot load its tokenizer ({type(error).__name__})") from None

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
