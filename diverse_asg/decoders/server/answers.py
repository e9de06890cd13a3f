"""From what a chat model answers to the caption within it."""

from __future__ import annotations

import json
import re
import unicodedata
from itertools import dropwhile, takewhile
from typing import NamedTuple

from markdown_it import MarkdownIt

from diverse_asg.decoders.protocol import Sentence
from diverse_asg.text import ends_sentence, split_sentences, tokenize

ONLY_THINKS = "only thinks and gives no answer; choose a model that does not think, such as one tagged -instruct"
MAX_LENGTH = 8000  # characters of an answer that are looked at
QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019", "\u201e\u201c", "\u00ab\u00bb", "\u00bb\u00ab", "\u300c\u300d")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("code")
_THOUGHT = r"[\w:]*(?:think|thinking|thought|reasoning)\|?[>\]\u25b7]"
_THOUGHT_START = rf"[<\[\u25c1]\|?{_THOUGHT}|<\|channel\|?>(?:thought|analysis)"
_THOUGHT_END = rf"[<\[\u25c1]\|?(?:/|end_){_THOUGHT}|<channel\|>|<\|channel\|?>final"
# A chat template may hold the start, and a cut answer lacks the end.
_THINKING = re.compile(rf"(?is)\A.*(?:{_THOUGHT_END})|(?:{_THOUGHT_START}).*")
# Any tag or special token, with the role that a chat template puts after one. In quotes it is the picture's text.
_TAG = re.compile(r'(?!(?<=")\S*?[>\]]")(</?[\w|\uff5c\u2581]+/?>|\[/?[A-Z_]{3,}\])(?:(?:assistant|model)(?=\n|<\|))?')
_JSON = re.compile(r"""(?m)(?:^|:)[ \t]*(\{\s*["']|\[\s*["{])""")
_CONTROL = re.compile(
    r"\x1b\[[\d;]*[a-zA-Z]|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff]"
)
_PREAMBLE = re.compile(
    r"""(?ix)\A
    (?: (?:sure|certainly|of\ course|okay|ok|absolutely) [!,.]\s* )?
    (?: here(?:['\u2019]s|\ is|\ are)\b [^:.]* (?: :\s* | \b(?:caption|description|sentence|text)s?\b[^:.]*\.\s* ) )?
    (?: (?:(?:the|a|my|one|final|image|possible|short|suggested)\ )*
        (?:caption|alt[ -]text|description|answer|assistant|option) (?:\ \d+)?
        (?:\ (?:for|of)\ th(?:e|is)\ (?:image|picture|photo))? (?:\ (?:is|(?:c|w)ould\ be|reads))? :\s* )?"""
)
_AFTERWORD = re.compile(r"(?i)let me know|(?:i )?hope (?:this|that)|would you like|do you want|feel free|note:")


class Reply(NamedTuple):
    text: str
    is_cut: bool = False
    is_refused: bool = False
    has_reasoning: bool = False  # apart from `text`

    @property
    def answer(self) -> str:
        return _THINKING.sub("", self.text)[:MAX_LENGTH]

    @property
    def only_thinks(self) -> bool:
        return not (self.answer.strip() or self.is_refused) and (self.has_reasoning or bool(self.text.strip()))


def sentence_of(reply: Reply, is_one_block: bool, prompt: str = "") -> Sentence:
    """`is_one_block` says that further paragraphs or items would be other captions, or remarks on the first.

    What the `prompt` asks for stays: JSON, or a label such as `<sks>`.
    """
    if reply.is_refused or reply.only_thinks:
        return _unusable("is a refusal" if reply.is_refused else ONLY_THINKS)
    text = _TAG.sub(lambda tag: tag[0] if tag[1] in prompt else "", reply.answer)
    if (start := _JSON.search(text)) and "json" not in prompt.lower():
        try:
            text = _caption_in(json.JSONDecoder(strict=False).raw_decode(text, start.start(1))[0])
        except (ValueError, RecursionError):
            return _unusable("is broken JSON")
    blocks = _without_chat([unicodedata.normalize("NFC", _CONTROL.sub("", block)) for block in _blocks(text)])
    kept = blocks[:1] if is_one_block else blocks
    text = _unquoted(" ".join(kept))
    if reply.is_cut and kept == blocks:
        text = " ".join(takewhile(ends_sentence, split_sentences(text)))
    if not tokenize(text):
        return _unusable("was cut off before a sentence was whole" if reply.is_cut else "is empty")
    words = tuple(text.split())
    return Sentence(words, (0,) * len(words), 0.0)


def _unusable(fault: str) -> Sentence:
    return Sentence((), (), 0.0, fault=fault)


def _caption_in(value: object) -> str:
    """The longest text, among those under a key with "caption" in it if there is one."""
    if isinstance(value, dict):
        value = [part for key, part in value.items() if "caption" in key.lower()] or list(value.values())
    if isinstance(value, list):
        return max(map(_caption_in, value), key=len, default="")
    return value if isinstance(value, str) else ""


def _blocks(markdown: str) -> list[str]:
    """Each paragraph, item or block of code as plain text. A heading counts only if there is nothing else."""
    tokens, blocks, headings = _MARKDOWN.parse(markdown), list[str](), list[str]()
    for at, token in enumerate(tokens):
        if token.type in ("inline", "fence"):
            text = "".join("\n" if "break" in part.type else part.content for part in token.children or [token])
            is_heading = at > 0 and tokens[at - 1].type == "heading_open"
            is_title = token.content == f"**{text}**" and not ends_sentence(text)
            (headings if is_heading or is_title else blocks).append(text)
    return blocks or headings


def _without_chat(blocks: list[str]) -> list[str]:
    """In any language, a line that ends with a colon only announces the caption."""
    cleaned = []
    for block in blocks:
        lines = dropwhile(lambda line: line.rstrip().endswith((":", "\uff1a")), block.split("\n"))
        text = _PREAMBLE.sub("", " ".join(" ".join(lines).split()))
        sentences = split_sentences(text)
        said = list(takewhile(lambda sentence: not _AFTERWORD.match(sentence), sentences))
        cleaned.append(text if said == sentences else " ".join(said))
    return list(filter(None, cleaned))


def _unquoted(text: str) -> str:
    """Quotes within the caption stay: `"Stop" is on a sign that says "Main Street"`."""
    for opening, closing in map(tuple, QUOTES):
        if found := re.fullmatch(rf"{opening}(.*){closing}(\.?)", text):
            first = re.search(rf"(?<!\w)(?P<opens>{opening})(?=\w)|{closing}(?!\w)", found[1])
            if not first or first["opens"]:
                return found[1].strip() + found[2] * (not ends_sentence(found[1]))
    return text
