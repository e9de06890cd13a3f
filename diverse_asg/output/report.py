"""The HTML report: one file with its pictures inside, and no script."""

from __future__ import annotations

import base64
import math
from html import escape
from importlib.resources import files

from diverse_asg.errors import InputError
from diverse_asg.io.console import printable
from diverse_asg.photo import load_photo
from diverse_asg.result import Caption, Diversity, Result

THUMBNAIL = 480
COLOURS = 6  # classes c0 to c5 of report.css


def opening() -> str:
    style = files(__package__).joinpath("report.css").read_text("utf-8")
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
        f"<title>diverse-asg captions</title><style>{style}</style></head><body><main><h1>Captions</h1>"
        "<p>Point at a caption, or tab to it, to see its graph.</p>\n"
    )


def describe_diversity(diversity: Diversity) -> str:
    names = ("Div-1", "Div-2", "Self-CIDEr", "mBLEU-4")
    values = (diversity.div1, diversity.div2, diversity.self_cider, diversity.mbleu4)
    scores = (f"{name} {value:.2f}" for name, value in zip(names, values, strict=True) if value is not None)
    return "of the first five: " + ", ".join(scores)


def describe_confidence(caption: Caption) -> str:
    return "" if caption.confidence is None else f"{caption.confidence:.0%}"


def section(result: Result) -> str:
    try:
        thumbnail = base64.b64encode(load_photo(result.image).preview(THUMBNAIL)).decode()
    except InputError:  # moved since it was captioned
        thumbnail = ""
    captions = "".join(
        f'<li tabindex="0">{_words(c)}{_confidence(c)}{_drawing(c, result)}</li>' for c in result.captions
    )
    notes = "".join(f"<p>{escape(note)}</p>" for note in (describe_diversity(result.diversity), *result.notes))
    return (
        f'<section><h2>{escape(printable(result.image))}</h2><div class="photo"><img loading="lazy" '
        f'alt="{escape(result.captions[0].text)}" src="data:image/jpeg;base64,{thumbnail}">'
        f"<div><ol>{captions}</ol>{notes}</div></div></section>\n"
    )


def _words(caption: Caption) -> str:
    colours: dict[object, str] = {
        (entry.id,): f"c{index % COLOURS}" for index, entry in enumerate(caption.graph.objects)
    }
    spans = (
        " " * (word.word != "'s") + f'<span class="{colours.get(word.objects, "")}">{escape(word.word)}</span>'
        for word in caption.alignment
    )
    return f'<span title="{escape(caption.text)}">{"".join(spans).lstrip() or escape(caption.text)}</span>'


def _confidence(caption: Caption) -> str:
    return "" if caption.confidence is None else f" <small>(confidence {describe_confidence(caption)})</small>"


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
