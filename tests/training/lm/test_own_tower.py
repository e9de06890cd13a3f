import torch

from diverse_asg.decoders.lm.bridge import Bridge, cells_of
from diverse_asg.training.lm.own_tower import RESTORED, imitation


def test_a_cell_is_made_of_the_patches_at_its_place():
    patches = torch.zeros(8, 8, 1)
    patches[:2, 6:] = 1
    cells = cells_of(patches.flatten(0, 1), 2)[:, 0].tolist()
    assert cells[1] > 0.1
    assert cells[0] == cells[2] == cells[3] == 0


def test_a_new_bridge_imitates_a_linear_tower():
    torch.manual_seed(0)
    cells, weight, places = 30 * torch.randn(500, 4, 8), torch.randn(8, 6), torch.randn(4, 6)
    tokens, bridge = cells @ weight + places, Bridge(2, 8, 6)
    bridge.load_state_dict(imitation(zip(cells, tokens, strict=True)))
    wanted = tokens.mean(0) + RESTORED * (tokens[0] - tokens.mean(0))
    assert (bridge(cells[0]) - wanted).norm() < 0.01 * wanted.norm()
