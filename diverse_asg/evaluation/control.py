"""The control protocol: the graph comes from a reference caption, and the output is scored against that caption."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from typing import Any

import numpy as np

from diverse_asg.data.parser import CaptionParser
from diverse_asg.data.records import ParsedCaption, Record
from diverse_asg.data.store import Store
from diverse_asg.decoders.lexicon import UNKNOWN
from diverse_asg.errors import InputError
from diverse_asg.evaluation.parser import tuples_of
from diverse_asg.evaluation.reference_graphs import Decode
from diverse_asg.evaluation.summary import BleuCounts, Scores, compare
from diverse_asg.graph import MAX_NODES
from diverse_asg.io.console import note
from diverse_asg.metrics import java
from diverse_asg.metrics.alignment import needleman_wunsch
from diverse_asg.metrics.bleu import bleu_counts
from diverse_asg.metrics.cider import Frequencies, cider_d
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.metrics.rouge import rouge_l
from diverse_asg.metrics.tuples import graph_structure, tuple_f_score
from diverse_asg.training.lstm.examples import caption_nodes

VARIANTS = (
    "each output against its one reference; BLEU-4 is corpus-level; NW uses OWL-ViT's word vectors; "
    "tuple F and G use our parser; Div-n and Self-CIDEr are of a photo's first five outputs"
)
Measurement = tuple[dict[str, Any], list[Scores]]  # the scores that only a corpus has, and each photo's


def compare_models(measurements: Mapping[str, Measurement]) -> list[dict[str, Any]]:
    """A row for each model, all measured on the same photos."""
    summaries = compare([photos for _, photos in measurements.values()])
    pairs = zip(measurements.items(), summaries, strict=True)
    return [{"model": model, **corpus, **summary} for (model, (corpus, _)), summary in pairs]


def score_control(decode: Decode, store: Store, records: Sequence[Record], quick: bool) -> Measurement:
    """`quick` leaves out what needs the parser or Java."""
    photos = [(record, captions) for record in records if (captions := list(filter(_fits, record.captions)))]
    if not photos:
        raise InputError("no reference caption names an object")
    said, references = decode(photos), [caption for _, captions in photos for caption in captions]
    wanted = [[caption.words] for caption in references]

    by_caption = Frequencies.count(wanted)
    columns = {
        "length": [len(words) for words in said],
        "cider": [100 * cider_d([words], own, by_caption)[0] for words, own in zip(said, wanted, strict=True)],
        "rouge_l": [100 * rouge_l(words, own) for words, own in zip(said, wanted, strict=True)],
    }
    corpus: dict[str, Any] = {"captions": len(said)}
    if not quick:
        for name, metric in (("meteor", java.meteor), ("spice", java.spice)):
            try:
                corpus[name] = 100 * metric(said, wanted)
            except InputError as error:
                note(f"no {name.upper()}: {error}")
        try:
            parsed = list(CaptionParser().parse(" ".join(words) for words in said))
        except InputError as error:
            note(f"no G, NW or tuple F: {error}")
        else:
            ours, theirs = ([tuples_of(caption) for caption in captions] for captions in (parsed, references))
            errors = [graph_structure(*pair) for pair in zip(ours, theirs, strict=True)]
            columns |= {name: [error[name] for error in errors] for name in errors[0]}
            columns["tuple_f"] = [100 * tuple_f_score(*pair) for pair in zip(ours, theirs, strict=True)]
            columns["nw"] = [_noun_alignment(store, *pair) for pair in zip(parsed, references, strict=True)]

    by_photo = Frequencies.count([caption.words for caption in record.captions] for record, _ in photos)
    positions, scores = iter(range(len(said))), list[Scores]()
    for _, captions in photos:
        own = list(islice(positions, len(captions)))
        sums = {name: (float(sum(values[at] for at in own)), len(own)) for name, values in columns.items()}
        bleu = BleuCounts(np.sum([bleu_counts(said[at], wanted[at]) for at in own], axis=0).tolist())
        scores.append({**sums, "bleu4": bleu, **asdict(measure_diversity([said[at] for at in own], by_photo))})
    return corpus, scores


def _fits(caption: ParsedCaption) -> bool:
    return 1 < len(caption_nodes(caption)[0]) <= MAX_NODES + 1


def _noun_alignment(store: Store, said: ParsedCaption, reference: ParsedCaption) -> float:
    def likeness(first: str, second: str) -> float:
        a, b = (store.word_vectors[store.lexicon.word_ids.get(word, UNKNOWN)] for word in (first, second))
        return 1.0 if first == second else float(np.dot(a, b))

    ours, theirs = ([caption.words[entry.noun[-1]] for entry in caption.objects] for caption in (said, reference))
    return needleman_wunsch(ours, theirs, likeness)
