"""More training captions from each one. People nearly always start from the person; a drawn graph need not."""

from __future__ import annotations

from dataclasses import replace
from random import Random

from diverse_asg.data.records import ParsedCaption, ParsedObject, ParsedRelation
from diverse_asg.decoders.people import AGES, PEOPLE
from diverse_asg.text import COLOURS, agree_articles

OPENERS = frozenset("a an the two three four some several many".split())
CLOTHES = frozenset("shirt t-shirt jacket coat hat cap dress suit tie uniform sweater short pant jean helmet".split())
WORN = (
    CLOTHES | COLOURS | frozenset("top hoodie jersey vest skirt apron wetsuit scarf glass sunglass hair beard".split())
)
PARTICIPLES = {"hold": "held", "wear": "worn", "ride": "ridden", "carry": "carried", "pull": "pulled", "eat": "eaten"}
PARTICIPLES |= {"throw": "thrown", "catch": "caught", "kick": "kicked", "push": "pushed", "use": "used", "fly": "flown"}
PARTICIPLES |= {"swing": "swung", "play": "played", "drive": "driven", "chase": "chased", "watch": "watched"}
CONVERSES = {"next to": "next to", "near": "near", "beside": "beside", "by": "next to", "behind": "in front of"}
CONVERSES |= {"in front of": "behind", "under": "above", "over": "below", "above": "below", "with": "with"}
PLACES = frozenset("on in at inside".split())


def cut(caption: ParsedCaption, random: Random) -> ParsedCaption | None:
    """A run of linked noun phrases: "a horse on a beach" from "a man rides a horse on a beach"."""
    count, links, runs = len(caption.objects), caption.links, []
    for first in range(count):
        for last in range(first, count) if _opens(caption, caption.objects[first]) else ():
            if last > first and not any(first <= subject < last == target for subject, target in links):
                break
            if last - first + 1 < count:
                runs += [(first, last)] * (4 if last > first else 1)
    if not runs:
        return None
    first, last = random.choice(runs)
    start, end = caption.objects[first].span[0], caption.objects[last].span[1]
    relations = [
        replace(link, subject=link.subject - first, object=link.object - first, words=[at - start for at in link.words])
        for link in caption.relations
        if first <= link.subject <= last and first <= link.object <= last
    ]
    objects = [_moved(entry, -start) for entry in caption.objects[first : last + 1]]
    return ParsedCaption("", caption.words[start:end], objects, relations)


def turn(caption: ParsedCaption, random: Random) -> ParsedCaption | None:
    """One relation, said from its other end: "a horse ridden by a man"."""
    usable = [
        (link, phrase)
        for link in caption.relations
        if all(_opens(caption, caption.objects[end]) for end in (link.subject, link.object))
        and (phrase := _converse(caption, link))
    ]
    if not usable:
        return None
    link, (between, after) = random.choice(usable)
    first, second = caption.objects[link.object], caption.objects[link.subject]
    opening = caption.words[slice(*first.span)]
    words = [*opening, *between, *caption.words[slice(*second.span)], *after]
    objects = [_moved(first, -first.span[0]), _moved(second, len(opening) + len(between) - second.span[0])]
    said = list(range(len(opening), len(opening) + len(between)))
    return ParsedCaption("", words, objects, [ParsedRelation(0, 1, link.name, said, link.rows)])


def clothes_as_attributes(caption: ParsedCaption) -> ParsedCaption:
    """In "a man in a red shirt on a bike", the shirt becomes an attribute of the man, which tells him from others."""
    objects, subjects = list(caption.objects), {link.subject for link in caption.relations}
    worn = set[int]()
    for link in caption.relations:
        person, thing = objects[link.subject], objects[link.object]
        noun = thing.name.split()[-1]
        is_worn = link.name.split()[0] in ("wear", "dress") or (link.name in ("in", "with") and noun in WORN)
        if is_worn and caption.words[person.noun[-1]] in PEOPLE and link.object not in subjects:
            objects[link.subject] = replace(person, attributes=[*person.attributes, thing.noun[-1]])
            worn.add(link.object)
    return _with_objects(caption, {at: entry for at, entry in enumerate(objects) if at not in worn})


def without_ages(caption: ParsedCaption) -> ParsedCaption:
    """ "Young" would be every person's one attribute, and is a guess."""
    words = caption.words
    ages = [at for e in caption.objects if words[e.noun[-1]] in PEOPLE for at in e.attributes if words[at] in AGES]
    for at in sorted(set(ages), reverse=True):
        caption = spliced(caption, at, at + 1, [])
    return replace(caption, words=list(agree_articles(caption.words)))


def spliced(caption: ParsedCaption, start: int, end: int, words: list[str]) -> ParsedCaption:
    """With `words` in place of those from `start` to `end`, and without the nodes of those."""

    def outside(positions: list[int]) -> list[int]:
        return [moved(at) for at in positions if not start <= at < end]

    def moved(at: int) -> int:
        return at if at < start else max(at - end, 0) + start + len(words) * (at > start)

    objects = {
        at: replace(e, span=(moved(e.span[0]), moved(e.span[1])), noun=noun, attributes=outside(e.attributes))
        for at, e in enumerate(caption.objects)
        if (noun := outside(e.noun))
    }
    relations = [replace(link, words=outside(link.words)) for link in caption.relations]
    words = [*caption.words[:start], *words, *caption.words[end:]]
    return _with_objects(replace(caption, words=words, relations=relations), objects)


def _with_objects(caption: ParsedCaption, kept: dict[int, ParsedObject]) -> ParsedCaption:
    ranks = {at: rank for rank, at in enumerate(kept)}
    relations = [
        replace(link, subject=ranks[link.subject], object=ranks[link.object])
        for link in caption.relations
        if link.subject in ranks and link.object in ranks
    ]
    return replace(caption, objects=list(kept.values()), relations=relations)


def _converse(caption: ParsedCaption, link: ParsedRelation) -> tuple[list[str], list[str]] | None:
    """The words between the two noun phrases, and those after them."""
    target = caption.objects[link.object]
    name = "wear" if link.name == "in" and target.name.split()[-1] in CLOTHES else link.name
    if name in PARTICIPLES:
        return [PARTICIPLES[name], "by"], []
    for ending, converse in CONVERSES.items():
        if f" {name}".endswith(f" {ending}"):
            return converse.split(), []
    if (place := name.split()[-1]) in PLACES:
        doing = [word for at in link.words[-2:] if (word := caption.words[at]).endswith("ing")]
        return ["with"], [*doing, place, "them" if target.plural else "it"]
    return None


def _opens(caption: ParsedCaption, entry: ParsedObject) -> bool:
    """Whether the phrase can stand at the start of a caption, which "his hand" cannot."""
    start = entry.span[0]
    return caption.words[start] in OPENERS or (entry.plural and start in (*entry.noun, *entry.attributes))


def _moved(entry: ParsedObject, shift: int) -> ParsedObject:
    start, end = entry.span
    attributes = [at + shift for at in entry.attributes if start <= at < end]
    return replace(
        entry, span=(start + shift, end + shift), noun=[at + shift for at in entry.noun], attributes=attributes
    )
