import pytest
from hypothesis import given
from hypothesis import strategies as st

from diverse_asg.metrics.diversity import Descriptions, content_words, covered, idle

CAPTIONS = st.lists(st.lists(st.sampled_from("a the dog dogs runs on grass red".split())), min_size=1, max_size=5)


def words(*texts):
    return [text.split() for text in texts]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("a close-up picture of the view next to it", ""),
        ("two men are riding horses in the background", "two man ride hors"),
        ("a man rides on top of his horse", "man ride hors"),
        ("photos of a child 's black-and-white puppies", "child black white puppi"),
    ],
)
def test_content_words(text, expected):
    assert content_words(text.split()) == set(expected.split())


def test_covered_is_the_mean_over_references_with_content():
    captions = words("a dog running", "green grass")
    assert covered(captions, words("dogs run on the grass", "a brown dog", "a picture")) == 75
    assert covered(captions, words("a picture")) is None


def test_idle_ignores_new_wording():
    assert idle(words("a dog runs", "a picture of running dogs", "a dog on grass", "grass", "a ball")) == 50
    assert idle(words("a dog")) is None


@given(CAPTIONS)
def test_captions_cover_themselves_and_repeats_are_idle(captions):
    assert covered(captions, captions) in (100, None)
    assert idle([captions[0]] * 3) == 100


def test_matched_takes_off_what_any_description_would_match():
    photos = [["a large red kite"], ["a large dog"], ["a large red bus"]]
    descriptions = Descriptions([text.split() for text in own] for own in photos)
    scores = descriptions.score([["a", "large", "kite"], ["red", "boats"]], [photos[0][0].split()])
    assert scores == {"matched": 3 - (1 + 2) / 2, "supported": (150, 4)}
