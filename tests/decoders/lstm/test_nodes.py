from diverse_asg.decoders.lstm.nodes import GraphBatch


def test_six_edge_types(graphs):
    edges = GraphBatch.pad(graphs[1:2]).edges()[0]  # start, subject, object, attribute, relation
    assert [edge.nonzero().tolist() for edge in edges] == [[[3, 1]], [[4, 1]], [[2, 4]], [[1, 3]], [[1, 4]], [[4, 2]]]


def test_flow_graph_has_start_two_way_attributes_and_loops(graphs):
    flow = GraphBatch.pad(graphs[1:2]).flow()[0]
    assert flow.tolist() == [[0] * 5, [0.5, 0, 0, 0.5, 0], [0, 0, 0.5, 0, 0.5], [0, 1, 0, 0, 0], [0, 1, 0, 0, 0]]


def test_start_is_the_first_object_that_is_nobodys_object(batch):
    assert batch.source[:, 0].tolist() == [1, 1, 1, 2]
