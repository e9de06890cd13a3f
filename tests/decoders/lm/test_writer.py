import pytest

from diverse_asg.decoders.lm.adapter import WRITER
from diverse_asg.decoders.lm.writer import LmWriter
from diverse_asg.decoders.protocol import WritingRequest


@pytest.mark.parametrize("required", [["red", "square"], ["circle", "near|beside", "square", "square"]])
def test_an_untrained_writer_still_says_each_required_word_once_and_no_other(lm_captioner, required):
    decoder, forms = lm_captioner.decoder, tuple(frozenset(word.split("|")) for word in required)
    writer = LmWriter(decoder.model.adapted({WRITER: {}}), decoder.prompter)
    [sentences] = writer.write([WritingRequest("Open with: shapes", forms, frozenset({"a", "and"}))])
    assert sentences
    for words in sentences:
        said = ["near|beside" if word in ("near", "beside") else word for word in words if word not in ("a", "and")]
        assert sorted(said) == sorted(required)
