"""What a person should know about a photo's captions."""

from __future__ import annotations

from collections.abc import Sequence

from diverse_asg.options import Options
from diverse_asg.pipeline.judge import LIKELY_TRUE
from diverse_asg.pipeline.limits import UNKNOWN_THING
from diverse_asg.result import Caption
from diverse_asg.text import singular, tokenize
from diverse_asg.vision.scene import Scene

LOOKS_DECORATIVE = (
    "it looks decorative, as a divider or a plain ground is, so it gets one caption; its alt text may be empty"
)
NOTHING_READ = "nothing could be read in this {}, so its captions stay general"


def notes_on_doubt(scene: Scene, best: Caption, options: Options) -> list[str]:
    if len(scene.proposals) == 1 and scene.named.regions[0].text is None and options.focus is None:
        return ["nothing was detected, so the captions are guesses about the whole picture"]
    return notes_on_confidence(best)


def notes_on_answer(best: Caption, is_english: bool) -> list[str]:
    """Of a server, which needs no region to see a thing."""
    if not is_english:
        return ["the judge reads only English, so the confidence says little about these captions"]
    return notes_on_confidence(best)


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
