"""What our times are measured against, both through `transformers` in fp32."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from PIL import Image

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lm.adapter import find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import LANGUAGE_MODEL
from diverse_asg.options import SHIPPED_MODEL

QUESTION = "Describe this image in one sentence."
TILE, PICTURE_TOKENS, SAMPLES, NEW_TOKENS = 512, 64, 10, 25

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Pass:
    """OWL-ViT plus SigLIP on one photo: our unit of time."""

    def __init__(self) -> None:
        lexicon = Lexicon.load(SHIPPED_MODEL)
        encoder, detector = (Backbone.find(entry.name, "").folder for entry in (lexicon.encoder, lexicon.detector))
        self.encoder = transformers.SiglipVisionModel.from_pretrained(encoder)
        self.detector = transformers.OwlViTForObjectDetection.from_pretrained(detector)
        self.small, self.large = torch.randn(1, 3, 224, 224), torch.randn(1, 3, 768, 768)
        self.queries = torch.tensor(lexicon.queries)[None]

    @torch.inference_mode()
    def __call__(self) -> None:
        self.encoder(self.small)
        grid = self.detector.image_embedder(self.large)[0]
        self.detector.class_predictor(grid.flatten(1, 2), self.queries)
        self.detector.box_predictor(grid.flatten(1, 2), grid)


class Peer:
    """Ten plain samples of the same base model: one tile, encoded once, with its prefix shared by the samples."""

    def __init__(self, device: str = "cpu") -> None:
        base = find_base(LANGUAGE_MODEL)
        self.prompter, self.device = Prompter(base), device
        self.model: Any = transformers.Idefics3ForConditionalGeneration.from_pretrained(
            base.folder, dtype=torch.float32
        )
        self.model.to(device)
        picture = [self.model.config.image_token_id] * PICTURE_TOKENS
        self.prefix = torch.tensor([[*self.prompter.opening, *picture, *self.prompter.question(QUESTION)]])

    @torch.inference_mode()
    def __call__(self, paths: Sequence[Path]) -> list[str]:
        """The photos go as one batch."""
        pixels = torch.stack(list(map(_tile, paths))).to(self.device).permute(0, 3, 1, 2)[:, None] / 127.5 - 1
        prefix, end = self.prefix.to(self.device).expand(len(paths), -1), self.prompter.end
        memory = self.model.model(prefix[:, :-1], pixel_values=pixels, use_cache=True).past_key_values
        memory.batch_repeat_interleave(SAMPLES)
        settings = {"do_sample": True, "max_new_tokens": NEW_TOKENS, "eos_token_id": end, "pad_token_id": end}
        said = self.model.generate(prefix.repeat_interleave(SAMPLES, 0), past_key_values=memory, **settings)
        return list(self.prompter.tokenizer.decode_batch(said[:, prefix.shape[1] :].tolist()))


def _tile(path: Path) -> torch.Tensor:
    with Image.open(path) as image:
        return torch.from_numpy(np.array(image.convert("RGB").resize((TILE, TILE), Image.Resampling.LANCZOS)))
