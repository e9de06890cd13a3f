from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_scene import shipped_names

from diverse_asg.pipeline.facts import facts_of
from diverse_asg.pipeline.selection import Pool


def pool(texts, predicted_cider, confidence=0.9, likeness=None, least=0.0, nouns=None, least_facts=0):
    count, facts = len(texts), [facts_of(text.split(), shipped_names()) for text in texts]
    evidence = {"confidence": np.broadcast_to(confidence, count), "grammar_errors": np.zeros(count)}
    evidence["quotes"] = np.array(['"' in text for text in texts])
    likeness = np.eye(count) if likeness is None else np.array(likeness)
    return Pool(
        facts, nouns or [{}] * count, evidence, np.array(predicted_cider, float), likeness, 1, least, least_facts
    )


def order(pool, diversity=0.5):
    return [at for at, _ in pool.select(5, diversity)]


@pytest.mark.parametrize(("diversity", "wanted"), [(0, [0, 1, 2]), (1, [0, 2, 1])])
def test_a_near_copy_of_the_best_waits_when_variety_is_wanted(diversity, wanted):
    likeness = [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]]
    assert order(pool(["dog", "cat", "cow"], [0.3, 0.29, 0.2], likeness=likeness), diversity) == wanted


def test_a_new_fact_goes_before_a_new_wording():
    assert order(pool(["a dog runs", "running dogs", "a red collar"], [0.3, 0.29, 0.2])) == [0, 2, 1]


def test_a_caption_that_adds_no_fact_comes_last_however_appealing_and_sure():
    texts = ["a gray sofa on a rug", "a grey couch on a carpet", "a lamp"]
    assert order(pool(texts, [1, 0.99, -0.5], [0.99, 0.99, 0.5])) == [0, 2, 1]


def test_a_doubtful_fact_waits_behind_a_sure_wording():
    rated = pool(["a dog on a bed", "a bed with a dog", "a lamp"], [1, 0, 0], [0.9, 0.9, 0.7])
    assert (order(rated), order(replace(rated, fact_confidence=0.75))) == ([0, 2, 1], [0, 1, 2])


def test_a_bare_noun_is_no_caption_unless_there_is_no_other():
    assert order(pool(["a town", "a snowy town"], [1, 0], least_facts=2)) == [1]
    assert order(pool(["a town", "a tree"], [0, 0], [0.9, 0.8], least_facts=2)) == [0]


def test_a_box_keeps_one_name():
    nouns = [{"r1": "dog"}, {"r1": "wolf"}, {"r1": "dog", "r2": "ball"}, {"r3": "wolf"}]
    assert order(pool(["a dog", "a gray wolf", "a dog with a ball", "a wolf"], [3, 2, 1, 0], nouns=nouns)) == [0, 2, 3]


def test_a_quoting_caption_shows_its_own_score():
    scores = dict(pool(["dog", "cat", 'a sign says "'], [3, 2, 0], 1).select(3, 0))
    assert scores == {0: 3, 2: 0, 1: 2}


def test_a_true_caption_goes_before_an_appealing_one():
    assert order(pool(["dog", "cat"], [0.3, 0.2], [0.4, 0.9])) == [1, 0]


@pytest.mark.parametrize(("confidence", "wanted"), [([0.9, 0.1, 0.5], [0, 2]), ([0.1, 0.2, 0.1], [1])])
def test_only_captions_that_may_be_true_are_chosen_but_never_none(confidence, wanted):
    assert order(pool(["dog", "cat", "cow"], [0, 0, 0], confidence, least=0.3)) == wanted


def test_the_pictures_text_is_quoted_early():
    assert order(pool(["dog", "cat", 'a sign says "'], [3, 2, 0])) == [0, 2, 1]


def test_a_settled_first_caption_stays_first_with_its_score():
    rated = replace(pool(["dog", "cat", "cow"], [3, 2, 0], 1), first=(1, 0.5))
    assert rated.select(3, 0) == [(1, 0.5), (0, 0.5), (2, 0)]


@given(
    st.lists(st.tuples(st.sampled_from(["dog", "a dog", "red dog", "a sign"]), st.floats(-2, 2)), min_size=1),
    st.floats(0, 1),
)
def test_scores_never_rise_and_diversity_leaves_the_first_alone(candidates, diversity):
    rated = pool(*zip(*candidates, strict=True))
    places, scores = zip(*rated.select(10, diversity), strict=True)
    assert len(set(places)) == min(10, len(candidates))
    assert list(scores) == sorted(scores, reverse=True)
    assert places[0] == rated.select(1, 0)[0][0]
