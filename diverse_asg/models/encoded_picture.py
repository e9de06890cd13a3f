"""A photo in the base model's KV cache: the whole picture, and after it any close look."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from diverse_asg.models.language_model import LanguageModel
from diverse_asg.models.picture_tower import PictureTower
from diverse_asg.models.tokenizer import ChatTokenizer
from diverse_asg.models.tree import TokenTree
from diverse_asg.photo import Photo
from diverse_asg.vision.boxes import WHOLE, Box
from diverse_asg.vision.close_looks import cropped, parts_of, squared

MAX_CROPPED_SIDE = 0.39  # of the picture; the looks that sampled graphs share are larger
KEPT_LOOKS = 6  # each holds about 6 MB


class EncodedPicture:
    @torch.inference_mode()
    def __init__(self, model: LanguageModel, tower: PictureTower, tokenizer: ChatTokenizer, photo: Photo) -> None:
        self.tower, self.tokenizer, self.photo = tower, tokenizer, photo
        self.patches = tower.patches(photo)
        self.tokens, self.whole = tower.picture_tokens(self.patches), TokenTree(model)
        self.whole.add_picture(self.whole.last, self.tokens)
        self.whole.run(read=[self.whole.last])
        self.parts = parts_of(photo)
        self._looks, self._part_tokens = dict[Box, TokenTree](), dict[Box, Tensor]()
        self._last_tokens = dict[Box, int]()  # the index at which each look ends in its tree

    @torch.inference_mode()
    def tree(self, look: Box | None = None, prompt: Sequence[int] = ()) -> TokenTree:
        """A new tree that ends with the picture, or with this close look at it and then the `prompt`, which is kept."""
        if look is None:
            return self.whole.fork()
        if kept := self._looks.pop(look, None):
            tree = kept.cut(shown := self._last_tokens[look], prompt)
        else:
            tree = self.whole.fork()
            between = tree.add(tree.last, self.tokenizer.between_pictures)[-1]
            shown = self._last_tokens[look] = tree.add_picture(between, self._look_tokens(look))
        tree.add(shown, prompt)
        tree.run(read=[tree.last])
        self._looks = dict([*self._looks.items(), (look, kept if kept and not prompt else tree)][-KEPT_LOOKS:])
        return tree.fork()

    @torch.inference_mode()
    def tree_within(self, box: Box, part: Box = WHOLE) -> TokenTree:
        """A new tree with only those tokens of the picture, or of one of its `parts`, that touch this box of it."""
        if box == part == WHOLE:
            return self.whole.fork()
        tree, tokens = TokenTree(self.whole.model), self.tokens if part == WHOLE else self._look_tokens(part)
        side = math.isqrt(len(tokens))
        columns, rows = (slice(int(box[axis] * side), math.ceil(box[axis + 2] * side)) for axis in (0, 1))
        tree.add_picture(tree.last, tokens.view(side, side, -1)[rows, columns].flatten(0, 1))
        return tree

    def _look_tokens(self, look: Box) -> Tensor:
        """Repeated patches add no detail and stay squeezed, so some looks are worth a pass of the tower."""
        if look in self.parts:
            if look not in self._part_tokens:
                self._part_tokens[look] = self._tile_tokens(look)
            return self._part_tokens[look]
        if self.parts:
            return self._tile_tokens(squared(self.photo, look))
        if max(look[2] - look[0], look[3] - look[1]) < MAX_CROPPED_SIDE:
            return self.tower.crop_tokens(cropped(self.photo, look))
        return self.tower.look_tokens(self.patches, look)

    def _tile_tokens(self, look: Box) -> Tensor:
        """As many as the whole picture has, since a part may hold small text."""
        return self.tower.picture_tokens(self.tower.patches(cropped(self.photo, look)))
