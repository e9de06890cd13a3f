import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.decoders.people import PEOPLE, guesses_origin


@pytest.mark.parametrize(
    ("caption", "guesses"),
    [
        ("a young asian man", True),
        ("an asian young woman in a hat", True),
        ("a black man", True),
        ("a brown jockey on a horse", True),
        ("two white little girls", True),
        ("a group of muslims", True),
        ("a man who is french", True),
        ("a woman in a room with a black face", True),
        ("a man with dark wrinkled skin", True),
        ("a dark colored guitarist on a stage", True),
        ("a light-colored young woman", True),
        ("a black soccer player", True),
        ("a white female police officer", True),
        ("a black and white tennis player", True),
        ("a brown smiling young street vendor", True),
        ("a yellow-brown construction worker", True),
        ("a blue skier", True),
        ("two white pastry chefs", True),
        ("a player who is black", True),
        ("a man in black and children", False),
        ("a blonde woman", False),
        ("a red-haired tennis player", False),
        ("a white dog with a man", False),
        ("a dark colored guitar held by a man", False),
        ("a sheep with a black face", False),
        ("a woman in a white face mask", False),
        ("a man eating french fries", False),
        ("a german shepherd with a man", False),
        ("a man in a black shirt", False),
        ("a black and white photo of a woman", False),
    ],
)
def test_guesses_origin(caption, guesses):
    assert guesses_origin(caption.split()) == guesses


@given(
    st.sampled_from(["black", "white", "brown", "yellow", "red", "tan", "dark"]),
    st.lists(st.sampled_from(["soccer", "young", "tall", "smiling", "professional", "ice", "hockey"]), max_size=5),
    st.sampled_from(sorted(PEOPLE)),
)
def test_a_colour_never_attaches_to_a_person_whatever_stands_between(colour, between, person):
    assert guesses_origin(["a", colour, *between, person, "on", "a", "field"])
