"""What a picture keeps between calls saves work, and changes no result."""

import pytest
import tiny
import torch

from diverse_asg.decoders.lm.adapter import AdapterConfig, JudgeAdapter, find_base
from diverse_asg.models.encoded_picture import EncodedPicture
from diverse_asg.models.hub import LANGUAGE_MODEL
from diverse_asg.models.kv_cache import joined
from diverse_asg.models.language_model import text_config
from diverse_asg.models.llama_onnx import OnnxLlama
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.tokenizer import ChatTokenizer
from diverse_asg.models.verifier import JUDGE, BaseVerifier, is_correct, unanswered
from diverse_asg.photo import load_photo
from diverse_asg.runtime.device import Runtime

pytestmark = pytest.mark.int8  # where a sum in another order moves a result far more than by its last bit
PHOTO, LOOK = load_photo(tiny.draw(1)[0]), (0, 0, 0.5, 1)
EARLIER = ["a blue square near a circle", "a circle near a square", "two shapes"]


@pytest.fixture(scope="module", params=["tiny", pytest.param("real", marks=pytest.mark.real)])
def new_verifier(language_model, request):
    base, runtime = (
        find_base(language_model if request.param == "tiny" else LANGUAGE_MODEL),
        Runtime.choose("cpu", "int8"),
    )
    torch.manual_seed(0)
    judge = JudgeAdapter(AdapterConfig(rank=8, first_layer=1), text_config(base)).requires_grad_(False)
    for up in judge.up.values():
        torch.nn.init.normal_(up, std=0.02)
    tokenizer, tower = ChatTokenizer(base), PictureTower(base, runtime, 2)
    model = OnnxLlama(base, runtime, tokenizer.opening, tokenizer.caption_vocab, {JUDGE: judge.changes()})
    return lambda: BaseVerifier(EncodedPicture(model, tower, tokenizer, PHOTO), base.revision, judge.logits)


@pytest.fixture
def computed(monkeypatch):
    """How many tokens each run of the model took."""
    sizes, run = [], OnnxLlama.run

    def counted(model, inputs):
        sizes.extend(len(one.embeddings) for one in inputs)
        return run(model, inputs)

    monkeypatch.setattr(OnnxLlama, "run", counted)
    return sizes


def opinions(verifier, captions, look):
    answers = verifier.ask(list(map(is_correct, captions)), look)
    return verifier.rate_captions(captions, look), [(answer.log_odds, answer.state.tolist()) for answer in answers]


@pytest.mark.parametrize("look", [None, LOOK])
@pytest.mark.parametrize("captions", [["a blue square"], ["a blue circle", "a square"], EARLIER[1:]])
def test_earlier_captions_change_no_bit_of_an_opinion(new_verifier, captions, look):
    opinions(used := new_verifier(), EARLIER, look)
    assert opinions(used, captions, look) == opinions(new_verifier(), captions, look)


def test_the_instruction_is_computed_once(new_verifier, computed):
    verifier, caption = new_verifier(), "one red square near a large blue circle"
    verifier.rate_captions(EARLIER, None)
    verifier.rate_captions([caption], None)
    assert computed[-1] <= len(unanswered(verifier.tokenizer, is_correct(caption))) - len(
        verifier.tokenizer.encode("Answer yes or no.")
    )


def test_a_looks_prompt_is_computed_once_and_alike_whatever_came_first(new_verifier, computed):
    fresh, used = new_verifier().picture, new_verifier().picture
    prompt, bare = used.tokenizer.question("Caption this part."), used.tree(LOOK)
    first, second = fresh.tree(LOOK, prompt), used.tree(LOOK, prompt)
    assert first.last == bare.last + len(prompt) and torch.equal(first.final[-1], second.final[-1])
    computed.clear()
    assert torch.equal(joined(fresh.tree(LOOK).kv_cache), joined(bare.kv_cache))
    assert torch.equal(fresh.tree(LOOK, prompt).final[-1], first.final[-1]) and not computed


def test_a_state_alone_is_that_of_the_whole_answer(new_verifier, computed):
    verifier, questions = new_verifier(), list(map(is_correct, EARLIER))
    computed.clear()
    states, tokens = verifier.states(questions), sum(computed)
    answers = verifier.ask(questions)
    assert tokens < sum(computed) - tokens
    for state, answer in zip(states, answers, strict=True):
        assert state @ answer.state > 0.99 * (state @ state)
    assert not (states[0] == states[1]).all()
