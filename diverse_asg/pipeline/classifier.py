"""The relationship classifier's files in a model folder. It records its own nouns, so it suits any decoder."""

from __future__ import annotations

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch import nn
from torch.nn import functional as F

from diverse_asg.decoders.checkpoint import load_part, save_part
from diverse_asg.decoders.choice import CLASSIFIER
from diverse_asg.decoders.lexicon import Lexicon
from diverse_asg.errors import InputError
from diverse_asg.vision.nouns import DetectorLexicon
from relclassifier import ClassifierConfig, RelationClassifier


def save_classifier(model: RelationClassifier, lexicon: DetectorLexicon, folder: Path) -> None:
    about = {"backbones": lexicon.revisions, "nouns": list(lexicon.nouns), "config": asdict(model.config)}
    save_part(folder, CLASSIFIER, model, about)


def load_classifier(folder: Path, lexicon: DetectorLexicon) -> RelationClassifier:
    """Made to take the nouns of `lexicon`. One that it was not trained with tells it nothing."""
    trained_with: dict[str, int] = {}

    def build(content: dict[str, Any]) -> RelationClassifier:
        content = content if "nouns" in content else _with_nouns(content, folder)
        if content["backbones"] != lexicon.revisions:
            raise InputError(
                f"{folder / CLASSIFIER}.json: was trained with other backbones; `diverse-asg train relations` makes one"
            )
        trained_with.update({noun: at for at, noun in enumerate(content["nouns"])})
        return RelationClassifier(ClassifierConfig(**content["config"]))

    model = load_part(folder, CLASSIFIER, build)
    if model.config.appearance:
        rows = F.pad(model.labels.weight.detach(), (0, 0, 0, 1))[[trained_with.get(noun, -1) for noun in lexicon.nouns]]
        model.labels = nn.Embedding.from_pretrained(rows)
    model.config = replace(model.config, nouns=len(lexicon.nouns))
    return model


def _with_nouns(content: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Earlier releases recorded only a fingerprint of the folder's lexicon, or of its nouns."""
    lexicon = Lexicon.load(folder)
    if content["lexicon"] not in (lexicon.noun_fingerprint, lexicon.fingerprint):
        raise InputError(f"{folder / CLASSIFIER}.json: was trained with other nouns or backbones than in lexicon.json")
    return content | {"backbones": lexicon.revisions, "nouns": list(lexicon.nouns)}
