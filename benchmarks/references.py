"""What our times are measured against: a pass, and our base model by itself in `transformers` and in llama.cpp.

llama.cpp needs a build with this CPU's vector instructions; conda-forge's has none of AVX. Its two files come from
`convert_hf_to_gguf.py --outtype q8_0`, once with `--mmproj`. It cuts a picture into tiles until you run
`gguf-set-metadata MMPROJ clip.vision.preproc_image_size 0`.
"""

from __future__ import annotations

import base64
import io
import sys
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import httpx
import numpy as np
import torch
import transformers
from commands import serving
from PIL import Image
from timing import Side, calls

from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lm.adapter import find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import LANGUAGE_MODEL
from diverse_asg.options import SHIPPED_MODEL

SENTENCE, PARAGRAPH = "Describe this image in one sentence.", "Describe this image in detail."
TILE, PICTURE_TOKENS, SAMPLES, SENTENCE_TOKENS, PARAGRAPH_TOKENS = 512, 64, 10, 25, 130
SAMPLING = {"temperature": 1.0, "top_k": 50, "top_p": 1.0}
# The samples share the prefix in one KV cache, and step as one batch. Other attention and batch settings gain nothing.
LLAMA_OPTIONS = f"--parallel {SAMPLES} --kv-unified --ctx-size 512 --cache-ram 0 --device none --offline"

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


class Pass:
    """OWL-ViT plus SigLIP on one photo, through `transformers` in fp32: our unit of time."""

    def __init__(self) -> None:
        lexicon = Lexicon.load(SHIPPED_MODEL)
        encoder, detector = (Backbone.find(entry.name, "").folder for entry in (lexicon.encoder, lexicon.detector))
        self.encoder = transformers.SiglipVisionModel.from_pretrained(encoder)
        self.detector = transformers.OwlViTForObjectDetection.from_pretrained(detector)
        self.small, self.large = torch.randn(1, 3, 224, 224), torch.randn(1, 3, 768, 768)
        self.queries = torch.tensor(lexicon.queries)[None]

    @torch.inference_mode()
    def __call__(self, photos: Iterable[object]) -> None:
        for _ in photos:
            self.encoder(self.small)
            grid = self.detector.image_embedder(self.large)[0]
            self.detector.class_predictor(grid.flatten(1, 2), self.queries)
            self.detector.box_predictor(grid.flatten(1, 2), grid)


class Transformers:
    """The base model in fp32. A photo is one tile, encoded once, and its samples share the prefix."""

    def __init__(self, device: str = "cpu") -> None:
        base = find_base(LANGUAGE_MODEL)
        self.prompter, self.device = Prompter(base), device
        self.model: Any = transformers.Idefics3ForConditionalGeneration.from_pretrained(
            base.folder, dtype=torch.float32
        )
        self.model.to(device)

    def samples(self, paths: Sequence[Path]) -> list[str]:
        return self._generate(paths, SENTENCE, SAMPLES, do_sample=True, max_new_tokens=SENTENCE_TOKENS, **SAMPLING)

    def paragraphs(self, paths: Sequence[Path]) -> list[str]:
        return self._generate(paths, PARAGRAPH, 1, min_new_tokens=PARAGRAPH_TOKENS, max_new_tokens=PARAGRAPH_TOKENS)

    @torch.inference_mode()
    def _generate(self, paths: Sequence[Path], question: str, count: int, **settings: Any) -> list[str]:
        """The photos go as one batch."""
        tiles = torch.from_numpy(np.stack([np.array(_tile(path)) for path in paths]))
        pixels = tiles.to(self.device).permute(0, 3, 1, 2)[:, None] / 127.5 - 1
        picture, end = [self.model.config.image_token_id] * PICTURE_TOKENS, self.prompter.end
        prefix = torch.tensor([*self.prompter.opening, *picture, *self.prompter.question(question)], device=self.device)
        read = self.model.model(prefix[:-1].expand(len(paths), -1), pixel_values=pixels, use_cache=True)
        (kv_cache := read.past_key_values).batch_repeat_interleave(count)
        settings |= {"past_key_values": kv_cache, "eos_token_id": end, "pad_token_id": end}
        generated = self.model.generate(prefix.repeat(len(paths) * count, 1), **settings)
        return list(self.prompter.tokenizer.decode_batch(generated[:, len(prefix) :].tolist()))


def llama_cpp(files: Sequence[Path], threads: int, batches: Iterable[Sequence[Path]]) -> Side:
    """The same samples from a `llama-server` of its own. `files` are that program, the model and its projector."""
    server, model, projector = (str(path.absolute()) for path in files)
    command = [server, "--model", model, "--mmproj", projector, "--threads", str(threads), *LLAMA_OPTIONS.split()]
    with serving([*command, "--host", "127.0.0.1", "--port", "0"]) as client:
        yield from calls(partial(_llama_samples, client), batches)


def _llama_samples(client: httpx.Client, paths: Sequence[Path]) -> list[str]:
    texts = list[str]()
    for path in paths:
        _tile(path).save(file := io.BytesIO(), "BMP")
        url = f"data:image/bmp;base64,{base64.b64encode(file.getvalue()).decode()}"
        content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": SENTENCE}]
        request = {"messages": [{"role": "user", "content": content}], "n": SAMPLES, "max_tokens": SENTENCE_TOKENS}
        answer = client.post("/v1/chat/completions", json=request | SAMPLING | {"min_p": 0, "cache_prompt": False})
        if not PICTURE_TOKENS < (read := answer.json()["usage"]["prompt_tokens"]) < 2 * PICTURE_TOKENS:
            sys.exit(f"llama.cpp read {read} tokens, which is not one tile; see the top of references.py")
        texts += [choice["message"]["content"] for choice in answer.json()["choices"]]
    return texts


def _tile(path: Path) -> Image.Image:
    with Image.open(path) as image:
        return image.convert("RGB").resize((TILE, TILE), Image.Resampling.LANCZOS)
