"""Which facts of a photo's candidates are believed, each by itself, and the clauses that are left of the captions."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from diverse_asg.models.verifier import Verifier
from diverse_asg.pipeline.aggregation import Clauses
from diverse_asg.pipeline.clauses import Clause, Mention, segments
from diverse_asg.pipeline.coreference import Coreference
from diverse_asg.pipeline.evidence import Evidence, presence_question
from diverse_asg.pipeline.fact_evidence import KINDS, FactEvidence, Presence, Statement, occurrences
from diverse_asg.pipeline.grammar import CONTRASTS
from diverse_asg.pipeline.judge import LIKELY_TRUE, chance
from diverse_asg.pipeline.judge_files import FactWeights, TaughtWords
from diverse_asg.result import Caption
from diverse_asg.text import QUOTE
from diverse_asg.vision.names import Names
from diverse_asg.vision.scene import Scene


class Bars(NamedTuple):
    """The least chance of a thing, and of an attribute, a place or a relation."""

    thing: float
    detail: float


def presence(verifier: Verifier, taught: TaughtWords, mentions: list[Mention]) -> Evidence:
    questions = [presence_question(taught.translate(" ".join(m.noun)), " ".join(m.modifiers)) for m in mentions]
    return {"state": verifier.states(questions).astype(float)}


class BelievedFacts:
    """With `presence`, facts have their own fit. Otherwise each is as sure as the best caption that holds it."""

    def __init__(
        self, candidates: Sequence[Caption], evidence: Evidence, scene: Scene, presence: Presence | None
    ) -> None:
        clauses, weights = [Clause.of(caption, scene.names) for caption in candidates], FactWeights.shipped()
        self.scene, self.corefers = scene, Coreference(clauses, scene, weights.coreference)
        self.sound = [one for one, errors in zip(candidates, evidence["grammar_errors"], strict=True) if not errors]
        facts = FactEvidence(clauses, evidence, scene)
        confidence = (evidence["confidence"] * (evidence["grammar_errors"] == 0)).tolist()
        self.chances = {one: max(confidence[at] for at, _ in held) for one, held in facts.holders.items()}
        for kind in KINDS:
            if presence and (statements := facts.statements(kind)):
                log_odds = getattr(weights, kind)(facts.table(kind, presence))
                self.chances |= zip(statements, chance(log_odds).tolist(), strict=True)

    def clauses(self, bars: Bars) -> list[Clause]:
        """Those that link things come first, since they also introduce them; the surest first."""
        found = [clause for caption in self.sound for clause in self.believed(caption, bars)]
        linked = sorted((clause for clause in found if len(clause.parts) > 1), key=lambda clause: -clause.confidence)
        return linked + sorted((clause for clause in found if len(clause.parts) == 1), key=self._rank_alone)

    def _rank_alone(self, clause: Clause) -> tuple[float, ...]:
        """Of one name's mentions, only the first may be said, so that is one with a place."""
        [thing] = clause.mentions
        return -self.chances[Statement("thing", " ".join(thing.noun))], not thing.place, -clause.confidence

    def believed(self, caption: Caption, bars: Bars) -> Iterator[Clause]:
        """Its clause up to the first doubtful thing or link, if that leaves one, and then each sure thing by itself.

        Doubtful attributes are taken off. A clause is as sure as its least sure fact.
        """
        whole = kept = Clause.of(caption, self.scene.names)
        sure, links = dict[Mention, list[float]](), list[tuple[object, float]]()
        for statement, mentions, link in list(occurrences(whole, self.scene)):
            own, least = self.chances.get(statement, 0.0), bars.thing if statement.kind == "thing" else bars.detail
            is_believed = own >= (min(least, LIKELY_TRUE) if QUOTE in statement.text else least)
            is_believed &= not _says_again(statement, mentions, sure)
            if statement.kind == "attribute" and not is_believed:
                mentions[0].drop_modifiers()
            elif statement.kind == "place":
                mentions[0].place = statement.text.removeprefix(" ".join(mentions[0].noun)).strip() * is_believed
            elif not is_believed:
                kept = whole.before(link[0] if link else mentions[0]) if kept is whole else kept
            elif link:
                links.append((link[0], own))
            elif statement.kind == "thing" or mentions[0] in sure:
                sure.setdefault(mentions[0], []).append(own)
        kept = _without_bare_part(kept, self.scene.names)
        chances = [own for first, own in links if any(part is first for part in kept.parts)]
        if len(kept.parts) > 1:
            yield Clause(kept.parts, min(chances + [own for mention in kept.mentions for own in sure[mention]]))
        for at, part in enumerate(whole.parts):
            if isinstance(part, Mention) and part in sure and whole.can_end_at(at):
                yield Clause([replace(part)], min(sure[part]))

    def joined(self, clauses: Sequence[Clause]) -> Clauses:
        return Clauses(clauses, self.scene.names, self.corefers)


def _without_bare_part(clause: Clause, names: Names) -> Clause:
    """Once "long" is taken off, "birds with necks" tells no more than "birds"."""
    had = (thing for link, thing in segments(clause.parts)[1:] if thing and link and link[0].word == "with")
    bare = next((thing for thing in had if not thing.modifiers and thing.group(names) == "part"), None)
    return clause.before(bare) if bare else clause


def _says_again(statement: Statement, mentions: Sequence[Mention], earlier: Iterable[Mention]) -> bool:
    """As in "monkeys and a monkey" or "a table and table chairs"; not "a red car and a blue car", nor "another man"."""
    if statement.kind not in ("thing", "attribute"):
        return False
    [mention], others = mentions, [one for one in earlier if one not in mentions]
    if statement.kind == "attribute":
        return any(one.noun[-1] in mention.modifiers for one in others)
    is_contrast = not CONTRASTS.isdisjoint([*mention.determiner, *mention.modifiers])
    return not is_contrast and any(one.thing == mention.thing and not mention.colours - one.colours for one in others)
