import json
from pathlib import Path

import pytest

FORMATS = ["jsonl", "coco", "csv", "txt"]


@pytest.fixture
def resume(run, paint):
    """With one more photo each time."""

    def resume(*arguments):
        paint(f"photos/{len(list(Path('photos').iterdir()))}.png", 1)
        return run("photos", *arguments)

    return resume


def recorded(key):
    return [json.loads(line)["settings"][key] for line in Path("out").read_text().splitlines()]


@pytest.mark.parametrize(("form", "output"), [*((form, "out") for form in FORMATS), ("txt", None)])
def test_another_meaning_of_auto_goes_on_with_a_note(resume, machine, form, output):
    assert "note" not in resume(form, output).err + resume(form, output).err
    machine.precision = "bf16"
    outcome = resume(form, output)
    assert (outcome.status, outcome.err.count("captioned in int8; these are in bf16")) == (0, 1)
    if form == "jsonl":
        assert recorded("precision") == ["int8"] * 6 + ["bf16"]


@pytest.mark.parametrize(("first", "then", "status"), [("auto", "int8", 0), ("auto", "fp32", 1), ("fp32", "auto", 1)])
def test_asking_for_another_precision_is_refused(resume, first, then, status):
    resume("csv", "out", "--precision", first)
    assert resume("csv", "out", "--precision", then).status == status


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("offline", [False, True])
def test_a_run_begun_with_the_fast_model_goes_on_with_it(resume, machine, form, offline):
    machine.offline = offline
    resume(form, "out", *(() if offline else ("--model", "fast")))
    machine.offline = False
    outcome = resume(form, "out")
    assert (outcome.status, "begun with the fast model" in outcome.err) == (0, True)
    if form == "jsonl":
        assert recorded("model") == [machine.fast] * 6
    assert "now adapter" in resume(form, "out", "--model", "mine").err


@pytest.mark.parametrize("form", FORMATS)
def test_a_fallback_never_joins_another_models_results(resume, machine, form):
    resume(form, "out")
    machine.offline = True
    outcome = resume(form, "out")
    assert (outcome.status, outcome.err.count("\n"), "was loaded in its place" in outcome.err) == (1, 1, True)
    machine.offline = False
    assert "2 captioned, 5 already done" in resume(form, "out").err


def test_a_key_that_the_file_lacks_counts_as_its_default(resume):
    resume("jsonl", "out")
    Path("out").write_text(Path("out").read_text().replace('"detail": "medium", ', ""))
    assert "detail was medium, now high" in resume("jsonl", "out", "--detail", "high").err
    assert resume("jsonl", "out").status == 0
