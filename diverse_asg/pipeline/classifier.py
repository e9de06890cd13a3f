"""The relationship classifier's files in a model folder. It depends on the detector's nouns, and on no decoder."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

from diverse_asg.decoders.checkpoint import load_part, save_part
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from relclassifier import ClassifierConfig, RelationClassifier

PART = "relations"


def save_classifier(model: RelationClassifier, lexicon: Lexicon, folder: Path) -> None:
    save_part(folder, PART, model, {"lexicon": lexicon.noun_fingerprint, "config": asdict(model.config)})


def load_classifier(folder: Path, lexicon: Lexicon) -> RelationClassifier:
    def build(content: dict[str, Any]) -> RelationClassifier:
        # Release 0.1 recorded the whole lexicon's fingerprint.
        if content["lexicon"] not in (lexicon.noun_fingerprint, lexicon.fingerprint):
            raise InputError(f"{folder / PART}.json: was trained with other nouns or backbones than in lexicon.json")
        return RelationClassifier(ClassifierConfig(**content["config"]))

    return load_part(folder, PART, build)
