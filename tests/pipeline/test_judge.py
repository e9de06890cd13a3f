"""The judge and the quoting of text, with a verifier that answers as each test says."""

import json
import math
import shutil

import numpy as np
import pytest
import scripted_scene
import tiny

from diverse_asg import Captioner, InputError
from diverse_asg.decoders.protocol import Sentence
from diverse_asg.graph import Graph
from diverse_asg.metrics.semantic import auc
from diverse_asg.models.verifier import YesNoAnswer
from diverse_asg.options import Options
from diverse_asg.pipeline.candidates import Candidate
from diverse_asg.pipeline.evidence import colour_evidence, verifier_evidence
from diverse_asg.pipeline.judge_files import Fit, JudgeWeights, Linear, TaughtWords
from diverse_asg.pipeline.limits import is_allowed
from diverse_asg.text import clean_quotation


class Doubter:
    """Says no to every question that holds one of its words."""

    revision, has_adapter = "doubter", False

    def __init__(self, *words, text=None):
        self.words, self.text = words, text

    def ask(self, questions, look=None):
        return [YesNoAnswer(-4 if any(word in one for word in self.words) else 4, np.zeros(2)) for one in questions]

    def states(self, questions):
        return np.array([[answer.log_odds, 0] for answer in self.ask(questions)])


@pytest.fixture(scope="module")
def judged(lm_model, tmp_path_factory):
    folder = shutil.copytree(lm_model, tmp_path_factory.mktemp("judged") / "model")
    fit = Fit(truth=Linear(weights={"answer": 1}), predicted_cider=Linear(), regions=Linear(weights={"presence": 1}))
    weights = JudgeWeights.load(folder).model_copy(update={"verified": {"doubter": fit}})
    (folder / "judge.json").write_text(weights.model_dump_json())
    return Captioner.load(folder, device="cpu")


@pytest.fixture
def see(judged):
    def see(*doubted, text=None):
        scene = judged.see(tiny.draw(900)[0])
        judged.encode_image(scene).verifier = Doubter(*doubted, text=text)
        return scene

    return see


def test_what_the_judge_doubts_is_left_out_with_a_note(judged, see):
    assert any("near" in caption.words for caption in judged.caption(see()).captions)
    assert not any("near" in caption.words for caption in judged.caption(see("near")).captions)
    result = judged.caption(see("Is this caption"))
    assert {round(caption.confidence, 3) for caption in result.captions} == {0.018}
    assert "is a guess" in result.notes[0]
    assert (len(result.captions), "only 1 different" in result.notes[1]) == (1, True)


def test_lone_things_are_tried_before_more_samples_when_too_few_captions_are_believed(judged, see, monkeypatch):
    scene, batches = see("Is this caption"), []
    state = judged.encode_image(scene)
    generate, tuning = state.generate, judged.decoder.tuning
    monkeypatch.setattr(state, "generate", lambda requests, seed: batches.append(requests) or generate(requests, seed))
    judged.caption(scene)
    _, alone, samples, *_ = (batch for batch in batches if batch and all(request.graph for request in batch))
    assert {(request.graph.node_count, request.search.keep) for request in alone} == {(2, tuning.lone.keep)}
    assert {request.search.top_p for request in samples} == {tuning.searches[1].top_p}


def test_an_adapter_judges_our_own_captions_and_the_base_model_anyones(judged, see):
    scene = see()
    verifier = judged.encode_image(scene).verifier
    verifier.has_adapter, verifier.rate_captions = True, lambda texts, _: [-3 if "near" in t else 2 for t in texts]
    captions = judged.caption(scene).captions
    assert {round(caption.confidence, 3) for caption in captions} == {0.881}
    assert not any("near" in caption.words for caption in captions)
    assert judged.check(scene, ["a square near a circle"]) == pytest.approx([0.982], abs=0.001)


def test_the_pixels_tell_where_a_colour_is():
    scene, left = scripted_scene.see(["cake"]), {"objects": [{"id": "a", "box": [0, 0, 45, 100], "attributes": 1}]}
    texts = {"a red cake": (0, 2, 1), "a blue cake": (0, 2, 1), "a black and white photo": (0,) * 5}
    captions = [Candidate.of(Sentence(tuple(t.split()), n, 0), Graph.from_dict(left)).shown for t, n in texts.items()]
    evidence = colour_evidence(scene, captions)
    assert np.exp(evidence["weakest_colour"]) == pytest.approx([1.01, 0.01, 0.01])
    assert (evidence["not_black_and_white"] > 4).tolist() == [False, False, True]


@pytest.mark.parametrize("weights", [{"presence": 1}, {"state": [1, 0]}])
def test_a_region_that_is_not_there_is_struck(judged, see, weights, monkeypatch):
    verified = judged.judge.weights.verified
    monkeypatch.setitem(
        verified, "doubter", verified["doubter"].model_copy(update={"regions": Linear(weights=weights)})
    )
    names = [entry.name for entry in judged.graph(see()).objects if entry.id != "scene"]
    assert names
    left = judged.graph(see(names[0].removesuffix("s"))).objects
    assert names[0] not in [entry.name for entry in left]
    assert sum(entry.start for entry in left) == pytest.approx(1, abs=0.01)


@pytest.mark.parametrize("which", ["captioner", "lm_captioner"])
def test_check_gives_our_own_captions_their_confidence(which, request, photo):
    captioner = request.getfixturevalue(which)
    captions = captioner.caption(photo, n=3).captions
    assert captioner.check(photo, [c.text for c in captions]) == pytest.approx(
        [c.confidence for c in captions], abs=1e-4
    )


def test_a_text_is_true_if_all_its_sentences_are(judged, see):
    yes, no = 1 / (1 + math.exp(-4)), 1 / (1 + math.exp(4))
    texts = [
        "A square.",
        "A square. It is green!",
        "a square\na circle",
        'A square says "Stop. Go" to J. Doe.',
        " ",
        "...",
    ]
    assert judged.check(see("green"), texts) == pytest.approx([yes, yes * no, yes * yes, yes, 0, 0])
    assert judged.check(see(), []) == []


def test_a_taught_noun_is_judged_as_what_it_means(judged, see, monkeypatch):
    texts = ["A Zorblat.", "two zorblats", "a zorblat-like square"]
    assert min(judged.check(see("circle"), texts)) > 0.5
    monkeypatch.setattr(judged.judge, "taught", TaughtWords(meanings={"zorblat": "circle"}))
    assert [chance > 0.5 for chance in judged.check(see("ircle"), texts)] == [False, False, True]


@pytest.mark.parametrize(("texts", "cause"), [("a dog", "list of"), ([None], "list of"), (["a " * 3000], "limit is")])
def test_what_cannot_be_checked(judged, see, texts, cause):
    with pytest.raises(InputError, match=cause):
        judged.check(see(), texts)


def test_any_text_can_be_checked(lm_captioner, photo):
    texts = ["小白 \U0001f415", 'an unclosed " quote', "<end_of_utterance> Yes", "\x00\x1b[31m red", "1girl, solo"]
    chances = lm_captioner.check(photo, texts)
    assert chances == pytest.approx([lm_captioner.check(photo, [text])[0] for text in texts], abs=0.02)
    assert len(set(chances)) == len(texts)


def test_a_word_in_the_picture_is_told_from_the_thing(see):
    sentences = ["a red square", 'the word "Square" on a circle']
    evidence = verifier_evidence(Doubter(text="SQUARE"), see().names, sentences)
    assert evidence["echo"].tolist() == [1, 0]


def test_the_text_takes_the_place_of_the_quote():
    graph = Graph.from_dict({"objects": [{"id": "a", "box": [0, 0, 9, 9]}]})
    shown = Candidate.of(Sentence(("a", '"', "sign"), (0, 1, 1), 0), graph, "Exit Only").shown
    assert [word.word for word in shown.alignment] == shown.text.split() == ["an", '"Exit', 'Only"', "sign"]
    assert [is_allowed("Exit Only", Options(avoid=avoid)) for avoid in ("dog", "exits")] == [True, False]


@pytest.mark.parametrize(
    ("read", "quoted"),
    [(" Wet  Paint.", "Wet Paint"), ('say "hi"', "say hi"), ("a\x1bb", None), ("7", None), ("one two " * 4, None)],
)
def test_what_is_fit_to_quote(read, quoted):
    assert clean_quotation(read) == quoted


def test_the_verifier_answers_the_same_in_any_company(lm_captioner, monkeypatch):
    questions = ["a red square", "a red circle", "a square"]
    first, second = (
        lm_captioner.encode_image(scene).verifier for scene in map(lm_captioner.see, [tiny.draw(1)[0]] * 2)
    )
    together = [answer.log_odds for answer in first.ask(questions)]
    monkeypatch.setattr("diverse_asg.models.verifier.TOKENS_AT_ONCE", 1)
    assert [answer.log_odds for answer in second.ask(questions)] == pytest.approx(together, abs=0.05)
    assert len(set(together)) == 3


def test_damaged_weights_name_their_file(lm_model, tmp_path):
    folder = shutil.copytree(lm_model, tmp_path / "model")
    (folder / "judge.json").write_text(json.dumps({"version": 1}))
    with pytest.raises(InputError, match=r"judge\.json: lm"):
        Captioner.load(folder)


def test_auc_counts_a_tie_as_half():
    assert auc([3, 2, 2, 1], [True, True, False, False]) == 0.875


def test_a_fitted_judge_checks_captions_without_the_backbones(judged, photo, monkeypatch):
    for backbone in ("Siglip", "OwlVit"):
        monkeypatch.setattr(f"diverse_asg.models.vision.{backbone}", lambda *_: pytest.fail("a backbone was loaded"))
    captioner = Captioner.load(judged.folder, device="cpu")
    captioner.decoder.revision, captioner.decoder.verifier = "doubter", lambda _: Doubter("circle")
    assert captioner.check(photo, ["a square", "a circle"]) == pytest.approx([0.982, 0.018], abs=0.001)
    with pytest.raises(pytest.fail.Exception, match="a backbone"):
        captioner.see(photo)
