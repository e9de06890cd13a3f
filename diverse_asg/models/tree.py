"""Token sequences that share their beginnings. Each token goes through the model once, whatever follows it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from diverse_asg.models.llama import Llama, Memory, Output, Request
from diverse_asg.vision.boxes import Box

Token = int | Box  # a box is given in fractions of the picture


class TokenTree:
    """A token is known by its place, and attends to the path that leads to it. There is no padding and no batch."""

    def __init__(self, model: Llama, embed_box: Callable[[Box], Tensor] | None = None) -> None:
        self.model, self.embed_box = model, embed_box
        self.places: dict[tuple[int, Token], int] = {}  # by parent's place and token
        opening = range(model.opening[0][0].shape[1])
        self.paths = [list(range(place + 1)) for place in opening]  # of each place, ending with itself
        self.waiting: list[int] = []
        self.pictures: dict[int, Tensor] = {}  # by first place: embeddings that stand in for the waiting tokens
        self.memory: Memory = model.opening
        self.final = self.middle = torch.zeros(len(self.paths), model.width, device=model.device)

    @property
    def last(self) -> int:
        return len(self.paths) - 1

    def fork(self) -> TokenTree:
        """A tree that begins as this one, and leaves it as it is."""
        tree = TokenTree(self.model, self.embed_box)
        tree.places, tree.paths = dict(self.places), list(self.paths)
        tree.memory, tree.final, tree.middle = self.memory, self.final, self.middle
        return tree

    def graft(self, branch: TokenTree, shared: int) -> int:
        """Takes what another tree computed after the `shared` places that both begin with. Returns its last place."""
        shift = len(self.paths) - shared
        self.paths += [[place + shift * (place >= shared) for place in path] for path in branch.paths[shared:]]
        self.final, self.middle = (
            torch.cat([self.final, branch.final[shared:]]),
            torch.cat([self.middle, branch.middle[shared:]]),
        )
        self.memory = [
            (torch.cat([keys, more_keys[:, shared:]], 1), torch.cat([values, more_values[:, shared:]], 1))
            for (keys, values), (more_keys, more_values) in zip(self.memory, branch.memory, strict=True)
        ]
        return self.last

    def add(self, parent: int, tokens: Iterable[Token]) -> list[int]:
        """The places of `tokens`, which follow the place `parent`."""
        places = []
        for token in tokens:
            if (parent, token) not in self.places:
                self.places[parent, token] = self._append(parent, token)
            places.append(parent := self.places[parent, token])
        return places

    def add_picture(self, parent: int, embeddings: Tensor) -> int:
        """The place of the picture's last token."""
        self.pictures[len(self.paths)] = embeddings
        for _ in embeddings:
            parent = self._append(parent, 0)
        return parent

    def run(self, adapter: str | None = None, to_middle: bool = False) -> None:
        """Computes the tokens that were added since the last run."""
        run_together([self], adapter, to_middle)

    def next_tokens(self, places: list[int]) -> Tensor:
        """(places, spoken tokens): the log-probability of each to follow."""
        return self.model.head(self.final[places]).log_softmax(-1, dtype=torch.float32)

    def request(self, adapter: str | None, to_middle: bool) -> Request:
        first, x = len(self.final), self.model.embed(self.waiting)
        for place, embeddings in self.pictures.items():
            x[place - first : place - first + len(embeddings)] = embeddings
        sees = np.zeros((len(x), len(self.paths)), bool)
        for row, path in zip(sees, self.paths[first:], strict=True):
            row[path] = True
        positions = torch.tensor([len(path) - 1 for path in self.paths[first:]], device=x.device)
        return Request(x, positions, torch.from_numpy(sees).to(x.device), self.memory, adapter, to_middle)

    def receive(self, output: Output) -> None:
        self.final, self.middle = torch.cat([self.final, output.final]), torch.cat([self.middle, output.middle])
        self.memory, self.waiting, self.pictures = output.memory, [], {}

    def _append(self, parent: int, token: Token) -> int:
        place = len(self.paths)
        if not isinstance(token, int):
            assert self.embed_box
            self.pictures[place], token = self.embed_box(token)[None], 0
        self.paths.append([*self.paths[parent], place])
        self.waiting.append(token)
        return place


def run_together(trees: Sequence[TokenTree], adapter: str | None = None, to_middle: bool = False) -> None:
    """The trees are of one model."""
    if trees := [tree for tree in trees if tree.waiting]:
        outputs = trees[0].model.run([tree.request(adapter, to_middle) for tree in trees])
        for tree, output in zip(trees, outputs, strict=True):
            tree.receive(output)
