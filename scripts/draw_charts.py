"""Draws charts whose type, title, axes and highest label are known, to measure how well charts are read.

python scripts/draw_charts.py FOLDER --split test
"""

from __future__ import annotations

import argparse
import io
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from random import Random

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

KINDS = ("bar chart", "horizontal bar chart", "line chart", "pie chart", "scatter plot")
SIZES = ((640, 480), (800, 450), (500, 500), (1000, 600), (480, 360), (900, 420))
MEASURES = """Revenue, Sales, Profit, Visitors, Rainfall, Downloads, Orders, Energy use, Exports, Complaints, Spending,
    Attendance, Response time, Test scores, Water use, Subscribers, Donations, Emissions, Repairs, Bookings"""
LABELS = {
    "Quarter": "Q1 Q2 Q3 Q4",
    "Month": "Jan Feb Mar Apr May Jun",
    "Year": "2019 2020 2021 2022 2023 2024",
    "Day": "Mon Tue Wed Thu Fri",
    "Region": "North South East West Central",
    "Country": "Brazil Canada France India Japan Kenya",
    "City": "Oslo Lima Cairo Dublin Seoul Austin",
    "Team": "Design Legal Support Finance Research",
    "Product": "Laptops Phones Tablets Cameras Printers",
}
TIMES = ("Quarter", "Month", "Year", "Day")
CAUSES = ("Age", "Price", "Distance (km)", "Temperature", "Hours", "Budget", "Staff")
TITLES = ("{y} by {x}", "Average {y} per {x}", "{y} in {year}", "Total {y} {year}", "Our {y} at a glance", "{y} report")


@dataclass(frozen=True)
class Split:
    seed: int
    count: int
    untitled: float  # the share of charts without a title
    styles: tuple[str, ...]


SPLITS = {
    "val": Split(1, 50, 1 / 3, ("bmh", "seaborn-v0_8-white", "Solarize_Light2", "grayscale", "tableau-colorblind10")),
    "test": Split(2, 30, 0, ("default", "ggplot", "dark_background", "fivethirtyeight", "seaborn-v0_8", "classic")),
}


@dataclass(frozen=True)
class Truth:
    """None stands for what the chart does not show."""

    kind: str
    title: str | None
    x_axis: str | None
    y_axis: str | None
    highest: str | None
    labels: tuple[str, ...]


def draw_charts(split: str) -> Iterator[tuple[Image.Image, Truth]]:
    """The same charts each time, with the kinds in turn."""
    chosen = SPLITS[split]
    random = Random(chosen.seed)
    for number in range(chosen.count):
        with matplotlib.style.context(["default", random.choice(chosen.styles)]):
            width, height = random.choice(SIZES)
            figure, file = Figure((width / 100, height / 100), layout="constrained"), io.BytesIO()
            truth = _draw(figure.subplots(), KINDS[number % len(KINDS)], random.random() >= chosen.untitled, random)
            figure.savefig(file, dpi=100)
        yield Image.open(file).convert("RGB"), truth


def _draw(axes: Axes, kind: str, has_title: bool, random: Random) -> Truth:
    measure = random.choice(MEASURES.split(",")).strip()
    category = random.choice(CAUSES if kind == "scatter plot" else TIMES if kind == "line chart" else list(LABELS))
    labels = LABELS.get(category, "").split()[: random.randint(4, 6)]
    scale, colour = random.choice((1, 5, 40)), f"C{random.randrange(3)}"
    values = [scale * value for value in random.sample(range(4, 25, 2), len(labels))]
    if kind == "bar chart":
        axes.bar(labels, values, color=colour)
    elif kind == "horizontal bar chart":
        axes.barh(labels, values, color=colour)
    elif kind == "line chart":
        axes.plot(labels, values, color=colour, marker=random.choice(("", "o")))
    elif kind == "pie chart":
        axes.pie(values, labels=labels, autopct=random.choice((None, "%d%%")), startangle=random.randrange(360))
    else:
        xs, slope = [random.uniform(10, 60) for _ in range(random.randint(20, 80))], random.uniform(-1, 1)
        axes.scatter(xs, [scale * random.gauss(90 + slope * x, 8) for x in xs], color=colour)

    x_axis = y_axis = title = None
    if kind != "pie chart" and random.random() < 0.75:
        x_axis, y_axis = (measure, category) if kind == "horizontal bar chart" else (category, measure)
        axes.set(xlabel=x_axis, ylabel=y_axis)
    if has_title:
        title = random.choice(TITLES).format(y=measure, x=category.split()[0], year=random.randint(2015, 2025))
        title = random.choice((str.capitalize, str.title))(title)
        axes.set_title(title, fontsize=random.randint(12, 20), loc=random.choice(("center", "center", "left")))
    highest = labels[values.index(max(values))] if labels else None
    return Truth(kind.removeprefix("horizontal "), title, x_axis, y_axis, highest, tuple(labels))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="gets the pictures, and charts.jsonl with the truth of each")
    parser.add_argument("--split", choices=SPLITS, default="val")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    with (arguments.folder / "charts.jsonl").open("w", encoding="utf-8") as rows:
        for number, (picture, truth) in enumerate(draw_charts(arguments.split)):
            picture.save(arguments.folder / (name := f"{number:02}.png"))
            print(json.dumps({"photo": name, **asdict(truth)}), file=rows)


if __name__ == "__main__":
    main()
