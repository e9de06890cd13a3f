"""Token sequences that share their beginnings. Each token goes through the model once, whatever follows it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from diverse_asg.models.kv_cache import TOKENS, KVCache, tokens_of
from diverse_asg.models.language_model import LanguageModel, ModelInput, ModelOutput
from diverse_asg.vision.boxes import Box

Token = int | Box  # a box is given in fractions of the picture


class TokenTree:
    """A token is known by its index, and attends to the path that leads to it. There is no padding and no batch."""

    def __init__(self, model: LanguageModel, embed_box: Callable[[Box], Tensor] | None = None) -> None:
        self.model, self.embed_box = model, embed_box
        self.indices: dict[tuple[int, Token], int] = {}  # by parent's index and token
        prefix = range(model.prefix_block.shape[TOKENS])
        self.paths = [list(range(index + 1)) for index in prefix]  # of each index, ending with itself
        self.waiting: list[int] = []
        self.pictures: dict[int, Tensor] = {}  # by first index: embeddings that stand in for the waiting tokens
        self.kv_cache: KVCache = (model.prefix_block,)
        self.final = self.middle = torch.zeros(len(self.paths), model.width, device=model.device)

    @property
    def last(self) -> int:
        return len(self.paths) - 1

    def fork(self) -> TokenTree:
        """A tree that begins as this one, and leaves it as it is."""
        tree = TokenTree(self.model, self.embed_box)
        tree.indices, tree.paths = dict(self.indices), list(self.paths)
        tree.kv_cache, tree.final, tree.middle = self.kv_cache, self.final, self.middle
        return tree

    def cut(self, last: int, tokens: Iterable[Token] = ()) -> TokenTree:
        """A fork that ends at the index `last`, or after as many of `tokens` as come straight after it.

        Those have the indices that a new tree would give them, so attention sums in the same order and rounds alike.
        """
        for token in tokens:
            if self.indices.get((last, token)) != last + 1:
                break
            last += 1
        tree, kept = TokenTree(self.model, self.embed_box), slice(last + 1)
        tree.indices = {key: index for key, index in self.indices.items() if index <= last}
        tree.paths, tree.final, tree.middle = self.paths[kept], self.final[kept], self.middle[kept]
        tree.kv_cache = tokens_of(self.kv_cache, 0, last + 1)
        return tree

    def graft(self, branch: TokenTree, shared: int) -> int:
        """Takes what another tree computed after the `shared` indices that both begin with. Returns its last index."""
        shift = len(self.paths) - shared
        self.paths += [[index + shift * (index >= shared) for index in path] for path in branch.paths[shared:]]
        self.final, self.middle = (
            torch.cat([self.final, branch.final[shared:]]),
            torch.cat([self.middle, branch.middle[shared:]]),
        )
        self.kv_cache += tokens_of(branch.kv_cache, shared, len(branch.paths))
        return self.last

    def add(self, parent: int, tokens: Iterable[Token]) -> list[int]:
        """The indices of `tokens`, which follow the index `parent`."""
        indices = []
        for token in tokens:
            if (parent, token) not in self.indices:
                self.indices[parent, token] = self._append(parent, token)
            indices.append(parent := self.indices[parent, token])
        return indices

    def add_picture(self, parent: int, embeddings: Tensor) -> int:
        """The index of the picture's last token."""
        self.pictures[len(self.paths)] = embeddings
        for _ in embeddings:
            parent = self._append(parent, 0)
        return parent

    def run(self, adapter: str | None = None, to_middle: bool = False, read: Iterable[int] | None = None) -> None:
        """Computes the tokens that were added since the last run.

        With `read`, only those of them get a state in `final` and `middle`. The others skip most of the last layer.
        """
        if self.waiting:
            given, first = self.model_input(adapter, to_middle), len(self.final)
            if read is not None:
                given = given._replace(read=sorted({index - first for index in read}))
            self.receive(self.model.run([given])[0], given.read)

    def next_tokens(self, indices: list[int]) -> Tensor:
        """(indices, the captions' vocabulary): the log-probability of each to follow."""
        return self.model.head(self.final[indices]).log_softmax(-1, dtype=torch.float32)

    def model_input(self, adapter: str | None, to_middle: bool) -> ModelInput:
        first, x = len(self.final), self.model.embed(self.waiting)
        for index, embeddings in self.pictures.items():
            x[index - first : index - first + len(embeddings)] = embeddings
        mask = np.zeros((len(x), len(self.paths)), bool)
        for row, path in zip(mask, self.paths[first:], strict=True):
            row[path] = True
        positions = torch.tensor([len(path) - 1 for path in self.paths[first:]], device=x.device)
        return ModelInput(x, positions, torch.from_numpy(mask).to(x.device), self.kv_cache, adapter, to_middle)

    def receive(self, output: ModelOutput, read: slice | list[int] = slice(None)) -> None:
        states = output.final.new_full((2, len(self.waiting), self.model.width), torch.nan)
        states[0, read], states[1, read] = output.final, output.middle
        self.final, self.middle = torch.cat([self.final, states[0]]), torch.cat([self.middle, states[1]])
        self.kv_cache, self.waiting, self.pictures = (*self.kv_cache, output.kv_block), [], {}

    def _append(self, parent: int, token: Token) -> int:
        index = len(self.paths)
        if not isinstance(token, int):
            assert self.embed_box
            self.pictures[index], token = self.embed_box(token)[None], 0
        self.paths.append([*self.paths[parent], index])
        self.waiting.append(token)
        return index


def run_together(trees: Sequence[TokenTree], adapter: str | None = None, to_middle: bool = False) -> None:
    """The trees are of one model."""
    if trees := [tree for tree in trees if tree.waiting]:
        outputs = trees[0].model.run([tree.model_input(adapter, to_middle) for tree in trees])
        for tree, output in zip(trees, outputs, strict=True):
            tree.receive(output)
