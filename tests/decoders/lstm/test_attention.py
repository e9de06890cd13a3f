"""The equations of attention and of graph updating. Each term that a paper lacks is marked as ours."""

from itertools import product

import pytest
import torch
from closeness import assert_close

from diverse_asg.decoders.lstm.attention import (
    ContentAttention,
    FlowGates,
    GatedUpdate,
    SemanticContentAttention,
    SentinelUpdate,
    StructureGates,
)

WIDTH, GRAPHS, BEAMS, NODES = 8, 3, 2, 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])  # fp32 has its own form of tanh
def test_content_attention_is_eq_6(scramble, dtype):
    layer = scramble(ContentAttention(WIDTH)).to(dtype)
    h, x = torch.randn(GRAPHS, BEAMS, WIDTH, dtype=dtype), torch.randn(GRAPHS, BEAMS, NODES, WIDTH, dtype=dtype)
    found, w_c, w_xc, w_hc = layer(h, layer.keys(x)), layer.score, layer.key.weight, layer.query.weight
    for at, i in product(product(range(GRAPHS), range(BEAMS)), range(NODES)):
        assert_close(found[at][i], w_c @ torch.tanh(w_xc @ x[at][i] + w_hc @ h[at] + layer.query.bias))


def test_semantic_content_attention_is_ianr_eqs_9_and_10(scramble):
    layer = scramble(SemanticContentAttention(WIDTH))
    h, x = torch.randn(GRAPHS, BEAMS, WIDTH), torch.randn(GRAPHS, BEAMS, NODES, WIDTH)
    found = layer(h, layer.keys(x))
    for at, i in product(product(range(GRAPHS), range(BEAMS)), range(NODES)):
        adjusted = (layer.query.weight @ h[at] + layer.query.bias) * h[at] + h[at]  # eq. 9
        assert_close(found[at][i], layer.score @ torch.tanh(adjusted + x[at][i]))  # eq. 10


def test_flow_gates_are_eqs_8_and_10(scramble):
    layer = scramble(FlowGates(WIDTH))
    h, z = torch.randn(2, GRAPHS, BEAMS, WIDTH)
    steps, trust = layer(torch.cat([h, z], dim=-1))
    (w_sh, w_sz), (w_gh, w_gz) = (rows.chunk(2, dim=1) for rows in layer.hidden.weight.chunk(2))
    b_s, b_g = layer.hidden.bias.chunk(2)
    for at in product(range(GRAPHS), range(BEAMS)):
        s = layer.steps.weight @ torch.relu(w_sh @ h[at] + w_sz @ z[at] + b_s) + layer.steps.bias
        beta = layer.trust.weight @ torch.relu(w_gh @ h[at] + w_gz @ z[at] + b_g) + layer.trust.bias
        assert_close(steps[at], s.softmax(0))  # eq. 8
        assert_close(trust[at], beta.sigmoid())  # eq. 10


def test_structure_gates_are_ianr_eqs_13_and_15(scramble):
    layer = scramble(StructureGates(WIDTH))
    s = torch.randn(GRAPHS, BEAMS, 2 * WIDTH)
    steps, trust = layer(s)
    (w_gl, w_gr, w_l, w_r), (b_gl, b_gr, b_l, b_r) = layer.hidden.weight.chunk(4), layer.hidden.bias.chunk(4)
    for at in product(range(GRAPHS), range(BEAMS)):
        w_g = layer.steps.weight @ ((w_gl @ s[at] + b_gl) * (w_gr @ s[at] + b_gr)) + layer.steps.bias
        g = layer.trust.weight @ ((w_l @ s[at] + b_l) * (w_r @ s[at] + b_r)) + layer.trust.bias
        assert_close(steps[at], w_g.relu().softmax(0))  # eq. 13
        assert_close(trust[at], g.relu().sigmoid())  # eq. 15


@pytest.mark.parametrize(("content", "flow"), [("asg", "asg"), ("ianr", "ianr"), ("asg", "none"), ("none", "none")])
def test_graph_attention_is_eqs_7_9_and_11(make_model, scramble, sketched, content, flow):
    """IANR's eqs. 11, 14 and 16 are the same, and its eq. 12 is what the gates read."""
    (batch, sketches), model = sketched, scramble(make_model(width=WIDTH, content=content, flow=flow))
    layer, (encoded, _) = model.attention, model.encode(batch)
    h, z = torch.randn(2, GRAPHS, BEAMS, WIDTH)
    keys = torch.randn(GRAPHS, BEAMS, batch.role.shape[1], WIDTH)
    previous = (torch.randn(keys.shape[:3]) + encoded.mask).softmax(-1)
    found = layer(h, keys, encoded.mask, encoded.flows, previous, z)
    scores = torch.zeros_like(previous) if content == "none" else layer.content(h, keys)
    for at in product(range(GRAPHS), range(BEAMS)):
        sketch = sketches[at[0]]
        alpha = scores[at][: sketch.size].exp() / scores[at][: sketch.size].exp().sum()  # eq. 7
        if flow != "none":
            s, beta = layer.gates(torch.cat([h[at], z[at]]))
            stay = previous[at][: sketch.size]
            by_flow = s[0] * stay + s[1] * sketch.move(stay) + s[2] * sketch.move(sketch.move(stay))  # eq. 9
            by_flow /= by_flow.sum()  # ours
            alpha = beta * alpha + (1 - beta) * by_flow  # eq. 11
        assert_close(found[at][: sketch.size], alpha)
        assert not found[at][sketch.size :].any()


def random_step():
    h, z = torch.randn(2, GRAPHS, BEAMS, WIDTH)
    return torch.randn(GRAPHS, BEAMS, NODES, WIDTH), h, torch.randn(GRAPHS, BEAMS, NODES).softmax(-1), z


def test_sentinel_update_is_eqs_12_to_16(scramble):
    layer, (x, h, alpha, z) = scramble(SentinelUpdate(WIDTH)), random_step()
    found = layer(x, h, alpha, z)
    w_ers, w_add = torch.cat([layer.from_state.weight, layer.from_node.weight], dim=1).chunk(2)
    b_ers, b_add = layer.from_state.bias.chunk(2)
    for at, i in product(product(range(GRAPHS), range(BEAMS)), range(NODES)):
        u = torch.sigmoid(layer.sentinel.weight @ h[at] + layer.sentinel.bias) * alpha[at][i]  # eq. 12
        e = torch.sigmoid(w_ers @ torch.cat([h[at], x[at][i]]) + b_ers)  # eq. 13
        erased = x[at][i] * (1 - u * e)  # eq. 14
        a = torch.relu(w_add @ torch.cat([h[at], x[at][i]]) + b_add)  # eq. 15
        assert_close(found[at][i], erased + u * a)  # eq. 16


def test_gated_update_is_ianr_eqs_24_to_27(scramble):
    layer, (x, h, alpha, z) = scramble(GatedUpdate(WIDTH)), random_step()
    found = layer(x, h, alpha, z)
    (w_eu, w_au), (b_eu, b_au) = layer.from_sentinel.weight.chunk(2), layer.from_sentinel.bias.chunk(2)
    (w_ex, w_ax), (b_ex, b_ax) = layer.from_node.weight.chunk(2), layer.from_node.bias.chunk(2)
    for at, i in product(product(range(GRAPHS), range(BEAMS)), range(NODES)):
        u = layer.sentinel(layer.from_language(h[at]) * layer.from_context(z[at]))  # eq. 24
        e = torch.sigmoid(layer.keep((w_eu @ u + b_eu) * (w_ex @ x[at][i] + b_ex)))  # eq. 25
        a = layer.add((w_au @ u + b_au) * (w_ax @ x[at][i] + b_ax))  # eq. 26
        assert_close(found[at][i], x[at][i] * e + a)  # eq. 27
