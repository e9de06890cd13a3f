"""Features of boxes and of ordered pairs. Boxes are (..., boxes, 4): x1, y1, x2, y2 as fractions of the picture."""

from __future__ import annotations

import torch
from torch import Tensor

BOX_FEATURES = 9
PAIR_FEATURES = 13


def box_features(boxes: Tensor) -> Tensor:
    size = boxes[..., 2:] - boxes[..., :2]
    return torch.cat(
        [4 * boxes - 2, 4 * size - 2, (size + 0.02).log() + 1, 4 * size.prod(-1, keepdim=True) - 1], dim=-1
    )


def pair_features(boxes: Tensor) -> Tensor:
    """(..., subject, object, PAIR_FEATURES): offsets, size ratios, gaps and overlaps."""
    subject, target = torch.broadcast_tensors(boxes[..., :, None, :], boxes[..., None, :, :])
    subject_size, target_size = ((box[..., 2:] - box[..., :2]).clamp_min(1e-3) for box in (subject, target))
    offsets = target - subject
    relative = ((offsets[..., :2] + offsets[..., 2:]) / (2 * subject_size)).asinh()
    reach = torch.minimum(subject[..., 2:], target[..., 2:]) - torch.maximum(subject[..., :2], target[..., :2])
    shared, a, b = (size.prod(-1, keepdim=True) for size in (reach.clamp_min(0), subject_size, target_size))
    overlaps = [2 * shared / a, 2 * shared / b, 2 * shared / (a + b - shared)]
    return torch.cat([2 * offsets, relative, (target_size / subject_size).log(), 4 * reach, *overlaps], dim=-1)
