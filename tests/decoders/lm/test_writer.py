from itertools import permutations

import pytest

from diverse_asg.decoders.lm import writer as module
from diverse_asg.decoders.lm.adapter import WRITER, find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.writer import LmWriter
from diverse_asg.decoders.protocol import WritingRequest
from diverse_asg.models.llama_transformers import TransformersLlama


@pytest.fixture
def writer(language_model, cpu):
    prompter = Prompter(base := find_base(language_model))
    model = TransformersLlama(base, cpu, prompter.opening, prompter.caption_vocab).adapted({WRITER: {}})
    return LmWriter(model, prompter)


@pytest.mark.parametrize("required", [["red", "square"], ["circle", "near|beside", "square", "square"]])
def test_an_untrained_writer_still_says_each_required_word_once_and_no_other(writer, required):
    forms = tuple(frozenset(word.split("|")) for word in required)
    [sentences] = writer.write([WritingRequest("Open with: shapes", forms, frozenset({"a", "the"}))])
    assert 0 < len(sentences) <= module.BEAM
    for words in sentences:
        said = ["near|beside" if word in ("near", "beside") else word for word in words if word not in ("a", "the")]
        assert sorted(said) == sorted(required)


def test_drafts_change_no_word_and_a_right_one_saves_every_step(writer, monkeypatch):
    runs, run = [], writer.model.run
    monkeypatch.setattr(module, "BEAM", 1)
    monkeypatch.setattr(writer.model, "run", lambda inputs: runs.append(1) or run(inputs))

    def written(facts):
        runs.clear()
        required = tuple(frozenset([word]) for word in ("red", "square", "circle"))
        [[words]] = writer.write([WritingRequest(f"Open with: {facts}", required, frozenset())])
        return " ".join(words), len(runs)

    orders = list(map(" ".join, permutations(["red", "square", "circle"])))
    drafted = list(map(written, orders))
    monkeypatch.setattr(module, "DRAFT_TOKENS", 0)
    plain = list(map(written, orders))
    assert [text for text, _ in drafted] == [text for text, _ in plain]
    copies = [steps for facts, (text, steps) in zip(orders, drafted, strict=True) if text == facts]
    assert set(copies) == {1} and min(steps for _, steps in plain) > 3
