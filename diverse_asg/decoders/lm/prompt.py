"""What the language model reads before a caption: the picture with its names, and then the graph as text.

A graph stands in speaking order. `man+ > hat++ & horse > field =` is a man with one attribute, linked to a hat with
two and also to a horse, which is linked to a field. A semicolon goes back to another object or starts a new piece.
Each object's name follows a token for its box. A `"` before the `=` asks for the picture's text to be quoted.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from tokenizers import Tokenizer

from diverse_asg.decoders.lm.adapter import NODE_KINDS
from diverse_asg.decoders.lm.tree import Token
from diverse_asg.decoders.order import node_order, speaking_order
from diverse_asg.errors import InputError
from diverse_asg.metrics.ngrams import Words
from diverse_asg.text import QUOTE
from diverse_asg.vision.backbone import Backbone
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.names import Overview

TOKENIZER = "tokenizer.json"
BEFORE_PICTURE = "<|im_start|>User:<fake_token_around_image><global-img>"
AFTER_PICTURE, END = "<fake_token_around_image>", "<end_of_utterance>"
BEFORE_ANSWER = f"{END}\nAssistant:"
UNNAMED, SETTING = "thing", "scene"  # in place of the name of a box, and of the whole picture
MAX_MARKS = 4  # captions hardly ever give one object more attributes
SPOKEN = re.compile(f" ?[a-z]+| |[0-9]|-|'s| {QUOTE}")
ROLES = ("picture", "object", "attribute", "relation")


@dataclass(frozen=True)
class Prompt:
    tokens: tuple[Token, ...]
    anchors: tuple[int, ...]  # for each node in `node_order`, the position of the token that stands for it
    kinds: tuple[int, ...]  # for each node, its role and its object's place in the speaking order


class Prompter:
    def __init__(self, backbone: Backbone) -> None:
        try:
            self.tokenizer = Tokenizer.from_file(str(backbone.folder / TOKENIZER))
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"{backbone.folder / TOKENIZER}: missing or damaged ({error})") from None
        vocabulary = {token: text.replace("\u0120", " ") for text, token in self.tokenizer.get_vocab().items()}
        self.opening, self.after_picture, self.before_answer, (self.end,) = map(
            self._encode, (BEFORE_PICTURE, AFTER_PICTURE, BEFORE_ANSWER, END)
        )
        # From here on, a caption or a sign that spells a control token stays text.
        self.tokenizer.encode_special_tokens = True
        # Captions are lower-case words, so the output layer needs to score only their tokens. The end comes first.
        self.spoken = [self.end, *sorted(t for t in vocabulary if SPOKEN.fullmatch(vocabulary[t]))]
        self.texts = ["", *(vocabulary[token] for token in self.spoken[1:])]
        self.spoken_ids = {token: at for at, token in enumerate(self.spoken)}
        self.encode = lru_cache(50_000)(self._encode)
        self.yes, self.no = ([self.encode(f" {form}")[-1] for form in (word, word.lower())] for word in ("Yes", "No"))

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def question(self, text: str) -> tuple[int, ...]:
        """What follows the picture."""
        return (*self.after_picture, *self._encode(text), *self.before_answer)

    def request(self, overview: Overview, text: str | None) -> tuple[int, ...]:
        """The question that all of a photo's captions answer. `text` is what was read in the picture."""
        read = "" if text is None else f'. Text: "{text}"'
        return self.question(f"{overview.kind.capitalize()}: {', '.join(overview.names)}{read}. Caption it.")

    def spell(self, words: Words) -> list[tuple[int, ...]]:
        """Each word's tokens."""
        return [self.encode(word if word == "'s" else f" {word}") for word in words]

    def can_say(self, words: Words) -> bool:
        return all(token in self.spoken_ids for word in self.spell(words) for token in word)

    def without_graph(self, quotes: bool = False) -> Prompt:
        tokens = self.encode(f" {QUOTE}" * quotes + " :")
        return Prompt(tokens, (len(tokens) - 1,), (0,))

    def graph(
        self,
        names: Sequence[str],
        counts: Sequence[int],
        links: Sequence[tuple[int, int]],
        boxes: Sequence[Box] = (),
        quotes: bool = False,
    ) -> Prompt:
        tokens: list[Token] = []
        named: dict[int, int] = {}  # each object's anchor, in speaking order
        linked: dict[int, int] = {}  # each relation's

        def write(text: str) -> int:
            tokens.extend(self.encode(text))
            return len(tokens) - 1

        def mention(at: int) -> None:
            tokens.extend(boxes[at : at + 1])
            anchor = write(f" {names[at]}")
            if at not in named:
                named[at] = anchor
                write("+" * min(counts[at], MAX_MARKS))

        last_subject = last_named = None
        for number, subject, target in speaking_order(len(names), links):
            if subject not in (last_subject, last_named) or number is None:
                write(" ;" * bool(tokens))
                mention(subject)
                last_subject, last_named = None, subject
            if number is not None:
                linked[number] = write(" >" if subject == last_named else " &")
                mention(target)
                last_subject, last_named = subject, target
        end = write(f" {QUOTE}" * quotes + " =")
        ranks = {at: min(rank, NODE_KINDS // len(ROLES) - 1) for rank, at in enumerate(named)}
        anchors, kinds = [], []
        for role, objects, number in node_order(counts, links):
            anchors.append(linked[number] if role == "relation" else named[objects[0]] if objects else end)
            kinds.append(ROLES.index(role) + len(ROLES) * (ranks[objects[-1]] if objects else 0))
        return Prompt(tuple(tokens), tuple(anchors), tuple(kinds))
