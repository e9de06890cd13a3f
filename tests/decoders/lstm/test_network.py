import pytest
import torch

from diverse_asg.decoders.lexicon import END
from diverse_asg.decoders.lstm.graph_encoder import GraphConvolution
from diverse_asg.decoders.lstm.network import Shortlist
from diverse_asg.decoders.lstm.nodes import GraphBatch, Role
from diverse_asg.decoders.lstm.update import SentinelUpdate

IANR = {"memory_slots": 4, "discriminator": True, "convolution": "mr-wgcn", "fusion_constraint": True}
IANR |= dict.fromkeys(("content", "flow", "update"), "ianr")
BARE = {"role": False, "convolution": "none", "content": "none", "flow": "none", "update": "none"}
SWITCHES = [{}, IANR, BARE, {"updated_nodes": 2}]
WORDS = torch.tensor([[4, 10, 13, 7, 4, 14, END]])


def test_six_edge_types(graphs):
    edges = GraphBatch.pad(graphs[1:2]).edges()[0]  # start, subject, object, attribute, relation
    assert [edge.nonzero().tolist() for edge in edges] == [[[3, 1]], [[4, 1]], [[2, 4]], [[1, 3]], [[1, 4]], [[4, 2]]]


def test_flow_graph_has_start_two_way_attributes_and_loops(graphs):
    flow = GraphBatch.pad(graphs[1:2]).flow()[0]
    assert flow.tolist() == [[0] * 5, [0.5, 0, 0, 0.5, 0], [0, 0, 0.5, 0, 0.5], [0, 1, 0, 0, 0], [0, 1, 0, 0, 0]]


def test_start_is_the_first_object_that_is_nobodys_object(batch):
    assert batch.source[:, 0].tolist() == [1, 1, 1, 2]


def test_convolution_is_equation_2(batch):
    layer, nodes, edges = GraphConvolution(8, weighted=False), torch.randn(*batch.role.shape, 8), batch.edges()
    own, *by_type = layer.project.weight.chunk(7, dim=1)
    expected = own @ nodes[2, 1] + layer.project.bias
    for weight, edge in zip(by_type, edges[2], strict=True):
        if edge[1].any():
            expected = expected + weight @ nodes[2][edge[1] > 0].mean(0)
    assert torch.allclose(layer(nodes, edges)[2, 1], expected.relu(), atol=1e-5)


@pytest.mark.parametrize("weighted", [False, True])
def test_convolution_edge_by_edge_equals_the_gpus_form(batch, weighted, monkeypatch):
    layer, nodes = GraphConvolution(8, weighted), torch.randn(*batch.role.shape, 8)
    sparse = layer(nodes, batch.edges())
    monkeypatch.setattr(layer, "_edge_by_edge", layer._at_once)
    assert torch.allclose(sparse, layer(nodes, batch.edges()), atol=1e-5)


@pytest.mark.parametrize("switches", SWITCHES[:2])
def test_a_shortlist_of_every_word_changes_nothing(make_model, lexicon, batch, switches):
    model, words, count = make_model(**switches), WORDS.expand(4, -1), len(lexicon.words)
    whole, listed = (
        model(batch, words),
        model(batch, words, shortlist=Shortlist(torch.arange(count), torch.ones(count))),
    )
    assert torch.allclose(whole.log_probabilities, listed.log_probabilities, atol=1e-5)
    assert torch.allclose(whole.mean_log_probabilities, listed.mean_log_probabilities, atol=1e-5)


def test_a_sparse_update_is_the_whole_one_on_the_most_attended_nodes(make_model, batch):
    whole, sparse = make_model(), make_model(updated_nodes=1)
    encoded, state = whole.encode(batch)
    state = whole.step(encoded, state, whole.embed(WORDS[:, :1].expand(4, -1)))
    most = (state.attention == state.attention.amax(-1, keepdim=True))[..., None]
    for found, updated, before in zip(sparse.remember(state)[-2:], whole.remember(state)[-2:], state[-2:], strict=True):
        assert torch.allclose(found, updated.where(most, before), atol=1e-5)


def test_update_leaves_unattended_nodes_alone():
    nodes, language = torch.randn(1, 1, 2, 8), torch.randn(1, 1, 8)
    updated = SentinelUpdate(8)(nodes, language, torch.tensor([[[1.0, 0.0]]]), language)
    assert (updated != nodes).any(-1).flatten().tolist() == [True, False]


@pytest.mark.parametrize("switches", SWITCHES)
def test_padding_changes_nothing(make_model, graphs, batch, switches):
    model = make_model(**switches)
    together = model(batch, WORDS.expand(len(graphs), -1))
    alone = torch.cat([model(GraphBatch.pad([graph]), WORDS).log_probabilities for graph in graphs])
    assert torch.allclose(together.log_probabilities, alone, atol=1e-4)
    assert torch.allclose(together.attention.sum(-1), torch.ones(1), atol=1e-4)
    assert not together.attention.transpose(1, 2)[batch.role == Role.PADDING].any()


@pytest.mark.parametrize("switches", SWITCHES)
def test_every_parameter_is_used(make_model, batch, switches):
    model = make_model(**switches)
    model(batch, WORDS.expand(4, -1)).log_probabilities.sum().backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []
