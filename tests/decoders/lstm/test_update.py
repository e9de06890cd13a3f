"""Graph updating's equations, node by node."""

from itertools import product

import torch
from closeness import assert_close

from diverse_asg.decoders.lstm.update import GatedUpdate, SentinelUpdate

WIDTH, GRAPHS, BEAMS, NODES = 8, 3, 2, 4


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
