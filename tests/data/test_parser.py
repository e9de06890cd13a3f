import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.data.parser import CaptionParser
from diverse_asg.evaluation.parser import tuples_of
from diverse_asg.text import tokenize

pytestmark = pytest.mark.parser


@pytest.fixture(scope="module")
def parser():
    return CaptionParser()


@pytest.mark.parametrize(
    ("text", "facts"),
    [
        ("", []),
        ("A brown dog catches a frisbee.", ["dog", "frisbee", "dog/brown", "dog/catch/frisbee"]),
        ("a man in a red shirt", ["man", "shirt", "shirt/red", "man/in/shirt"]),
        ("A car in front of a house", ["car", "house", "car/in front of/house"]),
        ("a table with a cup and a plate", ["table", "cup", "plate", "table/with/cup", "table/with/plate"]),
    ],
)
def test_graphs(parser, text, facts):
    assert tuples_of(next(parser.parse([text]))) == {tuple(fact.split("/")) for fact in facts}


@given(st.lists(st.sampled_from("a the dog 's red and , . ; of group on top runs is café 2".split()), max_size=12))
def test_any_words_give_a_sound_graph(parser, words):
    [caption] = parser.parse([" ".join(words)])
    assert caption.words == tokenize(" ".join(words))
    assert all(0 <= at < len(caption.words) for entry in caption.objects for at in (*entry.noun, *entry.attributes))
    assert all(a != b and max(a, b) < len(caption.objects) for a, b in caption.links)


def test_evaluate_parser(cli, tmp_path):
    (tmp_path / "f.csv").write_text('caption,scene_graph\na cat on a bed,"( cat , on , bed ) , ( cat , is , old )"\n')
    report = json.loads(cli("evaluate", "parser", tmp_path / "f.csv", "--format", "json").out)
    assert report["tuple_f"] == pytest.approx(100 * 6 / 7)
