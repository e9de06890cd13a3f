import json
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from diverse_asg import Graph
from diverse_asg.evaluation.graph_figure import lay_out

OBJECTS = [
    {"id": "a", "box": [10, 30, 70, 90], "attributes": 2, "label": "<b>R&D $x_1$"},
    {"id": "b", "box": [85, 5, 170, 60], "name": "circle"},
]
GRAPH = {"objects": OBJECTS, "relations": [{"subject": "a", "object": "b"}]}


def texts(path):
    return sorted(element.text for element in ElementTree.parse(path).iter("{http://www.w3.org/2000/svg}text"))


@pytest.fixture
def draw(cli, photo, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(content, *options):
        (tmp_path / "g.json").write_text(json.dumps(content))
        return cli("graph", photo, "--graph", "g.json", *options)

    return run


def test_a_given_graph_is_drawn_without_a_model(draw, tmp_path):
    assert (draw(GRAPH, "-o", "g.svg").status, draw([GRAPH, {"objects": OBJECTS[1:]}], "-o", "two.svg").status) == (
        0,
        0,
    )
    assert texts(tmp_path / "g.svg") == sorted(["<attr>", "<b>R&D $x_1$", "circle"] * 2 + ["<rel>"])
    assert texts(tmp_path / "two.svg").count("circle") == 3


def test_a_box_lies_on_its_thing_in_a_turned_photo(cli, tmp_path):
    upright, exif = Image.new("RGB", (200, 400), "black"), Image.Exif()
    upright.paste("blue", (40, 250, 160, 350))
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(tmp_path / "turned.png", exif=exif)
    (tmp_path / "g.json").write_text(json.dumps({"objects": [{"id": "a", "box": [30, 200, 170, 360]}]}))
    assert cli("graph", tmp_path / "turned.png", "--graph", tmp_path / "g.json", "-o", tmp_path / "g.PNG").status == 0
    pixels = np.asarray(Image.open(tmp_path / "g.PNG").convert("RGB"))
    blue = np.argwhere((pixels == (0, 0, 255)).all(-1))
    (top, left), (bottom, right) = blue.min(0), blue.max(0)
    unit, is_red = (right - left) / 120, (pixels == (0xD6, 0x27, 0x28)).all(-1)
    assert is_red[top, round(left - 10 * unit)] and is_red[round(bottom + 10 * unit), right]


def test_the_full_graph_is_drawn_with_its_likeliest_relations(cli, model, photo, tmp_path):
    full = json.loads(cli("graph", photo, "--model", model).out)
    assert cli("graph", photo, "--model", model, "-o", tmp_path / "g.svg").status == 0
    scores = sorted((relation["score"] for relation in full["relations"]), reverse=True)[: len(full["objects"])]
    assert [text for text in texts(tmp_path / "g.svg") if text[0] in "01"] == sorted(f"{s:.2f}" for s in scores)


@pytest.mark.parametrize(
    ("content", "options", "cause"),
    [
        (GRAPH, ["-o", "g.gif"], "must end in .json, .png, .svg or .pdf"),
        (GRAPH, [], "--graph is for drawing"),
        (GRAPH, ["-o", "photo.png", "--overwrite"], "is the photo itself"),
        ([GRAPH] * 9, ["-o", "g.png"], "at most 8"),
        ({"objects": [{"id": "a", "box": [500, 0, 600, 9]}]}, ["-o", "g.png"], "lies outside"),
    ],
)
def test_refusals(draw, tmp_path, content, options, cause):
    assert cause in draw(content, *options).err
    assert {path.name for path in tmp_path.iterdir()} == {"photo.png", "g.json"}


@given(st.lists(st.integers(0, 4), min_size=6, max_size=6), st.sets(st.tuples(*[st.integers(0, 5)] * 2), max_size=20))
def test_no_node_overlaps_another_or_is_crossed_by_an_arrow(attributes, links):
    objects = [{"id": at, "box": [0, 0, 9, 9], "attributes": count} for at, count in enumerate(attributes)]
    relations = [{"subject": a, "object": b} for a, b in links if a != b]
    graph = Graph.from_dict({"objects": objects, "relations": relations})
    layout = lay_out(graph, 1.0)
    assert (len(layout.nodes), len(layout.arrows)) == (graph.node_count, sum(attributes) + 2 * len(relations))
    nodes = np.array(
        [(n.x - n.width / 2, n.y - n.height / 2, n.x + n.width / 2, n.y + n.height / 2) for n in layout.nodes]
    )
    lines = [np.r_[np.minimum(*ends), np.maximum(*ends)] for arrow in layout.arrows for ends in pairwise(arrow)]
    for first, second in [*combinations(nodes, 2), *((line, node) for line in lines for node in nodes)]:
        assert (first[2:] < second[:2] + 1e-9).any() or (second[2:] < first[:2] + 1e-9).any()
