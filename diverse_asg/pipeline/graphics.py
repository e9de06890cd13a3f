"""Charts, diagrams and screenshots: their type, and what the base model can read in them.

It answers whatever it is asked: a chart without a title gets the name of an axis for one. So a reading counts only if
it is found again in the strip of the picture where such text stands.
"""

from __future__ import annotations

from dataclasses import dataclass

from diverse_asg.models.verifier import CHART_TITLE, TOP, ReadingQuestion, Verifier
from diverse_asg.vision.boxes import WHOLE, as_boxes
from diverse_asg.vision.scene import Scene

REFINED_KINDS = ("chart", "diagram", "document")  # SigLIP calls a table a chart, and a chart a diagram
DIAGRAMS = ("diagram", "flow chart")
MIN_TYPE_CHANCE = 0.6

TITLE = ReadingQuestion("What is the title? Answer briefly.", TOP, 0.8)
HEADING = ReadingQuestion("What is the main heading of the page? Answer briefly.", (0.0, 0.0, 1.0, 0.375), 0.8)
AXES = {
    "x-axis": ReadingQuestion("What is the label of the x-axis? Answer briefly.", (0.0, 0.875, 1.0, 1.0), 0.95),
    "y-axis": ReadingQuestion("What is the label of the y-axis? Answer briefly.", (0.0, 0.0, 0.125, 1.0), 0.95),
}
HIGHEST = ReadingQuestion(
    "Which category has the highest value? Answer briefly.", WHOLE, 0.95
)  # mostly wrong of lines and pies
LABELS = ReadingQuestion("What are the labels in the diagram? Answer briefly.", WHOLE, 0.3)  # a list has many orders
QUESTIONS = {
    "bar chart": {"title": CHART_TITLE, **AXES, "highest": HIGHEST},
    "line chart": {"title": CHART_TITLE, **AXES},
    "scatter plot": {"title": CHART_TITLE, **AXES},
    "pie chart": {"title": CHART_TITLE},
    "chart": {"title": CHART_TITLE},
    "diagram": {"title": TITLE},
    "flow chart": {"title": TITLE},
    "map": {"title": TITLE},
    "screenshot": {"heading": HEADING},
}


@dataclass(frozen=True)
class Graphic:
    kind: str  # such as "bar chart" or "map"; "chart" where the type is unsure
    readings: dict[str, tuple[str, ...]]  # by "labels" or a key of `QUESTIONS`, each fit to stand between quotes
    confidence: float  # in the kind


def read_graphic(scene: Scene, verifier: Verifier | None) -> Graphic | None:
    """None for a photo or a work of art."""
    if (kind := scene.named.graphic) is None:
        return None
    confidence = scene.namer.overview.kind_chance
    if kind in REFINED_KINDS:
        chances = scene.names.graphic_types(scene.encoder.pool(scene.encoded, as_boxes(WHOLE))[0])
        if sure := [subtype for subtype, chance in chances.items() if chance >= MIN_TYPE_CHANCE]:
            kind, confidence = sure[0], chances[sure[0]]
    return Graphic(kind, _readings(kind, verifier) if verifier else {}, confidence)


def _readings(kind: str, verifier: Verifier) -> dict[str, tuple[str, ...]]:
    found = {key: text for key, question in QUESTIONS.get(kind, {}).items() if (text := verifier.read(question))}
    labels = verifier.read_list(LABELS) if kind in DIAGRAMS else ()
    if kind in ("pie chart", *DIAGRAMS) and (title := found.get("title")) and (" " not in title or title in labels):
        del found["title"]  # more likely the label of the slice or the box at the top
    if found.get("highest", "").lower() in {text.lower() for key, text in found.items() if key != "highest"}:
        del found["highest"]  # an axis's name, not a bar's
    return {key: (text,) for key, text in found.items()} | ({"labels": labels} if len(labels) > 1 else {})
