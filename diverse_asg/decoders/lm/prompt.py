"""What the language model reads before a caption: the picture with its names, and then the graph as text.

A graph stands in speaking order. `man+ > hat++ & horse > field =` is a man with one attribute, linked to a hat with
two and also to a horse, which is linked to a field. A semicolon goes back to another object or starts a new piece.
Each object's name follows a token for its box. A `"` before the `=` asks for the picture's text to be quoted.
"""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from diverse_asg.decoders.protocol import speaking_order
from diverse_asg.metrics.ngrams import Words
from diverse_asg.models.language_model import LanguageModel
from diverse_asg.models.tokenizer import ChatTokenizer
from diverse_asg.models.tree import Token
from diverse_asg.text import QUOTE
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Overview

UNNAMED, SETTING = "thing", "scene"  # in place of the name of a box, and of the whole picture
MAX_MARKS = 4  # captions hardly ever give one object more attributes
AXES = ((" left", " right"), (" top", " bottom"), (" narrow", " wide"), (" short", " tall"))


class Prompter(ChatTokenizer):
    def request(self, overview: Overview, text: str | None) -> tuple[int, ...]:
        """The question that captions of the whole picture answer. `text` is what was read in it."""
        read = "" if text is None else f'. Text: "{text}"'
        return self.question(f"{overview.kind.capitalize()}: {', '.join(overview.names)}{read}. Caption it.")

    def close_request(self) -> tuple[int, ...]:
        """The one that follows a close look."""
        return self.question("Caption this part.")

    def spell(self, words: Words) -> list[tuple[int, ...]]:
        """Each word's tokens."""
        return [self.encode(word if word == "'s" else f" {word}") for word in words]

    def can_say(self, words: Words) -> bool:
        return all(token in self.caption_ids for word in self.spell(words) for token in word)

    def without_graph(self, quotes: bool = False) -> tuple[Token, ...]:
        return self.encode(f" {QUOTE}" * quotes + " :")

    def graph(
        self,
        names: Sequence[str],
        counts: Sequence[int],
        links: Sequence[tuple[int, int]],
        boxes: Sequence[Box] = (),
        quotes: bool = False,
    ) -> tuple[Token, ...]:
        tokens, named = list[Token](), set[int]()

        def mention(before: str, at: int) -> None:
            marks = "+" * min(counts[at], MAX_MARKS) * (at not in named)
            tokens.extend([*self.encode(before), *boxes[at : at + 1], *self.encode(f" {names[at]}")])
            tokens.extend(self.encode(marks))
            named.add(at)

        last_subject = last_named = None
        for number, subject, target in speaking_order(len(names), links):
            if subject not in (last_subject, last_named) or number is None:
                mention(" ;" * bool(tokens), subject)
                last_subject, last_named = None, subject
            if number is not None:
                mention(" >" if subject == last_named else " &", target)
                last_subject, last_named = subject, target
        return (*tokens, *self.encode(f" {QUOTE}" * quotes + " ="))


class BoxEmbedder:
    """A box as one input token. Its place and size go along the directions of the model's own words for them.

    Nothing here is trained, so gradients need not reach the layers below the adapter.
    """

    def __init__(self, model: LanguageModel, prompter: Prompter) -> None:
        ends = [[model.embed(prompter.encode(word)).mean(0) for word in pair] for pair in AXES]
        self.axes = F.normalize(torch.stack([high - low for low, high in ends]), dim=-1)

    def __call__(self, feature: Tensor, box: Box, picture: Tensor) -> Tensor:
        """`feature` is a unit vector. The result is about as long as the tokens of `picture`."""
        x1, y1, x2, y2 = box
        geometry = feature.new_tensor([(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]) - 0.5
        return (feature + geometry @ self.axes) * picture.norm(dim=-1).mean()
