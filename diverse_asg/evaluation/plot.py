"""Accuracy against diversity, one panel a source."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import Any

from diverse_asg.errors import require


def plot_diversity(report: dict[str, Any], path: Path) -> None:
    sources = report["sources"]
    figure = require("matplotlib.figure", extra="train").Figure((4.3 * len(sources), 4.4), layout="constrained")
    panels = figure.subplots(1, len(sources), squeeze=False)[0]
    for axes, (source, rows) in zip(panels, sources.items(), strict=True):
        curves, colours = defaultdict(list), dict[str, str]()
        for row in rows:
            if row["self_cider"] is not None and row["cider_mean5"] is not None:
                curves[row["name"], row["diversity"] is not None].append(row)
        for (name, selected), points in curves.items():
            style = {"color": colours.setdefault(name, f"C{len(colours)}"), "marker": "o", "markersize": 4}
            x, y = ([point[key] for point in points] for key in ("self_cider", "cider_mean5"))
            if name == "people":
                style |= {"color": "black", "marker": "*", "markersize": 13, "linestyle": "none"}
            elif points[0]["uses_graphs"]:
                low, high = zip(*(point["intervals"]["cider_mean5"] for point in points), strict=True)
                axes.fill_between(x, low, high, color=style["color"], alpha=0.1, linewidth=0)
                style |= {"linewidth": 2.4, "zorder": 3}
            else:
                style |= (
                    {"linestyle": "--", "linewidth": 1}
                    if selected
                    else {"marker": "x", "markersize": 7, "linestyle": "none"}
                )
            label = name + (" (graphs)" if points[0]["uses_graphs"] else " + selection" if selected else "")
            axes.plot(x, y, label=label, **style)
        axes.set_title(f"{source} ({rows[0]['photos']} photos)", parse_math=False)
        axes.set(xlabel="Self-CIDEr (more varied \u2192)", ylabel="CIDEr-D, mean of the first five")
        axes.grid(alpha=0.25)
    figure.legend(
        *panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2 * len(sources), frameon=False
    )
    figure.savefig(path, dpi=110)
