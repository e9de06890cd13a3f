"""The encoders' equations, node by node. Each term that a paper lacks is marked as ours, and is in docs/papers.md."""

import pytest
import torch
from closeness import assert_close

from diverse_asg.decoders.lstm.config import ModelConfig
from diverse_asg.decoders.lstm.encoder import (
    GraphConvolution,
    GraphEncoder,
    MemoryAugmentedAttention,
    RelationalDiscriminator,
    RoleEmbedding,
)
from diverse_asg.decoders.lstm.nodes import NodeRole

WIDTH = 8


@pytest.fixture(params=["_edge_by_edge", "_at_once"])
def convolution(request, scramble):
    """Makes a layer that sums its messages as a CPU does, or as a GPU does."""

    def make(weighted):
        layer = scramble(GraphConvolution(WIDTH, weighted))
        layer._edge_by_edge = getattr(layer, request.param)
        return layer

    return make


def test_role_embedding_is_eq_1(scramble, sketched):
    """IANR's eq. 5 is the same."""
    (batch, sketches), layer = sketched, scramble(RoleEmbedding(WIDTH))
    v = torch.randn(*batch.role.shape, WIDTH)
    found, w_r = layer(v, batch), layer.role
    for at, sketch in enumerate(sketches):
        x = [v[at, i] * w_r[NodeRole.OBJECT] for i in range(sketch.size)]
        for _, i, position in sketch.attributes:
            x[i] = v[at, i] * (w_r[NodeRole.ATTRIBUTE] + layer.position[min(position, 5)])  # ours: six positions
        for _, i, _ in sketch.relations:
            x[i] = v[at, i] * w_r[NodeRole.RELATION]
        x[0] = v[at, 0] * w_r[NodeRole.START]  # ours
        x[sketch.first] += layer.first  # ours
        assert_close(found[at, : sketch.size], torch.stack(x))


def test_mr_gcn_is_eq_2(convolution, sketched):
    (batch, sketches), layer = sketched, convolution(weighted=False)
    x = torch.randn(*batch.role.shape, WIDTH)
    found, (w_0, *w_by_type) = layer(x, batch.edges()), layer.project.weight.chunk(7, dim=1)
    for at, sketch in enumerate(sketches):
        for i in range(sketch.size):
            total = w_0 @ x[at, i] + layer.project.bias
            for w_r, neighbours in zip(w_by_type, sketch.neighbours(i), strict=True):
                for j in neighbours:
                    total += w_r @ x[at, j] / len(neighbours)
            assert_close(found[at, i], total.relu())


def test_mr_wgcn_is_ianr_eqs_6_and_7(convolution, sketched):
    (batch, sketches), layer = sketched, convolution(weighted=True)
    x = torch.randn(*batch.role.shape, WIDTH)
    found, (w_s, *w_by_type) = layer(x, batch.edges()), layer.project.weight.chunk(7, dim=1)
    (w_i, w_j), (b_i, b_j) = layer.affinity.weight.chunk(2), layer.affinity.bias.chunk(2)
    for at, sketch in enumerate(sketches):
        for i in range(sketch.size):
            total = w_s @ x[at, i] + layer.project.bias
            for w_r, neighbours in zip(w_by_type, sketch.neighbours(i), strict=True):
                for j in neighbours:
                    product = (w_i @ x[at, i] + b_i) @ (w_j @ x[at, j] + b_j)
                    weight = torch.sigmoid(product / WIDTH**0.5)  # eq. 7; ours: the scale
                    total += weight * (w_r @ x[at, j])  # eq. 6; ours: times the weight, where it prints 1 / weight
            assert_close(found[at, i], total.relu())


def test_memory_augmented_attention_is_ianr_eq_1(scramble, sketched):
    (batch, sketches), layer = sketched, scramble(MemoryAugmentedAttention(WIDTH, slots=3))
    x = torch.randn(*batch.role.shape, WIDTH)
    found = layer(x, batch.role != NodeRole.PADDING)
    (w_q, w_k, w_v), (b_q, b_k, b_v) = layer.project.weight.chunk(3), layer.project.bias.chunk(3)
    m_k, m_v = layer.memory[:, 0]
    for at, sketch in enumerate(sketches):
        nodes = x[at, : sketch.size]
        keys, values = [*(w_k @ node + b_k for node in nodes), *m_k], [*(w_v @ node + b_v for node in nodes), *m_v]
        for i, node in enumerate(nodes):
            shares = torch.stack([(w_q @ node + b_q) @ key / WIDTH**0.5 for key in keys]).softmax(0)
            assert_close(found[at, i], sum(share * value for share, value in zip(shares, values, strict=True)))


def test_relational_discriminator_is_ianr_eqs_2_to_4(scramble):
    layer = scramble(RelationalDiscriminator(WIDTH))
    x, augmented = torch.randn(2, 1, 4, WIDTH)
    (w_ig, w_hg), (w_1, w_2) = (rows.chunk(2, dim=1) for rows in layer.project.weight.chunk(2))
    found, (b_s, b_v) = layer(x, augmented), layer.project.bias.chunk(2)
    for i in range(4):
        s = torch.sigmoid(w_ig @ augmented[0, i] + w_hg @ x[0, i] + b_s)  # eq. 2
        x_v = torch.sigmoid(w_1 @ augmented[0, i] + w_2 @ x[0, i] + b_v)  # eq. 3
        assert_close(found[0, i], layer.norm(x_v * s))  # eq. 4; ours: the norm


@pytest.mark.parametrize("switches", [{}, {"memory_slots": 3}, {"memory_slots": 3, "discriminator": True}])
def test_the_encoder_stacks_its_parts_and_fuses_their_mean_with_the_picture(scramble, sketched, switches):
    (batch, sketches), encoder = sketched, scramble(GraphEncoder(ModelConfig(width=WIDTH, **switches)))
    x = v = torch.randn(*batch.role.shape, WIDTH)
    found, whole = encoder(v, batch)
    if "discriminator" in switches:
        x = encoder.discriminator(v, encoder.memory(v, batch.role != NodeRole.PADDING))
    elif "memory_slots" in switches:
        x = v + encoder.memory(v, batch.role != NodeRole.PADDING)  # ours: the sum
    first, second = encoder.layers
    x = encoder.norm(second(first(encoder.role(x, batch), batch.edges()), batch.edges()))  # ours: the norm
    for at, sketch in enumerate(sketches):
        mean = sum(x[at, i] for i in range(sketch.size)) / sketch.size  # ours: the start symbol counts
        assert_close(found[at, : sketch.size], x[at, : sketch.size])
        assert_close(whole[at], encoder.fuse.weight @ torch.cat([mean, v[at, 0]]) + encoder.fuse.bias)
