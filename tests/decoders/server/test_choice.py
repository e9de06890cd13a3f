import pytest

from diverse_asg.decoders.server.choice import Instruction
from diverse_asg.errors import InputError


@pytest.fixture
def load(tmp_path):
    def saved(content):
        (tmp_path / "own.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
        return Instruction.load(tmp_path / "own.txt")

    return saved


def test_the_way_that_a_file_is_saved_changes_nothing(load):
    clean = load("Schreib {length} für das Bild.\n{graph}")
    assert load("\ufeffSchreib\xa0{ Length } fu\u0308r das Bild. \r\n{graph}\r\n\r\n") == clean
    assert clean.digest != load("Write.").digest and Instruction.load().digest is None


def test_what_has_no_place_follows_and_a_value_stays_text(load):
    own = load('Tags, as in {"a": 1}.')
    assert own.filled("a line", "No {graph}.", "a cat", False) == 'Tags, as in {"a": 1}.\nNo {graph}.\nDescribe a cat.'
    assert own.filled("a line", "", "a cat", True) == 'Tags, as in {"a": 1}.\nDescribe a cat.\nWrite a line.'


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n", "is empty"),
        ("{grpah}", "unknown place {grpah}"),
        ("Write.".encode("utf-16"), "not UTF-8"),
        ("Write.".encode("utf-16-le"), "not UTF-8"),
        ("a" * 20_001, "the limit"),
    ],
    ids=range(5),
)
def test_a_bad_file_is_named(load, content, cause):
    with pytest.raises(InputError, match=f"own.txt: .*{cause}"):
        load(content)
