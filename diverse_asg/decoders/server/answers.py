"""From what a chat model answers to the caption within it."""

from __future__ import annotations

import re
import unicodedata
from itertools import dropwhile, takewhile

from markdown_it import MarkdownIt

from diverse_asg.decoders.protocol import Sentence
from diverse_asg.decoders.server.client import Reply
from diverse_asg.text import ends_sentence, split_sentences, tokenize

BLIND = "says that it cannot see pictures"
MAX_LENGTH = 8000  # characters of an answer that are looked at
QUOTES = ('""', "''", "\u201c\u201d", "\u2018\u2019", "\u201e\u201c", "\u00ab\u00bb", "\u00bb\u00ab", "\u300c\u300d")
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).disable("code")
_THOUGHT = "(?:think|thinking|thought|reasoning)"
# A chat template may hold the opening tag, and a cut answer lacks the closing one.
_THINKING = re.compile(rf"(?is)\A.*[<\[\u25c1]/{_THOUGHT}[>\]\u25b7]|[<\[\u25c1]{_THOUGHT}[>\]\u25b7].*")
_TAGS = re.compile(r"</?(?:answer|caption|s)>|<\|\w+\|>|<end_of_\w+>")
_CONTROL = re.compile(r"\x1b\[[\d;]*[a-zA-Z]|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")
_PREAMBLE = re.compile(
    r"""(?ix)\A
    (?: (?:sure|certainly|of\ course|okay|ok|absolutely) [!,.]\s* )?
    (?: here(?:['\u2019]s|\ is|\ are)\b [^:.]* (?: :\s* | \b(?:caption|description|sentence|text)s?\b[^:.]*\.\s* ) )?
    (?: (?:(?:the|a|my|one|final|image|possible|short|suggested)\ )*
        (?:caption|alt[ -]text|description|answer|assistant|option) (?:\ \d+)?
        (?:\ (?:for|of)\ th(?:e|is)\ (?:image|picture|photo))? (?:\ (?:is|(?:c|w)ould\ be|reads))? :\s* )?"""
)
_AFTERWORD = re.compile(r"(?i)let me know|(?:i )?hope (?:this|that)|would you like|do you want|feel free|note:")
_REFUSAL = re.compile(
    r"(?i)(?:sorry|unfortunately),|(?:as|i'm|i am) an? (?:ai|text|language)\b"
    r"|(?:i'm|i am) (?:sorry|afraid|unable|not)\b|i (?:apologi[sz]e|cannot|can't|can not|won't|do not|don't)\b"
)
_BLINDNESS = re.compile(
    r"(?i)text-(?:based|only)|(?:cannot|can't|unable to|not able to|ability to) (?:\w+ )?(?:see|view|process)"
    r"(?: or \w+)? (?:images|pictures)"
)


def sentence_of(reply: Reply, is_one_block: bool) -> Sentence:
    """`is_one_block` says that further paragraphs or items would be other captions, or remarks on the first."""
    text = _TAGS.sub("", _THINKING.sub("", reply.text))[:MAX_LENGTH]
    blocks = _without_chat([unicodedata.normalize("NFC", _CONTROL.sub("", block)) for block in _blocks(text)])
    kept = blocks[:1] if is_one_block else blocks
    text = _unquoted(" ".join(kept))
    plain = text.replace("\u2019", "'")
    if reply.is_refused or _REFUSAL.match(plain):
        return _unusable(BLIND if _BLINDNESS.search(plain) else "is a refusal")
    if reply.is_cut and kept == blocks:
        text = " ".join(takewhile(ends_sentence, split_sentences(text)))
    if not tokenize(text):
        return _unusable("was cut off before a sentence was whole" if reply.is_cut else "is empty")
    words = tuple(text.split())
    return Sentence(words, (0,) * len(words), 0.0)


def _unusable(fault: str) -> Sentence:
    return Sentence((), (), 0.0, fault=fault)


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
