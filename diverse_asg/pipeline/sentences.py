"""Has the writer join a few clauses into a sentence, and aligns what it wrote."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, takewhile
from statistics import fmean

from diverse_asg.decoders import people
from diverse_asg.decoders.protocol import COMMA, Limits, WritingRequest
from diverse_asg.graph import MAX_NODES, Graph, GraphObject, Relation
from diverse_asg.metrics.diversity import content_words
from diverse_asg.metrics.ngrams import Words
from diverse_asg.pipeline.candidates import with_words
from diverse_asg.pipeline.clauses import Clause, Mention, spoken
from diverse_asg.pipeline.limits import inflections, takes_article
from diverse_asg.result import Caption, Word
from diverse_asg.text import DETERMINERS, FUNCTION_WORDS, QUOTE, agree_articles

# They state nothing by themselves, so the writer may use them anywhere.
LINKING_VERBS = frozenset("is are was has have wears wear shows can appears appear".split())
LINKING_WORDS = LINKING_VERBS | frozenset(
    f"""{COMMA} a an the and with of in against wearing there also too visible be seen while which that who both as
    well""".split()
)
PRONOUNS = {"male": {"he", "his", "him"}, "female": {"she", "her"}, "plural": {"they", "their", "them"}}
PRONOUNS["thing"] = {"it", "its"}


@dataclass(frozen=True)
class SentencePlan:
    """What one sentence is to say. Its `topic` is the subject of the sentence before, for which a pronoun can stand."""

    clauses: Sequence[Clause]
    is_opening: bool = False
    topic: Mention | None = None

    @property
    def mentions(self) -> list[Mention]:
        return [mention for clause in self.clauses for mention in clause.mentions]

    @property
    def others(self) -> list[Word]:
        return [word for clause in self.clauses for word in clause.links]

    def request(self, limits: Limits) -> WritingRequest:
        facts = " ; ".join(" ".join(agree_articles(list(self._prompt(clause)))) for clause in self.clauses).replace(
            COMMA, ";"
        )
        new, others = [m for m in self.mentions if not m.first], [spoken(word.word) for word in self.others]
        required = [frozenset([word]) for m in new for word in (*m.modifiers, *_noun(m)) if word != "and"]
        stated = [word for word in others if word == QUOTE or word not in FUNCTION_WORDS | LINKING_WORDS]
        required += [frozenset(inflections(w) - limits.banned if w.endswith("ing") else [w]) for w in stated]
        # A pronoun can stand only for the topic, or for a thing that this sentence names.
        times = Counter(mention.first or mention for mention in self.mentions)
        near = [thing for thing, count in times.items() if thing is self.topic or count > 1]
        required += [frozenset(_noun(thing)[-1:]) for thing in times if thing not in (*near, *new)]
        known = (
            word for mention in self.mentions for word in (_noun(mention) if mention.first else mention.determiner)
        )
        pronouns = (word for thing in near for word in _pronouns(thing))
        optional = (LINKING_WORDS | {*known, *pronouns, *others}) - {*stated} - limits.banned
        return WritingRequest(f"{'Open' if self.is_opening else 'Go on'} with: {facts}", tuple(required), optional)

    def _prompt(self, clause: Clause) -> Iterator[str]:
        for part in clause.parts:
            if isinstance(part, Word):
                yield spoken(part.word)
            elif part.first:
                yield from ("that" if part.first is self.topic else "the", *_noun(part))
            else:
                yield from (*(part.determiner or ["a"] * bool(part.label)), *part.modifiers, *_noun(part))

    def is_faithful(self, words: Words, limits: Limits) -> bool:
        """Whether each attribute stays with its thing, and the things of a clause keep their order.

        Only an opening may lack a verb, and "there is" takes no plural.
        """
        stated = {spoken(word.word) for word in self.others}
        stems = {*chain(*map(_stem, stated))}
        verbs = [word for word in words if _stem(word) & stems and (word not in stated or word.endswith("s"))]
        if not (self.is_opening or verbs or LINKING_VERBS.intersection(words)):
            return False
        if words[:2] == ("there", "is") and any(mention.is_plural for mention in self.mentions[:1]):
            return False
        places = dict[Mention, int]()
        for mention in (mention for mention in self.mentions if not mention.first):
            free = (at for at, word in enumerate(words) if word == _noun(mention)[-1] and at not in places.values())
            if (at := next(free, None)) is None:
                return False
            places[mention], own = at, {*mention.modifiers, *_noun(mention), "and", COMMA}
            before = takewhile(own.__contains__, reversed(words[:at]))
            after = (
                takewhile(own.__contains__, words[at + 2 :]) if words[at + 1 : at + 2] in (("is",), ("are",)) else ()
            )
            if not {*before, *after, "and"} >= set(mention.modifiers):
                return False
        orders = ([places[m] for m in clause.mentions if not m.first] for clause in self.clauses)
        return all(order == sorted(order) for order in orders) and not (
            limits.first_banned(words) or people.guesses_origin(words)
        )

    def as_given(self) -> list[list[Word]]:
        """Each clause by itself, for want of a writer."""
        said = [list(replace(self, topic=None)._prompt(clause)) for clause in self.clauses]
        return [replace(self, clauses=[c]).aligned(words) for c, words in zip(self.clauses, said, strict=True)]

    def aligned(self, words: Words) -> list[Word]:
        """With the labels and quotations in their places."""
        sources = [pair for mention in self.mentions for pair in _sources(mention)]
        sources += [({spoken(word.word)} | _stem(word.word), word) for word in self.others]
        if self.topic and self.topic.entry:
            sources.append((_pronouns(self.topic), Word("", "object", (self.topic.entry.id,))))
        firsts = (mention.first or mention for mention in self.mentions)
        labels = {first.entry.id: first.label for first in firsts if first.entry and first.label}
        said = list[Word]()
        for word in words:
            if word == COMMA:
                said[-1] = replace(said[-1], word=f"{said[-1].word},")
                continue
            fitting = [pair for pair in sources if word in pair[0]] or [p for p in sources if p[0] & _stem(word)]
            source = sources.pop(sources.index(fitting[0]))[1] if fitting else Word("", "picture", ())
            if source.role == "object" and source.word and (label := labels.get(source.objects[0])):
                if not takes_article(label) and said and said[-1].word in DETERMINERS:
                    said.pop()
                said += [replace(source, word=piece) for piece in label.split()]
            else:
                said += [replace(source, word=piece) for piece in (source.word if word == QUOTE else word).split()]
        articles = agree_articles([word.word.lower() for word in said])
        return [replace(w, word=a) if w.word in ("a", "an") else w for w, a in zip(said, articles, strict=True)]


def _noun(mention: Mention) -> list[str]:
    """The writer never sees a label, which may be in any script."""
    first = mention.first or mention
    return (first.entry.name or "thing").split()[-1:] if first.entry and first.label else first.noun


def _sources(mention: Mention) -> list[tuple[set[str], Word]]:
    said = replace(mention.first or mention, modifiers=[] if mention.first else mention.modifiers, noun=_noun(mention))
    return [({word.word}, word) for word in said.words()]


def _stem(word: str) -> set[str]:
    return {f"{stem}-" for stem in content_words([spoken(word)])} - {f"{QUOTE}-"}


def _pronouns(mention: Mention) -> set[str]:
    noun = _noun(mention)[-1]
    if mention.is_plural or noun in people.GROUPS:
        return PRONOUNS["plural"]
    kind = "male" if noun in people.MALE else "female" if noun in people.FEMALE else "thing"
    return set() if kind == "thing" and noun in people.PEOPLE else PRONOUNS[kind]


def caption_from(words: Sequence[Word], clauses: Sequence[Clause], opening: Caption) -> Caption:
    """Its graph has the nodes that its words speak of. Its confidence is the mean of its clauses'."""
    firsts = [mention.first or mention for clause in clauses for mention in clause.mentions]
    entries = {first.entry.id: first.entry for first in reversed(firsts) if first.entry}
    objects, links, kept = dict[str, GraphObject](), dict[tuple[str, ...], Relation](), list[Word]()
    # A word outside the mentions may have had a node, whose object is not among them.
    words = [word if entries.keys() >= {*word.objects} else Word(word.word, "picture", ()) for word in words]
    for word in words:
        if word.role == "object":
            objects.setdefault(word.objects[0], entries[word.objects[0]].model_copy(update={"attributes": 0}))
    room = MAX_NODES - len(objects)
    for word in words:
        is_known = word.role in ("object", "picture") or word.objects in links
        is_node = is_known or (room > 0 and objects.keys() >= {*word.objects})
        if is_node and not is_known:
            room -= 1
            if word.role == "relation":
                links[word.objects] = Relation(subject=word.objects[0], object=word.objects[1])
            else:
                entry = objects[word.objects[0]]
                objects[entry.id] = entry.model_copy(update={"attributes": entry.attributes + 1})
        kept.append(word if is_node else Word(word.word, "picture", ()))
    graph = Graph(objects=tuple(objects.values()) or (opening.graph.start,), relations=tuple(links.values()))
    return replace(with_words(opening, kept), graph=graph, confidence=fmean(one.confidence for one in clauses))
