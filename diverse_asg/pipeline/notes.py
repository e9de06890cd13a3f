"""What a person should know about a photo's captions."""

from __future__ import annotations

from collections.abc import Sequence

from diverse_asg.options import Options
from diverse_asg.result import Caption
from diverse_asg.vision.scene import Scene

DOUBTFUL = 0.5  # a confidence


def notes_on(scene: Scene, captions: Sequence[Caption], options: Options) -> list[str]:
    notes = []
    if len(scene.proposals) == 1 and scene.survey.regions[0].text is None and options.focus is None:
        notes.append("nothing was detected, so the captions are guesses about the whole picture")
    elif (confidence := captions[0].confidence or 0) < DOUBTFUL:
        notes.append(f"the best caption is a guess (confidence {confidence:.2f}); check it against the picture")
    if len(captions) < options.n:
        notes.append(f"only {len(captions)} different captions were found, not {options.n}")
    return notes
