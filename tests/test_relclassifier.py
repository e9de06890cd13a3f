import math
from itertools import permutations

import pytest
import torch
from closeness import assert_close

from relclassifier import (
    Boxes,
    ClassifierConfig,
    Predictions,
    RelationClassifier,
    Targets,
    average_precision,
    classifier_loss,
    pair_features,
)


@pytest.mark.parametrize(
    ("scores", "truth", "expected"),
    [
        ([3, 2, 1], [0, 0, 0], 0),
        ([3, 2, 1], [1, 1, 0], 1),
        ([3, 2, 1], [1, 0, 1], 5 / 6),
        ([1, 1, 1, 1], [1, 0, 0, 0], 0.25),
    ],
)
def test_average_precision(scores, truth, expected):
    assert average_precision(torch.tensor(scores), torch.tensor(truth)) == pytest.approx(expected)


@pytest.fixture
def model():
    torch.manual_seed(0)
    return RelationClassifier(ClassifierConfig(8, 5, 16)).eval()


@pytest.fixture
def boxes():
    """Three, and one of padding."""
    torch.manual_seed(1)
    corners, present = torch.rand(1, 4, 2, 2).sort(2).values.flatten(2), torch.tensor([[True, True, True, False]])
    return Boxes(
        corners, torch.randn(1, 4, 8), torch.randint(5, (1, 4, 6)), torch.rand(1, 4, 6), present, present.float()
    )


def test_order_and_padding_change_nothing(model, boxes):
    order = [2, 0, 1]
    assert_close(model(Boxes(*(t[:, order] for t in boxes))).links[0], model(boxes).links[0][order][:, order])


def test_a_link_reads_its_row_as_the_subject_and_its_column_as_the_object(model, boxes):
    ends = []
    model.ends.register_forward_hook(lambda _, __, output: ends.extend(output[0].chunk(4, dim=-1)))
    links, (subject, target, subject_factor, target_factor) = model(boxes).links[0], ends
    for i, j in permutations(range(3), 2):
        geometry = model.between(pair_features(boxes.box[0, [i, j]])[0, 1])
        assert_close(
            links[i, j], model.link(subject[i] + target[j] + subject_factor[i] * target_factor[j] + geometry)[0]
        )


def test_pair_features_by_hand():
    found = pair_features(torch.tensor([[0, 0, 0.4, 0.5], [0.2, 0.4, 1, 0.6]]))[0, 1]
    offsets, gaps = [0.4, 0.8, 1.2, 0.2], [0.8, 0.4]
    centres, sizes = [math.asinh(0.4 / 0.4), math.asinh(0.25 / 0.5)], [math.log(0.8 / 0.4), math.log(0.2 / 0.5)]
    overlaps = [2 * 0.02 / area for area in (0.2, 0.16, 0.34)]
    assert found.tolist() == pytest.approx([*offsets, *centres, *sizes, *gaps, *overlaps], abs=1e-5)


def test_the_loss_sums_three_cross_entropies_for_each_photo():
    chances = [[[0.5, 0.8], [0.4, 0.5]], [0.25, 0.75], [[0.1, 0.9], [0.3, 0.7]]]
    truth = [[[0.0, 1], [0, 0]], [1.0, 0], [[0.0, 1], [0.5, 0.5]]]
    links, start, attributes = (torch.tensor([part, part]) for part in chances)
    targets = Targets(*(torch.tensor([part, part]) for part in truth))
    loss = classifier_loss(
        Predictions(links.logit(), start.log(), attributes.log()), targets, 1 - torch.eye(2).expand(2, 2, 2)
    )
    assert float(loss) == pytest.approx(-math.log(0.8 * (1 - 0.4) * 0.25 * 0.9 * (0.3 * 0.7) ** 0.5))
