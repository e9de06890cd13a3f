"""How adapters that were stored without a picture tower see a photo: through a map from the region encoder."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

# The weights are stored larger by this factor, so that they learn more slowly than the rest of the adapter.
WEIGHT_SCALE = 0.3


class Bridge(nn.Module):
    """One linear map for all cells of the picture, and a bias for each cell."""

    def __init__(self, grid: int, encoder_width: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(encoder_width, width))
        self.places = nn.Parameter(torch.zeros(grid**2, width))

    def forward(self, cells: Tensor) -> Tensor:
        return torch.addmm(self.places, cells.float(), self.weight, alpha=WEIGHT_SCALE).float()


def cells_of(patches: Tensor, grid: int) -> Tensor:
    """(cells, width), from the encoder's (patches, width). In fp16, as training keeps them."""
    square = patches.float().unflatten(0, (int(len(patches) ** 0.5), -1)).permute(2, 0, 1)[None]
    return F.interpolate(square, (grid, grid), mode="bilinear", antialias=True)[0].flatten(1).T.half().contiguous()
