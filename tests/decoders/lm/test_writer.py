import pytest

from diverse_asg.decoders.lm.adapter import WRITER, find_base
from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.decoders.lm.writer import LmWriter
from diverse_asg.decoders.protocol import WritingRequest
from diverse_asg.models.llama_transformers import TransformersLlama


@pytest.mark.parametrize("required", [["red", "square"], ["circle", "near|beside", "square", "square"]])
def test_an_untrained_writer_still_says_each_required_word_once_and_no_other(language_model, cpu, required):
    prompter = Prompter(base := find_base(language_model))
    model = TransformersLlama(base, cpu, prompter.opening, prompter.caption_vocab).adapted({WRITER: {}})
    forms = tuple(frozenset(word.split("|")) for word in required)
    [sentences] = LmWriter(model, prompter).write([WritingRequest("Open with: shapes", forms, frozenset({"a", "the"}))])
    assert sentences
    for words in sentences:
        said = ["near|beside" if word in ("near", "beside") else word for word in words if word not in ("a", "the")]
        assert sorted(said) == sorted(required)
