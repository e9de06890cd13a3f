"""The page that every figure is drawn on."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from diverse_asg.io.console import note
from diverse_asg.io.files import replacing

STYLE: Any = {
    "text.parse_math": False,  # a `$` in a user's name stays text
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays editable
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
}
DPI = 200


@contextmanager
def figure_in(path: Path, width: float, height: float, layout: Any = None) -> Iterator[Figure]:
    """A figure of this size in inches, which is saved in the format that the path's suffix names."""
    with matplotlib.rc_context(STYLE), warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        figure = Figure((width, height), layout=layout)
        yield figure
        with replacing(path) as scratch:
            figure.savefig(scratch, format=path.suffix[1:].lower(), dpi=DPI, bbox_inches="tight")
    if path.suffix.lower() != ".svg" and any("missing from" in str(warning.message) for warning in caught):
        note(f"note: {path}: the font lacks some letters; an .svg file uses the viewer's fonts")
