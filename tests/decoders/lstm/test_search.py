from dataclasses import replace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from diverse_asg.decoders.lexicon import END, PAD, SPECIALS
from diverse_asg.decoders.lstm.nodes import GraphBatch
from diverse_asg.decoders.lstm.search import Searcher, _likeliest
from diverse_asg.decoders.protocol import Search
from diverse_asg.metrics.ngrams import ngrams
from diverse_asg.runtime.device import Runtime
from diverse_asg.text import DANGLING, DETERMINERS, FUNCTION_WORDS

SEARCHES = [Search(1), Search(4, keep=3, max_words=12), Search(6, top_p=0.9, max_words=9)]
SEARCHES = [replace(search, insist=True) for search in SEARCHES]


def words_of(found):
    return [[sentence.words for sentence in sentences] for sentences in found]


@torch.inference_mode()
def rate(searcher, batch, captions):
    """Each caption's mean log-probability, as training computes it."""
    ids = [torch.tensor([*searcher.lexicon.encode(list(words)), END]) for words in captions]
    words = torch.nn.utils.rnn.pad_sequence(ids, True, PAD).to(searcher.runtime.device)
    scored = searcher.model(batch.to(words.device), words, searcher.runtime.dtype)
    return (scored.log_probabilities.sum(1) / (words != PAD).sum(1)).tolist()


@pytest.mark.parametrize("search", SEARCHES)
@pytest.mark.parametrize("seed", range(4))
def test_even_a_random_model_never_loops_or_stops_in_mid_phrase(make_model, lexicon, batch, cpu, search, seed):
    for sentences in Searcher(make_model(seed), lexicon, cpu).generate(batch, search):
        assert sentences
        for sentence in sentences:
            words = sentence.words
            assert 0 < len(words) == len(sentence.nodes) <= search.max_words
            assert not set(words) & set(SPECIALS)
            assert words[-1] not in DANGLING
            assert [word for word in words if word in DETERMINERS | lexicon.heads][-1:] not in (["a"], ["the"])
            assert all(count == 1 for count in ngrams(words, 3).values())
            assert all(word in FUNCTION_WORDS or word not in words[at + 1 : at + 4] for at, word in enumerate(words))


@pytest.mark.parametrize("update", ["none", "asg"])
def test_captions_that_begin_alike_are_rated_as_each_is_alone(make_model, lexicon, graphs, cpu, update):
    searcher, graph = Searcher(make_model(update=update), lexicon, cpu), GraphBatch.pad(graphs[1:2])
    captions = [text.split() for text in ("a dog runs", "a dog", "the zebra runs", "a cat on a hat", "", "a dog")]
    rated = searcher.log_probabilities(graph, captions)
    assert list(map(len, rated)) == [len(words) + 1 for words in captions]
    alone = [rate(searcher, graph, [words])[0] for words in captions]
    assert [sum(own) / len(own) for own in rated] == pytest.approx(alone, abs=1e-5)
    assert searcher.log_probabilities(graph, []) == []


def test_batched_search_equals_single(make_model, lexicon, graphs, batch, cpu):
    searcher, search = Searcher(make_model(), lexicon, cpu), Search(4, keep=2, insist=True)
    assert words_of(searcher.generate(batch, search)) == [
        words_of(searcher.generate(GraphBatch.pad([g]), search))[0] for g in graphs
    ]


@pytest.mark.parametrize("search", SEARCHES)
def test_score_is_the_models_own(make_model, lexicon, batch, cpu, search):
    model = make_model()
    model.head.words.bias.data[lexicon.word_ids["dog"]] += 6
    model.head.words.bias.data[lexicon.encode(["<end>", "a"])] -= 6
    searcher = Searcher(model, lexicon, cpu)
    best = [sentences[0] for sentences in searcher.generate(batch, search)]
    assert any(sentence.words.count("dog") > 1 for sentence in best)
    assert rate(searcher, batch, [sentence.words for sentence in best]) == pytest.approx(
        [sentence.log_probability for sentence in best], abs=1e-4
    )


@pytest.mark.parametrize("seed", range(4))
def test_stopping_early_loses_no_caption(make_model, lexicon, batch, cpu, seed):
    model = make_model(seed)
    model.head.words.bias.data[END] += 2
    searcher = Searcher(model, lexicon, cpu)
    never_full = searcher.generate(batch, Search(3, keep=200, max_words=12, insist=True))
    assert words_of(searcher.generate(batch, Search(3, max_words=12, insist=True))) == [
        found[:1] for found in words_of(never_full)
    ]


@pytest.mark.parametrize("words", [3, 320, 4767])
def test_likeliest_is_topk(words):
    scores = torch.randn(4, 3, words, generator=torch.Generator().manual_seed(words))
    scores[0, 0, -1] = 9
    assert all(map(torch.equal, _likeliest(scores, 5), scores.topk(min(5, words))))


def test_nucleus_is_seeded(make_model, lexicon, batch, cpu):
    searcher = Searcher(make_model(), lexicon, cpu)
    first, again, other = (words_of(searcher.generate(batch, SEARCHES[2], seed)) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.cuda
@pytest.mark.parametrize("search", SEARCHES)
def test_cuda_agrees_with_the_cpu(make_model, lexicon, graphs, cpu, search):
    on_cpu, on_gpu = (Searcher(make_model(), lexicon, runtime) for runtime in (cpu, Runtime.choose("cuda", "fp32")))
    for some in (graphs, graphs[::-1], graphs[1:], graphs):
        batch = GraphBatch.pad(some)
        assert words_of(on_gpu.generate(batch, search)) == words_of(on_cpu.generate(batch, search))


@pytest.mark.cuda
def test_cuda_bf16_rates_captions_like_the_cpu(make_model, lexicon, batch, cpu):
    captions = [("a", "dog", "on", "the", "grass")] * 4
    on_cpu, on_gpu = (Searcher(make_model(), lexicon, runtime) for runtime in (cpu, Runtime.choose("cuda", "bf16")))
    assert rate(on_gpu, batch, captions) == pytest.approx(rate(on_cpu, batch, captions), abs=0.05)


class Operators(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = set()

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        self.names.add(operator.overloadpacket.__name__.rstrip("_"))
        return operator(*arguments, **options or {})


@pytest.mark.parametrize("search", [Search(3, keep=2, max_words=4), Search(3, top_p=0.9, max_words=4)])
def test_a_search_avoids_index_copy(make_model, lexicon, batch, cpu, search):
    """MPS lacks it in older PyTorch. This runs on the CPU, and says nothing of other operators."""
    with Operators() as used:
        assert any(Searcher(make_model(), lexicon, cpu).generate(batch, search))
    assert "topk" in used.names and "index_copy" not in used.names
