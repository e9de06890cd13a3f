"""What a caption must say and must not: the rules about people, and the user's avoided words, labels and lengths."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise, product

from diverse_asg import options as wishes
from diverse_asg.decoders import people
from diverse_asg.decoders.protocol import LabelSlot, Limits, Search, Sentence
from diverse_asg.errors import InputError
from diverse_asg.graph import Graph
from diverse_asg.options import ALT_TEXT_LENGTH, Options
from diverse_asg.pipeline.judge_files import TaughtWords
from diverse_asg.result import Caption
from diverse_asg.text import COLOURS, DETERMINERS, NUMBERS, ends_sentence, plural, singular, tokenize
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.close_looks import choose_look
from diverse_asg.vision.scene import Scene

UNKNOWN_THING = "object"  # for a box that has no name, or none that may be said
LABEL_OPENERS = DETERMINERS | {"her", "this", "that", "these", "those", "some"}
# A screen reader has already said that this is an image.
_REDUNDANT_OPENING = re.compile(r"(?:(?:an?|the) )?(?:picture|image|photo|photograph|graphic) (?:of|shows|showing)\b")


def limits_for(
    scene: Scene, graph: Graph | None, options: Options, taught: TaughtWords, look: Box | None = None
) -> Limits:
    limits, slots, names = users_limits(options.avoid, options.people), [], list[str | None]()
    counts = NUMBERS if scene.named.graphic == "chart" else frozenset()  # of bars or slices, which would be a guess
    limits = replace(limits, banned=limits.banned | guesses(scene, graph, look) | counts)
    for at, entry in enumerate(graph.objects if graph else ()):
        nouns = scene.names.more_general(entry.name) if entry.name else []
        allowed = (noun for noun in (*map(taught.word_for, nouns[:1]), *nouns) if not limits.first_banned(noun.split()))
        names.append(next(allowed, UNKNOWN_THING if nouns else None))
        if entry.label:
            if users_limits(options.avoid, "as-seen").first_banned(tokenize(entry.label)):
                raise InputError(f"the label {entry.label!r} holds a word that is to be avoided")
            stand_ins = [tuple(noun.split()) for noun in nouns]
            rivals = {noun[-1] for noun in stand_ins}
            # A word that the decoder does not know would throw it off for the rest of the caption.
            words = tokenize(entry.label)
            known = None if is_name(entry.label) else scene.names.find(words)
            spelt = [] if known is None else [tuple(words[-len(scene.names.words[known].split()) :])]
            slots.append(
                LabelSlot(
                    at, (*spelt, *stand_ins), frozenset(rivals | (people.PEOPLE if rivals & people.PEOPLE else set()))
                )
            )
    return replace(limits, slots=tuple(slots), names=tuple(names))


def is_name(label: str) -> bool:
    """Like "Rex", "O'Malley" and "DJ Rex", and any in a script without capitals. "TV" and "T-shirt" are none."""
    if label[0].isalpha() and label[0].lower() == label[0].upper():
        return True
    return label[0].isupper() and any(first.isupper() and second.islower() for first, second in pairwise(label))


def takes_article(label: str) -> bool:
    """A name does not, and nor does a label that brings its own: "my dog", "the dog", "mom's car"."""
    words = tokenize(label)
    return not (is_name(label) or "'s" in words[:-1] or (len(words) > 1 and words[0] in LABEL_OPENERS))


def is_allowed(text: str | None, options: Options) -> bool:
    """By the user's bans, which hold inside quotes too."""
    return text is not None and not users_limits(options.avoid, options.people).first_banned(tokenize(text))


def guesses(scene: Scene, graph: Graph | None = None, look: Box | None = None) -> frozenset[str]:
    """Gender and age that are not clear of the people in the graph or look or else of the main person; and origins."""
    named = scene.named
    regions = [named.region(scene.fractions(entry.box)) for entry in graph.objects] if graph else []
    regions += [region for region in named.regions if look and choose_look([look], [region.box])]
    persons = [r.person for r in regions if r.person] or [r.person for r in named.regions if r.person][:1]
    banned = set(people.ORIGINS) - {word for name in scene.namer.overview.names if " " in name for word in name.split()}
    for gender, words, adults, children in (
        ("male", people.MALE, people.MEN, people.BOYS),
        ("female", people.FEMALE, people.WOMEN, people.GIRLS),
    ):
        ages = {person.is_child for person in persons if person.gender == gender}
        banned |= words if not ages else adults if ages == {True} else children if True not in ages else set()
    return frozenset(banned)


@lru_cache(8)
def users_limits(avoid: tuple[str, ...], how_people: str) -> Limits:
    """Of a phrase, its last two words are banned as a pair."""
    banned, pairs = set[str](), set[tuple[str, str]]()
    for entry in avoid:
        *before, last = tokenize(entry)
        if entry == wishes.COLOURS:
            banned |= COLOURS | {f"{colour}s" for colour in COLOURS - {"orange"}}
        elif before:
            pairs |= set(product(inflections(before[-1]), inflections(last)))
            banned |= {f"{before[-1]}{joint}{form}" for form in inflections(last) for joint in ("", "-")}
        else:
            banned |= inflections(last)
    if how_people == "neutral":
        banned |= people.MALE | people.FEMALE | people.GENDER_OR_AGE
        pairs |= set(product(people.AGES, people.PEOPLE))
    return Limits(frozenset(banned), frozenset(pairs))


def inflections(word: str) -> set[str]:
    import lemminflect  # slow to import, and seldom needed

    lemmas = {word, singular(word), *(lemma for found in lemminflect.getAllLemmas(word).values() for lemma in found)}
    known = [
        lemminflect.getAllInflections(lemma) or lemminflect.getAllInflectionsOOV(lemma, "VERB") for lemma in lemmas
    ]
    return {*lemmas, *map(plural, lemmas), *(form for table in known for forms in table.values() for form in forms)}


def within_range(search: Search, graph: Graph, limits: Limits, options: Options) -> Search:
    """The search counts the words of a label's stand-in, and its article too if the label takes none."""
    labels = [entry.label for entry in graph.objects if entry.label]
    stand_ins = [len(slot.stand_ins[0]) if slot.stand_ins else 1 for slot in limits.slots]
    extra = sum(
        words + (not takes_article(label)) - len(label.split()) for words, label in zip(stand_ins, labels, strict=True)
    )
    least, most = options.word_range
    if most is None:
        return replace(search, min_words=least + extra * (least > 1), max_words=max(search.max_words, least + 15))
    return replace(search, min_words=least + extra * (least > 1), max_words=max(1, most + extra))


def fits(caption: Caption, options: Options) -> bool:
    least, most = options.word_range
    is_in_range = least <= len(caption.text.split()) <= (most or len(caption.text))
    return is_in_range and (not options.alt_text or suits_alt_text(caption.text, options.prefix))


def makes_guess(sentence: Sentence) -> bool:
    """Of a person's origin. What a label says is no guess, but a person with a label is still a person."""
    labelled = {at for span in sentence.spans for at in range(*span) if sentence.words[at] not in people.PEOPLE}
    return people.guesses_origin(["label" if at in labelled else word for at, word in enumerate(sentence.words)])


def suits_alt_text(text: str, prefix: str) -> bool:
    is_short = len(f"{prefix.strip()} {with_stop(text)}".strip()) <= ALT_TEXT_LENGTH
    return is_short and not _REDUNDANT_OPENING.match(text.lower())


def with_stop(text: str) -> str:
    return text if ends_sentence(text) else f"{text}."
