"""The base model's tokens and its chat format."""

from __future__ import annotations

import re
from functools import lru_cache

from tokenizers import Tokenizer

from diverse_asg.errors import InputError
from diverse_asg.models.backbone import Backbone
from diverse_asg.models.hub import TOKENIZER
from diverse_asg.text import QUOTE

AROUND_PICTURE, END = "<fake_token_around_image>", "<end_of_utterance>"
BEFORE_PICTURE = f"{AROUND_PICTURE}<global-img>"
OPENING, BEFORE_ANSWER = f"<|im_start|>User:{BEFORE_PICTURE}", f"{END}\nAssistant:"
CAPTION_TOKEN = re.compile(f" ?[a-z]+| |[0-9]|-|'s| {QUOTE}")


class ChatTokenizer:
    def __init__(self, backbone: Backbone) -> None:
        try:
            self.tokenizer = Tokenizer.from_file(str(backbone.folder / TOKENIZER))
        except Exception as error:  # the library raises nothing narrower
            raise InputError(f"{backbone.folder / TOKENIZER}: missing or damaged ({error})") from None
        vocabulary = {token: text.replace("\u0120", " ") for text, token in self.tokenizer.get_vocab().items()}
        self.opening, self.after_picture, self.between_pictures, self.before_answer, (self.end,) = map(
            self._encode, (OPENING, AROUND_PICTURE, AROUND_PICTURE + BEFORE_PICTURE, BEFORE_ANSWER, END)
        )
        # From here on, a caption or a sign that spells a control token stays text.
        self.tokenizer.encode_special_tokens = True
        # Captions are lower-case words, so the output layer needs to score only their tokens. The end comes first.
        self.caption_vocab = [self.end, *sorted(t for t in vocabulary if CAPTION_TOKEN.fullmatch(vocabulary[t]))]
        self.texts = ["", *(vocabulary[token] for token in self.caption_vocab[1:])]
        self.caption_ids = {token: at for at, token in enumerate(self.caption_vocab)}
        self.encode = lru_cache(50_000)(self._encode)
        self.yes, self.no = ([self.encode(f" {form}")[-1] for form in (word, word.lower())] for word in ("Yes", "No"))

    def _encode(self, text: str) -> tuple[int, ...]:
        return tuple(self.tokenizer.encode(text, add_special_tokens=False).ids)

    def question(self, text: str) -> tuple[int, ...]:
        """What follows the picture."""
        return (*self.after_picture, *self._encode(text), *self.before_answer)
