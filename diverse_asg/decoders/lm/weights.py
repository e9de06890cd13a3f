"""The adapter's files in a model folder. They name the base model, which is downloaded apart."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

from diverse_asg.decoders.checkpoint import Part, load_part, save_part
from diverse_asg.decoders.choice import ADAPTER
from diverse_asg.decoders.lm.adapter import Adapter, AdapterConfig
from diverse_asg.io.files import read_json
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import TOKENIZER
from diverse_asg.models.language_model import text_config
from diverse_asg.models.vision import matching
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.vision.nouns import BackboneId

OPTION = "--language-model"


def find_base(name: str) -> Backbone:
    return Backbone.find(name, OPTION, (TOKENIZER,))


def save_adapter(adapter: Adapter, base: Backbone, folder: Path, name: str = ADAPTER) -> None:
    about = {"base": vars(BackboneId(base.name, base.revision)), "config": adapter.config.model_dump()}
    bridge = {} if adapter.bridge is None else {"encoder_width": len(adapter.bridge.weight)}
    save_part(folder, name, adapter, about | bridge)


def load_adapter(folder: Path, language_model: str | None) -> tuple[Adapter, Backbone]:
    """`language_model` is a folder with the base model, in place of the one that the adapter names."""
    bases = []

    def build(content: dict[str, Any]) -> Adapter:
        bases.append(matching(BackboneId(**content["base"]), language_model, OPTION, (TOKENIZER,)))
        return Adapter(AdapterConfig(**content["config"]), text_config(bases[0]), content.get("encoder_width"))

    return load_part(folder, ADAPTER, build), bases[0]


def load_shipped(name: str, kind: Callable[[AdapterConfig, dict[str, Any]], Part], base: Backbone) -> Part | None:
    """The writer or the judge, which serve every decoder that has their base model."""
    if read_json(SHIPPED_MODEL / f"{name}.json")["base"]["revision"] != base.revision:
        return None
    return load_part(SHIPPED_MODEL, name, lambda content: kind(AdapterConfig(**content["config"]), text_config(base)))
