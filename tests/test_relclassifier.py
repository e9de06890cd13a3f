import pytest
import torch

from relclassifier import Boxes, ClassifierConfig, RelationClassifier, average_precision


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


def test_order_and_padding_change_nothing_but_direction_does():
    torch.manual_seed(0)
    model = RelationClassifier(ClassifierConfig(8, 5, 16)).eval()
    corners, present = torch.rand(1, 4, 2, 2).sort(2).values.flatten(2), torch.tensor([[True, True, True, False]])
    boxes = Boxes(
        corners, torch.randn(1, 4, 8), torch.randint(5, (1, 4, 6)), torch.rand(1, 4, 6), present, present.float()
    )
    order = [2, 0, 1]
    links = model(boxes).links[0]
    assert torch.allclose(model(Boxes(*(t[:, order] for t in boxes))).links[0], links[order][:, order], atol=1e-5)
    assert not torch.allclose(links, links.T)
