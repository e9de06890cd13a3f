"""Finishes a photo's captions: their last form, the notes for the user, and the sentence that each graph records."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import replace

from diverse_asg.decoders.protocol import nodes_of
from diverse_asg.graph import Chosen, Graph, GraphObject
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.options import Options
from diverse_asg.pipeline.candidates import caption_of, with_words
from diverse_asg.pipeline.judge import LIKELY_TRUE
from diverse_asg.pipeline.limits import UNKNOWN_THING, fits, is_allowed, with_stop
from diverse_asg.result import Caption, Result, Role, Word
from diverse_asg.text import DETERMINERS, detokenize, singular, tokenize
from diverse_asg.vision.scene import Scene

LOOKS_DECORATIVE = (
    "it looks decorative, as a divider or a plain ground is, so it gets one caption; its alt text may be empty"
)
NOTHING_READ = "nothing could be read in this {}, so its captions stay general"


def result_of(
    scene: Scene, captions: list[Caption], notes: list[str], options: Options, frequencies: Frequencies
) -> Result:
    diversity = measure_diversity([caption.words for caption in captions], frequencies)
    if short := sum(not fits(caption, options) for caption in captions):
        kind = "lines of tags" if options.tags else "paragraphs" if options.long else "captions"
        notes.append(f"{short} {kind} have under {options.word_range[0]} words, since no more could be said")
    notes += notes_on_phrases(scene, options)
    if options.alt_text:
        captions = [with_words(caption, as_sentence(caption.alignment, caption.graph.objects)) for caption in captions]
    captions = [_prefixed(one, options.prefix) for one in captions]
    return Result(scene.name, scene.width, scene.height, tuple(captions), diversity, tuple(notes))


def _prefixed(caption: Caption, prefix: str) -> Caption:
    if not (prefix := prefix.strip()):
        return caption
    return replace(
        caption, text=f"{prefix} {caption.text}", alignment=(Word(prefix, "picture", ()), *caption.alignment)
    )


def recorded(caption: Caption, source: str) -> Caption:
    """A graph can be said in many ways, so it records the chosen one. `source` stands for the photo and the model."""
    graph, words = caption.graph, [word.word for word in caption.alignment]
    positions = {node: at for at, node in reversed(list(enumerate(_nodes(graph))))}
    nodes = tuple(positions[word.role, word.objects] for word in caption.alignment)
    scores = round(caption.score, 4), round(caption.confidence or 0, 3)
    chosen = Chosen(
        text=" ".join(words), of=_seal(graph, source, words, nodes), nodes=nodes, scores=scores, steered=caption.steered
    )
    return replace(caption, graph=graph.model_copy(update={"chosen": chosen}))


def recalled(graph: Graph, source: str, options: Options) -> Caption | None:
    """None if anything was changed since, or if the sentence is not within the user's limits."""
    if (chosen := graph.chosen) is None or chosen.of != _seal(graph, source, chosen.text.split(), chosen.nodes):
        return None
    nodes = _nodes(graph)
    words = [Word(word, *nodes[at]) for word, at in zip(chosen.text.split(), chosen.nodes, strict=True)]
    caption = replace(caption_of(words, chosen.scores[0], graph), confidence=chosen.scores[1], steered=chosen.steered)
    return caption if fits(caption, options) and is_allowed(caption.text, options) else None


def _nodes(graph: Graph) -> list[tuple[Role, tuple[str, ...]]]:
    return [(node.role, tuple(graph.objects[at].id for at in node.objects)) for node in nodes_of(graph)]


def _seal(graph: Graph, source: str, words: list[str], nodes: tuple[int, ...]) -> str:
    return hashlib.sha256(repr((graph.fingerprint, source, words, nodes)).encode()).hexdigest()[:12]


def notes_on_confidence(best: Caption) -> list[str]:
    if (confidence := best.confidence or 0) < LIKELY_TRUE:
        return [f"the best caption is a guess (confidence {confidence:.2f}); check it against the picture"]
    return []


def notes_on_names(captions: Sequence[Caption]) -> list[str]:
    unnamed = (e for caption in captions for e in caption.graph.objects if e.name == UNKNOWN_THING and not e.label)
    return [f"the box {key!r} could not be named; give it a label" for key in dict.fromkeys(e.id for e in unnamed)]


def notes_on_count(captions: Sequence[Caption], options: Options) -> list[str]:
    if len(captions) < options.n:
        return [f"only {len(captions)} different captions that may be true were found, not {options.n}"]
    return []


def notes_on_phrases(scene: Scene, options: Options) -> list[str]:
    """Unlike "hot dog", "dog sidewalk" is more likely two words without their comma than a phrase."""
    phrases = [(entry, words) for entry in options.avoid if len(words := tokenize(entry)) > 1]
    return [
        f'"{entry}" is avoided as one phrase; to avoid each word, write {",".join(words)}'
        for entry, words in phrases
        if " ".join([*words[:-1], singular(words[-1])]) not in scene.names.ids
    ]


def as_sentence(said: Sequence[Word], entries: Iterable[GraphObject | None]) -> list[Word]:
    """With a capital and a full stop. An object's label stays as it was typed, unless it opens with "my" or such."""
    words, labels = list(said), [entry.label for entry in entries if entry and entry.label]
    if not _opens_with_name(detokenize([word.word for word in words]), labels):
        words[0] = replace(words[0], word=words[0].word[0].upper() + words[0].word[1:])
    return [*words[:-1], replace(words[-1], word=with_stop(words[-1].word))]


def _opens_with_name(text: str, labels: Sequence[str]) -> bool:
    return any(text.startswith(label) and label.split()[0] not in DETERMINERS for label in labels)
