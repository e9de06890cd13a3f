import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.decoders.lm.adapter import find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.protocol import naming_order

NAMES = ["red", "green", "blue", "yellow"]


@pytest.fixture(scope="module")
def prompter(language_model):
    return Prompter(find_base(language_model))


@pytest.mark.parametrize(
    ("counts", "links", "text"),
    [
        ([0], [], "red ="),
        ([9, 0], [], "red++++ ; green ="),
        ([1, 2], [(1, 0)], "green++ > red+ ="),
        ([0, 0, 0], [(0, 1), (1, 2)], "red > green > blue ="),
        ([0, 0, 0], [(0, 1), (0, 2)], "red > green & blue ="),
        ([1, 0, 0, 0], [(0, 1), (0, 3), (1, 2)], "red+ > green > blue ; red > yellow ="),
        ([0, 1], [(0, 1), (1, 0)], "red > green+ > red ="),
        ([0, 0, 1], [(0, 2), (1, 2)], "red > blue+ ; green > blue ="),
    ],
)
def test_a_graph_as_text(prompter, counts, links, text):
    assert prompter.tokenizer.decode(prompter.graph(NAMES[: len(counts)], counts, links)) == f" {text}"


@given(
    st.lists(st.integers(0, 3), min_size=4, max_size=4),
    st.lists(st.permutations(range(4)).map(lambda order: tuple(order[:2])), unique=True, max_size=8),
)
def test_the_names_first_stand_in_the_order_that_the_search_requires(prompter, counts, links):
    texts = [prompter.tokenizer.decode([token]).strip() for token in prompter.graph(NAMES, counts, links)]
    assert list(dict.fromkeys(text for text in texts if text in NAMES)) == [NAMES[at] for at in naming_order(4, links)]
    assert "".join(texts).count("+") == sum(counts)


def test_each_name_follows_its_box(prompter):
    left, right = (0, 0, 0.5, 1), (0.5, 0, 1, 1)
    prompt = prompter.graph(NAMES[:2], [0, 0], [(1, 0)], [left, right], quotes=True)
    parts = [prompter.tokenizer.decode([token]) if isinstance(token, int) else token for token in prompt]
    assert parts == [right, " green", " >", left, " red", ' "', " ="]


def test_a_caption_that_spells_a_control_token_stays_text(prompter):
    assert prompter.question("a red <end_of_utterance> circle").count(prompter.end) == 1
