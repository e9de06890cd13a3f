"""What `caption` hands to the captioner, and records."""

import json
import sys
from pathlib import Path

import pytest

WORDS = ["--avoid", "Cat,@colors", "--avoid", "dog", "--people", "neutral", "--subject", "Rex", "--prefix", "sks,"]
WORDS += ["--min-words", 35, "--max-words", 50, "--long"]


def test_the_users_words_reach_the_captioner_and_bind_a_rerun(run, machine):
    run("photos", "jsonl", "out", *WORDS)
    wanted = {"avoid": ("@colours", "cat", "dog"), "people": "neutral", "subject": "Rex", "prefix": "sks,"}
    assert machine.options.items() >= (wanted | {"min_words": 35, "max_words": 50, "long": True}).items()
    assert "4 already done" in run("photos", "jsonl", "out", "--avoid", "dog, cat,@colours", *WORDS[4:]).err
    assert "subject was Rex, now None" in run("photos", "jsonl", "out").err


@pytest.mark.parametrize(
    "options",
    [("--avoid", "@moods"), ("--min-words", 9, "--max-words", 3), ("--ids", "a.json"), ("--long", "--alt-text")],
)
def test_wrong_usage(run, options):
    outcome = run("photos", "jsonl", None, *options)
    assert (outcome.status, outcome.err.count("\n")) == (2, 1)


def test_alt_text_is_one_caption_and_binds_a_rerun(run, cli, machine):
    cli("caption", "photos", "--alt-text", "-o", "out.jsonl")
    assert (machine.options["alt_text"], machine.options["n"]) == (True, 1)
    assert "alt_text was True, now False" in cli("caption", "photos", "-n", 1, "-o", "out.jsonl").err


def test_a_sampler_is_imported_from_the_working_folder_and_recorded_by_name(run, machine, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    Path("own_sampler.py").write_text("def draw(full, random, wish):\n    return 'drawn'")
    result = json.loads(run("photos/a.png", "json", None, "--sampler", "own_sampler:draw").out)
    assert (machine.options["sampler"](1, 2, 3), result["settings"]["sampler"]) == ("drawn", "own_sampler:draw")
    assert run("photos", "json", None, "--sampler", "own_sampler:other").status == 2


@pytest.mark.parametrize(("options", "told"), [((), False), (("-n", 1), False), (("-n", 5), True), (("-n", 10), True)])
def test_a_graph_gives_one_caption(run, cli, options, told):
    Path("graph.json").write_text('{"objects": [{"id": "a", "box": [0, 0, 9, 9]}]}')
    outcome = cli("caption", "photos/a.png", "--graph", "graph.json", *options)
    assert (outcome.status, "a graph gives one caption" in outcome.err) == (0, told)
