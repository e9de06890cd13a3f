import pytest
import torch
from closeness import assert_close

from diverse_asg.decoders.lexicon import END, START
from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.network import SampledVocabulary, WordHead
from diverse_asg.decoders.lstm.nodes import GraphBatch, NodeRole

IANR = {"memory_slots": 4, "discriminator": True, "convolution": "mr-wgcn", "fusion_constraint": True}
IANR |= dict.fromkeys(("content", "flow", "update"), "ianr")
BARE = {"role": False, "convolution": "none", "content": "none", "flow": "none", "update": "none"}
SWITCHES = [{}, IANR, BARE, {"updated_nodes": 2}]
WORDS = torch.tensor([[4, 10, 13, 7, 4, 14, END]])
WIDTH, VOCABULARY, STEPS = 8, 5, 12


def lstm(weight, bias, inputs, hidden, cell):
    write, keep, read, candidate = (weight @ torch.cat([*inputs, hidden]) + bias).chunk(4)
    cell = keep.sigmoid() * cell + write.sigmoid() * candidate.tanh()
    return read.sigmoid() * cell.tanh(), cell


@pytest.mark.parametrize("switches", [{}, IANR, BARE], ids=["asg2caption", "ianr", "bare"])
def test_the_decoder_is_eqs_3_to_5(make_model, scramble, sketched, switches):
    """IANR's eqs. 8, 17 and 18 are the same. The encoder, attention, update and head have their own tests."""
    (batch, sketches), model = sketched, scramble(make_model(width=8, labels=False, **switches))
    table, words = model.head.words.weight, WORDS[0, :4]
    found = model(batch, words.expand(len(sketches), -1))
    encoded, whole = model.encoder(model.regions(batch, table)[0], batch)
    theta_a = torch.cat([model.global_gates.weight, model.attention_lstm.weight], dim=1), model.attention_lstm.bias
    theta_l = model.language_lstm.weight, model.language_lstm.bias
    for at, sketch in enumerate(sketches):
        x, g, stay = encoded[at, : sketch.size], whole[at], torch.eye(sketch.size)
        once = torch.stack([sketch.move(column) for column in stay], dim=1)
        flows = torch.stack([stay, once, once @ once])
        h_a = c_a = h_l = c_l = z = torch.zeros(8)
        alpha, previous = stay[0], START
        for t, word in enumerate(words):
            h_a, c_a = lstm(*theta_a, [g, table[previous] * 8**0.5, h_l], h_a, c_a)  # eq. 3
            keys = model.attention.keys(x[None, None])
            alpha = model.attention(h_a[None, None], keys, 0, flows[None], alpha[None, None], z[None, None])[0, 0]
            z = sum(alpha[i] * x[i] for i in range(sketch.size))
            h_l, c_l = lstm(*theta_l, [z, h_a], h_l, c_l)  # eq. 4
            p = model.head(h_l, None)[0].softmax(0)  # eq. 5
            assert_close(found.attention[at, t, : sketch.size], alpha)
            assert_close(found.log_probabilities[at, t], p[word].log())
            assert_close(found.mean_log_probabilities[at, t], p.log().mean())
            if model.update is not None:
                x = model.update(*(tensor[None, None] for tensor in (x, h_l, alpha, z)))[0, 0]
            previous = word


@pytest.mark.parametrize("switches", SWITCHES[:2])
def test_a_shortlist_of_every_word_changes_nothing(make_model, lexicon, batch, switches):
    model, words, count = make_model(**switches), WORDS.expand(4, -1), len(lexicon.words)
    whole, listed = (
        model(batch, words),
        model(batch, words, vocabulary=SampledVocabulary(torch.arange(count), torch.ones(count))),
    )
    assert torch.allclose(whole.log_probabilities, listed.log_probabilities, atol=1e-5)
    assert torch.allclose(whole.mean_log_probabilities, listed.mean_log_probabilities, atol=1e-5)


def test_a_sparse_update_is_the_whole_one_on_the_most_attended_nodes(make_model, batch):
    whole, sparse = make_model(), make_model(updated_nodes=1)
    encoded, state = whole.encode(batch)
    state = whole.step(encoded, state, whole.embed(WORDS[:, :1].expand(4, -1)))
    most = (state.attention == state.attention.amax(-1, keepdim=True))[..., None]
    for found, updated, before in zip(
        sparse.update_graph(state)[-2:], whole.update_graph(state)[-2:], state[-2:], strict=True
    ):
        assert torch.allclose(found, updated.where(most, before), atol=1e-5)


@pytest.mark.parametrize("switches", SWITCHES)
def test_padding_changes_nothing(make_model, graphs, batch, switches):
    model = make_model(**switches)
    together = model(batch, WORDS.expand(len(graphs), -1))
    alone = torch.cat([model(GraphBatch.pad([graph]), WORDS).log_probabilities for graph in graphs])
    assert torch.allclose(together.log_probabilities, alone, atol=1e-4)
    assert torch.allclose(together.attention.sum(-1), torch.ones(1), atol=1e-4)
    assert not together.attention.transpose(1, 2)[batch.role == NodeRole.PADDING].any()


@pytest.mark.parametrize("switches", SWITCHES)
def test_every_parameter_is_used(make_model, batch, switches):
    model = make_model(**switches)
    model(batch, WORDS.expand(4, -1)).log_probabilities.sum().backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize("soft_labels", [False, True])
def test_the_logits_are_eq_5(scramble, soft_labels):
    head = scramble(WordHead(ModelConfig(width=WIDTH, labels=soft_labels), VOCABULARY))
    h, labels = torch.randn(2, STEPS, WIDTH)
    found, similarity = head(h, labels)
    assert similarity is None
    for t in range(STEPS):
        hidden = head.project(h[t])  # ours
        if soft_labels:
            hidden += head.label_gate(h[t]).sigmoid() * labels[t] / 2  # ours
        assert_close(found[t], head.words.weight @ hidden + head.words.bias)


@pytest.mark.parametrize("among", [None, torch.tensor([0, 2, 3])])
def test_the_fusion_constraint_is_ianr_eqs_19_to_22(scramble, among):
    head = scramble(WordHead(ModelConfig(width=WIDTH, labels=False, fusion_constraint=True), VOCABULARY))
    h, listed = torch.randn(STEPS, WIDTH), slice(None) if among is None else among
    found, similarity = head(h, None, among)
    assert 0 < similarity.count_nonzero() < STEPS, "both sides of the threshold must be tried"
    for t in range(STEPS):
        w_1 = (head.words.weight @ head.project(h[t]) + head.words.bias)[listed]  # eq. 19; ours: the projection
        w_2 = (head.second.weight @ h[t] + head.second.bias)[listed]  # eq. 20
        assert_close(found[t], w_1 * w_2)  # eq. 21
        assert_close(float(similarity[t]), max(0.0, float(w_1 @ w_2 / (w_1.norm() * w_2.norm())) - 0.2))  # eq. 22
