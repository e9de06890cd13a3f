import pytest

from diverse_asg.decoders.people import guesses_origin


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
