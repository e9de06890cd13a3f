"""A box as one input token of the language model: what it looks like, and where it lies."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.decoders.lm.prompt import Prompter
from diverse_asg.models.language_model import LanguageModel
from diverse_asg.vision.boxes import Box

AXES = ((" left", " right"), (" top", " bottom"), (" narrow", " wide"), (" short", " tall"))


class BoxEmbedder:
    """A box's place and size are written along the directions that the model's own words for them give.

    Nothing here is trained, so gradients need not reach the layers below the adapter.
    """

    def __init__(self, model: LanguageModel, prompter: Prompter) -> None:
        ends = [[model.embed(prompter.encode(word)).mean(0) for word in pair] for pair in AXES]
        self.axes = F.normalize(torch.stack([high - low for low, high in ends]), dim=-1)

    def __call__(self, look: Tensor, box: Box, picture: Tensor) -> Tensor:
        """`look` is a unit vector. The result is about as long as the tokens of `picture`."""
        x1, y1, x2, y2 = box
        place = look.new_tensor([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) - 0.5
        return (look + place @ self.axes) * picture.norm(dim=-1).mean()
