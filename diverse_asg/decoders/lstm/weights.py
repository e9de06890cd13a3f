"""The LSTM's files in a model folder."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from diverse_asg.decoders.checkpoint import load_part, save_part
from diverse_asg.decoders.choice import LSTM
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.network import Asg2Caption
from diverse_asg.errors import InputError


def save_lstm(model: Asg2Caption, lexicon: Lexicon, folder: Path) -> None:
    about = {"lexicon": lexicon.fingerprint, "feature_width": model.feature_width, "config": model.config.model_dump()}
    save_part(folder, LSTM, model, about)


def load_lstm(folder: Path, lexicon: Lexicon) -> Asg2Caption:
    def build(content: dict[str, Any]) -> Asg2Caption:
        if content["lexicon"] != lexicon.fingerprint:
            raise InputError(f"{folder / LSTM}.json: was trained with other words or backbones than in lexicon.json")
        return Asg2Caption(ModelConfig(**content["config"]), lexicon, content["feature_width"])

    return load_part(folder, LSTM, build)
