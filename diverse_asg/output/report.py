"""The HTML report: one file with its pictures inside, and no script."""

from __future__ import annotations

import base64
import math
import re
from html import escape
from importlib.resources import files

from diverse_asg.errors import InputError
from diverse_asg.io.console import printable
from diverse_asg.photo import load_photo
from diverse_asg.result import Caption, Diversity, Result

THUMBNAIL = 480
COLOURS = 6  # classes c0 to c5 of report.css
MEASURES = {
    "Div-1": "is the number of different words in a photo's first five captions, over all their words.",
    "Div-2": "is the same for pairs of words. For both, higher is more varied.",
    "Self-CIDEr": "is 0 if those captions all say the same, and 1 if they share nothing.",
    "mBLEU-4": "is how much each of them repeats the others' phrases. Lower is more varied.",
}


def opening() -> str:
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    measures = "".join(f"<div><dt>{name}</dt> <dd>{meaning}</dd></div>" for name, meaning in MEASURES.items())
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>diverse-asg captions</title><style>{style}</style></head><body><main><h1>Captions</h1>"
        f"<p>Point at a caption, tap it or tab to it, to see its graph.</p><dl>{measures}</dl>\n"
    )


def describe_diversity(diversity: Diversity) -> str:
    values = (diversity.div1, diversity.div2, diversity.self_cider, diversity.mbleu4)
    scores = (f"{name} {value:.2f}" for name, value in zip(MEASURES, values, strict=True) if value is not None)
    return "of the first five: " + ", ".join(scores)


def describe_confidence(caption: Caption) -> str:
    return "" if caption.confidence is None else f"{caption.confidence:.0%}"


def section(result: Result, thumbnail: str) -> str:
    captions = "".join(f'<li tabindex="0">{_words(c)}{_remarks(c)}{_drawing(c, result)}</li>' for c in result.captions)
    summary = describe_diversity(result.diversity) if result.captions else "This photo has no captions."
    notes = "".join(f"<p>{escape(note)}</p>" for note in (summary, *result.notes))
    return (
        f'<section><h2>{escape(printable(result.image))}</h2><div class="photo">{_picture(result, thumbnail)}'
        f"<div>{captions and f'<ol>{captions}</ol>'}{notes}</div></div></section>\n"
    )


def thumbnail_of(image: str) -> str:
    """A JPEG in base64, or nothing for a photo that is gone."""
    try:
        return base64.b64encode(load_photo(image).preview(THUMBNAIL)).decode()
    except InputError:
        return ""


def _picture(result: Result, thumbnail: str) -> str:
    description = result.captions[0].text if result.captions else printable(result.image)
    return (
        f'<img loading="lazy" width="{result.width}" height="{result.height}" alt="{escape(description)}" '
        f'src="data:image/jpeg;base64,{escape(thumbnail)}">'
    )


def _words(caption: Caption) -> str:
    colours: dict[object, str] = {
        (entry.id,): f"c{index % COLOURS}" for index, entry in enumerate(caption.graph.objects)
    }
    if "".join(word.word for word in caption.alignment).replace(" ", "") != caption.text.replace(" ", ""):
        return f"<span>{escape(caption.text)}</span>"  # a person typed it, or changed it in the file
    spans = (
        " " * (not re.match(r"'s\b", word.word))
        + f'<span class="{colours.get(word.objects, "")}">{escape(word.word)}</span>'
        for word in caption.alignment
    )
    return f'<span title="{escape(caption.text)}">{"".join(spans).lstrip()}</span>'


def _remarks(caption: Caption) -> str:
    remarks = [f"confidence {describe_confidence(caption)}"] * (caption.confidence is not None)
    return "".join(f" <small>({remark})</small>" for remark in remarks + ["edited"] * caption.edited)


def _drawing(caption: Caption, result: Result) -> str:
    shapes, centres, unit = [], [], max(result.width, result.height) / 40
    for index, entry in enumerate(caption.graph.objects):
        x1, y1, x2, y2 = entry.box
        centres.append(((x1 + x2) / 2, (y1 + y2) / 2))
        dots = (
            f'<circle cx="{x1 + unit * (k + 1):.1f}" cy="{y1 + unit:.1f}" r="{unit / 3:.1f}"/>'
            for k in range(entry.attributes)
        )
        box = f'<rect x="{x1:.1f}" y="{y1:.1f}" width="{x2 - x1:.1f}" height="{y2 - y1:.1f}"/>'
        shapes.append(f'<g class="c{index % COLOURS}">{box}{"".join(dots)}</g>')
    for subject, target in caption.graph.links:
        (x1, y1), (x2, y2) = centres[subject], centres[target]
        back = math.atan2(y1 - y2, x1 - x2)
        barbs = (
            f"{x2 + unit * math.cos(back + turn):.1f} {y2 + unit * math.sin(back + turn):.1f}" for turn in (-0.5, 0.5)
        )
        shapes.append(f'<path d="M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}M{f"L{x2:.1f} {y2:.1f}L".join(barbs)}"/>')
    view = f'viewBox="0 0 {result.width} {result.height}" preserveAspectRatio="xMinYMin meet"'
    return f'<svg {view} aria-hidden="true">{"".join(shapes)}</svg>'
