import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg import Graph, InputError
from diverse_asg.graph import read_graphs

A, B = {"id": "a", "box": [0, 0, 10, 10]}, {"id": "b", "box": [5, 5, 20, 20], "attributes": 1}


@st.composite
def graphs(draw):
    count = draw(st.integers(1, 6))
    objects = [{"id": str(n), "box": [n, 0, n + 1.5, 2], "attributes": draw(st.integers(0, 3))} for n in range(count)]
    pairs = draw(st.sets(st.tuples(*[st.integers(0, count - 1)] * 2)))
    return Graph(objects=objects, relations=[{"subject": a, "object": b} for a, b in sorted(pairs) if a != b])


@given(graphs())
def test_round_trips(graph):
    assert Graph.from_dict(json.loads(graph.to_json())) == graph == Graph.from_networkx(graph.to_networkx())


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ({"objects": []}, "at least one"),
        ({"objects": [A], "relations": [{"subject": "a", "object": "z"}]}, r"relations\[0\].*'z'"),
        ({"objects": [A, {**B, "atributes": 2}]}, r"objects\[1\].atributes: unknown key"),
        ({"objects": [A, {**B, "box": [9, 5, 2, 20]}]}, "'b' is inside out"),
        ({"objects": [{**A, "attributes": 64}]}, "65 nodes.*64"),
        ({"objects": [A, A]}, "used twice"),
        ({"objects": [A], "version": 2}, "version"),
    ],
)
def test_errors_name_the_entry(content, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_dict(content)


def test_a_file_saved_on_windows(tmp_path):
    (tmp_path / "g.json").write_text(json.dumps({"objects": [A, B]}, indent=1), "utf-8-sig", newline="\r\n")
    assert read_graphs(tmp_path / "g.json") == [Graph(objects=[A, B])]
    (tmp_path / "g.json").write_text(json.dumps({"objects": [A, B]}), "utf-16")
    with pytest.raises(InputError, match="save it as UTF-8"):
        read_graphs(tmp_path / "g.json")


def test_a_box_a_little_outside_is_clipped_and_one_wholly_outside_refused():
    assert Graph(objects=[B]).clipped(18, 30).objects[0].box == (5, 5, 18, 20)
    with pytest.raises(InputError, match="'b' lies outside"):
        Graph(objects=[B]).clipped(4, 4)


@pytest.mark.parametrize(("links", "start"), [([], "a"), (["ba"], "b"), (["ba", "ab"], "a")])
def test_start(links, start):
    assert Graph(objects=[A, B], relations=[{"subject": s, "object": o} for s, o in links]).start.id == start
