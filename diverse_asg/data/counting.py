"""Counts the training captions' words and nouns, and has the detector's text tower embed them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

import numpy as np

from diverse_asg.data.records import ParsedCaption
from diverse_asg.decoders.lexicon import SPECIALS, Lexicon
from diverse_asg.errors import InputError
from diverse_asg.io.console import progress
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.text_towers import BATCH, TextTower
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import DANGLING
from diverse_asg.vision.boxes import Array
from diverse_asg.vision.detector import BackboneId

MAX_WORDS = 12_000
MAX_NOUNS = 2_000
VECTOR_WIDTH = 384
HEAD_SHARE = 0.1  # of a word's uses must end a noun phrase, or the caption, for it to count as able to


def build_lexicon(
    captions: Iterable[ParsedCaption], min_count: int | None, encoder: Backbone, detector: Backbone, runtime: Runtime
) -> Lexicon:
    """By default `min_count` grows with the data, from 1 to 8."""
    words, closers, nouns = Counter[str](), Counter[str](), Counter[str]()
    for caption in captions:
        words.update(caption.words)
        closers.update(caption.words[at] for at in {len(caption.words) - 1, *(e.noun[-1] for e in caption.objects)})
        for entry in caption.objects:
            name = entry.name.split()
            nouns.update({name[-1], " ".join(name[-2:])})
    min_count = min_count or min(8, 1 + words.total() // 50_000)
    known = [word for word, count in words.most_common(MAX_WORDS) if count >= min_count]
    if not known or not nouns:
        raise InputError(f"the train split has no captions with nouns, or no word that stands {min_count} times")
    wanted = dict(nouns.most_common(MAX_NOUNS))
    return Lexicon(
        BackboneId(encoder.name, encoder.revision),
        BackboneId(detector.name, detector.revision),
        wanted,
        _embedded([f"a photo of a {noun}" for noun in wanted], "nouns", detector, runtime),
        (*SPECIALS, *known),
        frozenset(word for word in known if closers[word] >= HEAD_SHARE * words[word] and word not in DANGLING),
    )


def embed_words(lexicon: Lexicon, detector: Backbone, runtime: Runtime) -> Array:
    """Half whitened unit vectors, strongest component first, so that a narrower model can keep the first columns."""
    vectors = _embedded([f"a photo of {word}" for word in lexicon.words[len(SPECIALS) :]], "words", detector, runtime)
    left, strength, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    components = (left * np.sqrt(strength))[:, :VECTOR_WIDTH]
    components /= np.linalg.norm(components, axis=1, keepdims=True).clip(1e-9)
    return np.pad(components, ((len(SPECIALS), 0), (0, 0)))


def _embedded(texts: list[str], unit: str, detector: Backbone, runtime: Runtime) -> Array:
    with progress("embedding", len(texts), unit) as advance:
        tower, vectors = TextTower(detector, runtime), []
        for first in range(0, len(texts), BATCH):
            vectors.append(tower.embed(texts[first : first + BATCH]))
            advance(len(vectors[-1]))
    return np.concatenate(vectors)
