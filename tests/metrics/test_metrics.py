import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from diverse_asg.metrics.chair import ClassNames, chair
from diverse_asg.metrics.cider import Frequencies, cider_d, cider_kernel
from diverse_asg.metrics.diversity import measure_diversity
from diverse_asg.metrics.ngrams import bleu4, bleu_counts, rouge_l
from diverse_asg.metrics.semantic import graph_structure, meteor, needleman_wunsch, tuple_f_score
from diverse_asg.text import tokenize

CAPTION = st.lists(st.sampled_from("a the dog cat runs on grass red".split()), min_size=1, max_size=10)
CORPUS = st.lists(st.tuples(CAPTION, st.lists(CAPTION, min_size=1, max_size=4)), min_size=2, max_size=6)
EVEN = Frequencies(100, {})


@given(CORPUS)
def test_bleu_rouge_and_cider_agree_with_pycocoevalcap(corpus):
    captions, references = zip(*corpus, strict=True)
    said = {key: [" ".join(words)] for key, words in enumerate(captions)}
    wanted = {key: [" ".join(words) for words in own] for key, own in enumerate(references)}
    frequencies = Frequencies.count(references)
    counts = np.sum([bleu_counts(*pair) for pair in corpus], axis=0)
    assert bleu4(counts) == pytest.approx(Bleu(4).compute_score(wanted, said, verbose=0)[0][3])
    assert [rouge_l(*pair) for pair in corpus] == pytest.approx(Rouge().compute_score(wanted, said)[1])
    ours = [cider_d([words], own, frequencies)[0] for words, own in corpus]
    assert ours == pytest.approx(Cider().compute_score(wanted, said)[1])


@pytest.mark.parametrize(
    ("captions", "expected"),
    [
        (["a b c d"], (1, 0.75, None, None)),
        (["a b c d"] * 2, (0.5, 0.375, 0, 1)),
        (["a b c d", "e f g h"], (1, 0.75, 1, 0)),
        (["a b c d"] * 5 + ["e f g h"], (0.2, 0.15, 0, 1)),
    ],
)
def test_diversity(captions, expected):
    scores = measure_diversity([caption.split() for caption in captions], EVEN)
    assert tuple(vars(scores).values()) == pytest.approx(expected, abs=1e-6)


def test_self_cider_by_hand():
    likeness = (3 / 4 + 2 / 3 + 1 / 2 + 0) / 4
    high, low = np.sqrt([1 + likeness, 1 - likeness])
    assert measure_diversity([list("abcd"), list("abce")], EVEN).self_cider == pytest.approx(
        -np.log2(high / (high + low))
    )


@given(st.lists(CAPTION, min_size=2, max_size=5))
def test_the_kernel_is_a_kernel(captions):
    kernel = cider_kernel(captions, Frequencies(10, {"a": 9, "dog": 3}))
    assert np.allclose(kernel, kernel.T)
    assert np.linalg.eigvalsh(kernel).min() > -1e-9


def test_frequencies_round_trip(tmp_path):
    frequencies = Frequencies.count([[["a", "dog"]], [["a", "dog", "runs"]], [["a"]]])
    frequencies.save(tmp_path)
    assert Frequencies.load(tmp_path) == frequencies == Frequencies(3, {"a": 3, "dog": 2, "a dog": 2})


def test_chair(tmp_path):
    (tmp_path / "names.txt").write_text("person, man, baby\r\ndog, puppy\r\nhot dog\r\nbus\r\n", "utf-8-sig")
    names = ClassNames.load(tmp_path / "names.txt")
    assert names.mentions(tokenize("Two men, a baby dog, puppies and hot dogs")) == ["person", "dog", "dog", "hot dog"]
    scores = chair([tokenize("a man on a bus"), tokenize("a puppy")], [tokenize("a dog")], ["person"], names)
    assert scores == {"chair_s": (100, 2), "chair_i": (100, 3)}


@pytest.mark.parametrize(
    ("first", "second", "expected"), [("", "", 1), ("ab", "ab", 1), ("abc", "ac", 1 / 3), ("a", "", -1)]
)
def test_needleman_wunsch(first, second, expected):
    assert needleman_wunsch(first, second, lambda a, b: float(a == b)) == pytest.approx(expected)


def test_tuple_scores():
    said, wanted = {("dog",), ("dog", "red")}, {("dog",), ("cat",), ("dog", "near", "cat")}
    assert tuple_f_score(said, wanted) == pytest.approx(0.4)
    assert graph_structure(said, wanted) == {"g": 1, "g_o": 1, "g_a": 1, "g_r": 1}


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_meteor_survives_newlines_and_bars():
    words = tokenize("a dog\nruns ||| on grass")
    assert meteor([words], [[words]]) == pytest.approx(1)
