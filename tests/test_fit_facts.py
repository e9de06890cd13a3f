"""The evidence for single facts, the shipped weights on it, and the tables that the script fits them on."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from scripted_scene import see, shipped_names

from diverse_asg.decoders.protocol import Sentence
from diverse_asg.graph import GraphObject
from diverse_asg.pipeline.alignment import aligned
from diverse_asg.pipeline.candidates import Candidate
from diverse_asg.pipeline.clauses import Clause
from diverse_asg.pipeline.content_selection import BelievedFacts
from diverse_asg.pipeline.fact_evidence import FactEvidence, Statement
from diverse_asg.pipeline.judge_files import FactWeights

SCRIPTS = Path(__file__).parents[1] / "scripts"
BOXES = {"car": (0, 20, 30, 60), "truck": (0, 20, 30, 60), "tree": (70, 0, 100, 60), "dog": (40, 80, 60, 100)}
SCENE = see(["car"], ((0, 0.2, 0.3, 0.6), {"car": 0.4, "truck": 0.2, "tree": 0.3}))
STATE_WEIGHTS = FactWeights.shipped().thing.weights["state"]
TEXTS = ["a red car near a tree", "a blue car", "a truck", "a brown dog near a car"]
COLUMNS = "adapter steered close grammar_errors modifier_likelihood relation_likelihood".split()
EVIDENCE = dict.fromkeys(COLUMNS, np.zeros(len(TEXTS))) | {"confidence": np.full(len(TEXTS), 0.8)}


def caption(text):
    def locate(noun, name, taken):
        return GraphObject(id=noun, box=BOXES[noun], name=noun)

    words = tuple(text.split())
    return Candidate.of(*aligned(Sentence(words, (), 0), words, shipped_names(), None, locate)).shown


def presence(mentions):
    answers = [-3.0 if mention.noun == ["dog"] else 1.0 for mention in mentions]
    return {"state": np.outer(answers, STATE_WEIGHTS) / np.dot(STATE_WEIGHTS, STATE_WEIGHTS)}


@pytest.mark.parametrize(
    ("kind", "likelier", "other"),
    [("thing", "car", "dog"), ("attribute", "red car", "blue car"), ("place", "car on the left", "tree on the right")],
)
def test_facts_of_equally_sure_captions_differ_by_their_own_evidence(kind, likelier, other):
    own, plain = (BelievedFacts(list(map(caption, TEXTS)), EVIDENCE, SCENE, ask).chances for ask in (presence, None))
    assert own[Statement(kind, likelier)] > own[Statement(kind, other)] + 0.05
    assert plain[Statement(kind, likelier)] == plain[Statement(kind, other)] == 0.8


def test_details_and_pairs_are_fitted_only_on_labelled_things_that_are_there(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    script = runpy.run_path(str(SCRIPTS / "fit_facts.py"))
    facts = FactEvidence([Clause.of(caption(text), SCENE.names) for text in TEXTS], EVIDENCE, SCENE)
    true, false = ["car", "tree", "truck", "red car", "car near tree"], ["dog", "blue car", "brown dog", "dog near car"]
    columns = script["labelled"](facts, presence, {"true": true, "false": false, "same": [["car", "truck"]]})
    tables = script["by_kind"]([columns, columns])
    assert {kind: table["truth"].tolist() for kind, table in tables.items()} == {
        "thing": [1, 1, 1, 0] * 2,
        "attribute": [1, 0] * 2,
        "place": [],
        "relation": [1] * 2,
        "coreference": [0, 1, 0] * 2,
    }
    assert tables["thing"]["state"] @ STATE_WEIGHTS == pytest.approx([1, 1, 1, -3] * 2)
