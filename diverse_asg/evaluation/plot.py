"""The page that every figure is drawn on, and the plots of `evaluate`."""

from __future__ import annotations

import math
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from diverse_asg.io.console import note, printable
from diverse_asg.io.files import replacing

if TYPE_CHECKING:
    from diverse_asg.evaluation.relations import Ranking

STYLE: Any = {
    "text.parse_math": False,  # a `$` in a user's name stays text
    "text.usetex": False,
    "svg.fonttype": "none",  # text stays editable
    "pdf.fonttype": 42,  # many publishers refuse Type 3 fonts
}
DPI = 200
Row = Mapping[str, Any]
PANEL_WIDTH, PANEL_HEIGHT, LEGEND_LINE = 4.6, 3.8, 0.22  # inches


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


def plot_diversity(sources: Mapping[str, Sequence[Row]], path: Path) -> None:
    """A panel for each source, and a curve for each method through its levels of `--diversity`."""
    curves = {source: _curves(rows) for source, rows in sources.items()}
    legend_lines = math.ceil(max(map(len, curves.values())) / len(sources))
    with figure_in(
        path, PANEL_WIDTH * len(sources), PANEL_HEIGHT + LEGEND_LINE * legend_lines, "constrained"
    ) as figure:
        colours, handles = dict[tuple[str, str], str](), {}
        for axes, (source, rows) in zip(
            figure.subplots(1, len(sources), squeeze=False)[0], sources.items(), strict=True
        ):
            for label, points in curves[source].items():
                colour = colours.setdefault((points[0]["model"], points[0]["name"]), f"C{len(colours)}")
                handles[label] = _draw_curve(axes, points, colour)
            axes.set(xlabel="Self-CIDEr (more varied \u2192)", ylabel="CIDEr-D, mean of the first five")
            axes.set_title(f"{source} ({rows[0]['photos']} photos)")
            axes.grid(alpha=0.25)
        if handles:
            figure.legend(
                [*handles.values()], [*handles], loc="outside lower center", ncols=len(sources), frameon=False
            )


def _curves(rows: Sequence[Row]) -> dict[str, list[Row]]:
    curves = defaultdict(list)
    for row in rows:
        if row["self_cider"] is not None and row["cider_mean5"] is not None:
            kind = " (graphs)" if row["uses_graphs"] else "" if row["diversity"] is None else " + selection"
            curves[printable(f"{row['model']}: {row['name']}{kind}")].append(row)
    return curves


def _draw_curve(axes: Axes, points: Sequence[Row], colour: str) -> Any:
    x, y = ([point[key] for point in points] for key in ("self_cider", "cider_mean5"))
    style: dict[str, Any] = {"color": colour, "marker": "o", "markersize": 4}
    if points[0]["uses_graphs"]:
        low, high = zip(*(point["intervals"]["cider_mean5"] for point in points), strict=True)
        axes.vlines(x, low, high, color=colour, alpha=0.4, linewidth=1)
        style |= {"linewidth": 2.4, "zorder": 3}
    elif points[0]["name"] == "people":
        style |= {"color": "black", "marker": "*", "markersize": 13, "linestyle": "none"}
    elif points[0]["diversity"] is None:
        style |= {"marker": "x", "markersize": 7, "linestyle": "none"}
    else:
        style |= {"linestyle": "--", "linewidth": 1}
    return axes.plot(x, y, **style)[0]


def plot_precision_recall(groups: Mapping[str, Sequence[tuple[Row, Ranking]]], path: Path) -> None:
    """A panel for each source and kind of boxes, and a curve for each classifier."""
    across = min(len(groups), 2)
    down = math.ceil(len(groups) / across)
    with figure_in(path, PANEL_WIDTH * across, PANEL_HEIGHT * down, "constrained") as figure:
        for number, (title, group) in enumerate(groups.items(), 1):
            axes, handles = figure.add_subplot(down, across, number), {}
            for at, (row, ranking) in enumerate(group):
                if row["ap"] is not None:
                    precision, recall = ranking.curve()
                    [line] = axes.step([0, *recall], [precision[0], *precision], color=f"C{at}", where="pre")
                    handles[f"{printable(row['model'])} (AP {row['ap']:.3f})"] = line
            chance = group[0][0]["chance"]
            handles[f"chance ({chance:.3f})"] = axes.axhline(chance, color="grey", linestyle=":")
            axes.set(xlabel="Recall", ylabel="Precision", xlim=(0, 1), ylim=(0, 1.02), title=title)
            axes.grid(alpha=0.25)
            axes.legend([*handles.values()], [*handles], loc="upper right", fontsize="small")
