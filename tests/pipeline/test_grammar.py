import pytest

from diverse_asg.decoders.lstm.decoder import TUNING
from diverse_asg.pipeline.grammar import grammar_errors, repeats
from diverse_asg.text import tokenize


@pytest.mark.parametrize(
    ("caption", "count"),
    [
        ("a boy in blue shorts", 0),
        ("a pair of glasses on a table", 0),
        ("a boy in a blue shorts", 1),
        ("a front view of a wardrobes in a room", 1),
        ("a gondola with a dark blue water", 1),
        ("a water bottle and a sports car", 0),
        ("a dog drinks water", 0),
        ("a man reads a book", 0),
        ("a banner that says slow down", 1),
        ("an orange sits on a canvas", 0),
        ("a men's room", 0),
        ("a cat on it's side", 1),
        ("grass in a grassy field", 1),
        ("a man with his arms raised", 0),
        ("a man with his arms", 1),
        ("a boat on a large body of water", 0),
        ("a boat on a large body", 1),
    ],
)
def test_grammar_errors(caption, count):
    assert grammar_errors(tokenize(caption), TUNING.error_pattern) == count


@pytest.mark.parametrize(
    ("caption", "count"),
    [
        ("a surfer on a surfboard", 0),
        ("a baseball player at a base near a basket", 0),
        ("a black dog and a white dog", 0),
        ("a dog chases another dog", 0),
        ("a black dog and a black dog", 2),
        ("a dog next to a black dog", 1),
        ("a coffee maker on a coffee maker", 2),
        ("a television and a tv", 1),
        ("a couch beside two sofas", 1),
        ("two men with a man", 1),
        ("a box on boxes", 1),
    ],
)
def test_a_repeat_is_the_same_thing_said_twice(caption, count):
    assert repeats(tokenize(caption)) == count
