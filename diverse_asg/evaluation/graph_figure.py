"""A photo with its boxes, beside its graphs as ASG2Caption's paper draws them.

An object is a rectangle in the colour of its box, an attribute an ellipse, and a relationship a diamond. Lengths are in
inches, and y points down.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, count, cycle
from pathlib import Path
from typing import Literal

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Ellipse, FancyArrowPatch, Polygon, Rectangle
from matplotlib.path import Path as Polyline
from matplotlib.patheffects import withStroke
from matplotlib.textpath import text_to_path

from diverse_asg.evaluation.plot import figure_in
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.io.console import printable
from diverse_asg.photo import Photo
from diverse_asg.text import MAX_LABEL
from diverse_asg.vision.boxes import Box

Point = tuple[float, float]
NODE_WIDTH, NODE_HEIGHT = 0.62, 0.32  # of an attribute or a relationship
GAP, ARROW, SPACE, PORT = 0.4, 0.36, 0.08, 0.09
COLOURS = (
    "#d62728 #009e73 #e08a00 #1f77b4 #9467bd #d94fa8 #8c564b #0aa3b8 #8a8f00 #393b79 #6b6b6b #1b6b2a #7b1fa2".split()
)
FONT_SIZE = 10  # points
MARGIN, PHOTO_HEIGHTS, MAX_PHOTO_WIDTH = 0.2, (3.0, 7.0), 9.0  # inches


@dataclass(frozen=True)
class PlacedNode:
    role: Literal["object", "attribute", "relation"]
    index: int  # in the graph's relations or, for the other roles, in its objects
    x: float  # of its centre
    y: float
    width: float = NODE_WIDTH
    height: float = NODE_HEIGHT


@dataclass(frozen=True)
class Layout:
    nodes: list[PlacedNode]
    arrows: list[list[Point]]

    @property
    def width(self) -> float:
        return max(node.x + node.width / 2 for node in self.nodes)

    @property
    def height(self) -> float:
        return max(node.y + node.height / 2 for node in self.nodes)


def lay_out(graph: Graph, object_width: float) -> Layout:
    """Objects stand in a column, with their attributes on the left.

    A relationship lies on the right, in a vertical lane and level with a gap between two objects, so that no arrow runs
    through a node.
    """
    links, lanes = graph.links, _lanes(graph.links)
    ports = [_ports(at, links, lanes) for at in range(len(graph.objects))]
    heights = [max(NODE_HEIGHT + SPACE, PORT * (len(attached) + 1)) for attached in ports]
    rows = [max(h, entry.attributes * (NODE_HEIGHT + SPACE)) for h, entry in zip(heights, graph.objects, strict=True)]
    tops = list(accumulate((row + GAP for row in rows), initial=0.0))
    left = NODE_WIDTH + ARROW if any(entry.attributes for entry in graph.objects) else 0
    right = left + object_width

    nodes, arrows, ends = [], [], dict[tuple[int, int], float]()
    for at, entry in enumerate(graph.objects):
        middle = tops[at] + rows[at] / 2
        nodes.append(PlacedNode("object", at, (left + right) / 2, middle, object_width, heights[at]))
        for y in _spread(middle, entry.attributes, NODE_HEIGHT + SPACE):
            nodes.append(PlacedNode("attribute", at, NODE_WIDTH / 2, y))
            arrows.append([(left, middle), (NODE_WIDTH, y)])
        levels = _spread(middle, len(ports[at]), heights[at] / (len(ports[at]) + 1))
        ends |= {(at, link): y for link, y in zip(ports[at], levels, strict=True)}
    for link, (subject, target) in enumerate(links):
        x, y = right + ARROW + lanes[link] * (NODE_WIDTH + SPACE), tops[(subject + target + 1) // 2] - GAP / 2
        tip = NODE_HEIGHT / 2 if subject < target else -NODE_HEIGHT / 2
        nodes.append(PlacedNode("relation", link, x, y))
        arrows.append([(right, ends[subject, link]), (x, ends[subject, link]), (x, y - tip)])
        arrows.append([(x, y + tip), (x, ends[target, link]), (right, ends[target, link])])
    return Layout(nodes, arrows)


def _lanes(links: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Each link takes the nearest lane that is free between its ends. Short ones choose first, so few arrows cross."""
    lanes, taken = {}, set[tuple[int, int]]()
    for link in sorted(range(len(links)), key=lambda at: abs(links[at][0] - links[at][1])):
        gaps = range(*sorted(links[link]))
        lanes[link] = next(lane for lane in count() if taken.isdisjoint((lane, gap) for gap in gaps))
        taken.update((lanes[link], gap) for gap in gaps)
    return lanes


def _ports(at: int, links: Sequence[tuple[int, int]], lanes: dict[int, int]) -> list[int]:
    """The links of one object from its top down: those that run up, nearest lane first, then those that run down."""
    up, down = ([link for link, ends in enumerate(links) if end(ends) == at] for end in (max, min))
    return [*sorted(up, key=lanes.__getitem__), *sorted(down, key=lanes.__getitem__, reverse=True)]


def _spread(middle: float, number: int, step: float) -> list[float]:
    return [middle + (at - (number - 1) / 2) * step for at in range(number)]


def draw_graphs(photo: Photo, graphs: Sequence[Graph], path: Path) -> None:
    """Objects that have one box have one colour in all graphs."""
    objects = {entry.box: entry for graph in reversed(graphs) for entry in graph.objects}
    boxes = dict.fromkeys(entry.box for graph in graphs for entry in graph.objects)
    colours = dict(zip(boxes, cycle(COLOURS)))
    with figure_in(path, 1, 1) as figure:
        layouts = [lay_out(graph, max(map(_width, graph.objects))) for graph in graphs]
        tallest = max(layout.height for layout in layouts) + 2 * MARGIN
        scale = min(min(max(tallest, PHOTO_HEIGHTS[0]), PHOTO_HEIGHTS[1]) / photo.height, MAX_PHOTO_WIDTH / photo.width)
        widths = [scale * photo.width, *(layout.width + 2 * MARGIN for layout in layouts)]
        height = max(tallest, scale * photo.height)
        figure.set_size_inches(sum(widths) + MARGIN * len(graphs), height)
        spacing = MARGIN * len(widths) / sum(widths)
        grid = figure.add_gridspec(
            1, len(widths), left=0, right=1, bottom=0, top=1, wspace=spacing, width_ratios=widths
        )
        _draw_photo(figure.add_subplot(grid[0]), photo, [objects[box] for box in boxes], colours, scale)
        for at, (graph, layout) in enumerate(zip(graphs, layouts, strict=True), 1):
            axes, above = figure.add_subplot(grid[at]), (height - layout.height) / 2
            axes.set(xlim=(-MARGIN, layout.width + MARGIN), ylim=(height - above, -above), xticks=[], yticks=[])
            axes.spines[:].set(linestyle="--", visible=len(graphs) > 1)
            _draw_graph(axes, graph, layout, colours)


def _draw_photo(
    axes: Axes, photo: Photo, objects: Sequence[GraphObject], colours: Mapping[Box, str], scale: float
) -> None:
    """`scale` is in inches a pixel."""
    axes.imshow((photo.canvas or photo).image, extent=(0, photo.width, photo.height, 0))
    axes.set_axis_off()
    line, tags = 0.2 / scale, list[Box]()
    for entry in objects:
        (x1, y1, x2, y2), colour = entry.box, colours[entry.box]
        outline = Rectangle((x1, y1), x2 - x1, y2 - y1, fill=False, edgecolor=colour, linewidth=2, clip_on=False)
        axes.add_patch(outline).set_path_effects([withStroke(linewidth=3.2, foreground="white")])
        width = _width(entry) / scale
        x, y = max(0, min(x1, photo.width - width)), max(0, y1 - line)
        for left, top, right, bottom in sorted(tags, key=lambda tag: tag[1]):  # it goes below the tags in its way
            if x < right and left < x + width and y < bottom and top < y + line:
                y = bottom
        tags.append((x, y, x + width, y + line))
        axes.add_patch(Rectangle((x, y), width, line, facecolor=colour, clip_on=False, zorder=2))
        axes.text(x + width / 2, y + line / 2, _title(entry), color="white", size=FONT_SIZE, ha="center", va="center")


def _draw_graph(axes: Axes, graph: Graph, layout: Layout, colours: Mapping[Box, str]) -> None:
    for points in layout.arrows:
        axes.add_patch(FancyArrowPatch(path=Polyline(points), arrowstyle="-|>", mutation_scale=9, color="black"))
    for node in layout.nodes:
        text, size = _draw_node(axes, graph, node, colours), FONT_SIZE - 2 * (node.role != "object")
        axes.text(node.x, node.y, text, size=size, ha="center", va="center")


def _draw_node(axes: Axes, graph: Graph, node: PlacedNode, colours: Mapping[Box, str]) -> str:
    """Returns its text."""
    x, y, across, down = node.x, node.y, node.width / 2, node.height / 2
    if node.role == "attribute":
        axes.add_patch(Ellipse((x, y), node.width, node.height, fill=False))
        return "<attr>"
    if node.role == "relation":
        axes.add_patch(Polygon([(x - across, y), (x, y - down), (x + across, y), (x, y + down)], fill=False))
        return "<rel>" if (score := graph.relations[node.index].score) is None else f"{score:.2f}"
    entry = graph.objects[node.index]
    shape = Rectangle((x - across, y - down), node.width, node.height, edgecolor=colours[entry.box], linewidth=1.5)
    axes.add_patch(shape).set_facecolor(to_rgba(colours[entry.box], 0.3))
    return _title(entry)


def _title(entry: GraphObject) -> str:
    title = printable(entry.label or entry.name or entry.id)
    return title if len(title) <= MAX_LABEL else title[: MAX_LABEL - 1] + "\u2026"


def _width(entry: GraphObject) -> float:
    """Of its title with a margin, in inches."""
    points, _, _ = text_to_path.get_text_width_height_descent(_title(entry), FontProperties(size=FONT_SIZE), False)
    return max(NODE_WIDTH / 2, points / 72 + MARGIN)
