"""All that is known of a picture, as paragraphs, alt text or tags: its believed captions, its style and its text."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import chain, islice, tee

import numpy as np

from diverse_asg.decoders.protocol import DecoderState, Writer
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.options import Options
from diverse_asg.pipeline.aggregation import FRAMES, Clauses
from diverse_asg.pipeline.candidates import caption_of
from diverse_asg.pipeline.clauses import Clause, plain_words
from diverse_asg.pipeline.content_selection import Bars, BelievedFacts, presence
from diverse_asg.pipeline.facts import GROUNDS, SETTINGS
from diverse_asg.pipeline.graphics import Graphic, read_graphic
from diverse_asg.pipeline.judge import LIKELY_TRUE, Judge
from diverse_asg.pipeline.limits import fits, is_allowed
from diverse_asg.pipeline.paragraphs import Composer, plan, telling
from diverse_asg.pipeline.regions import SCENE
from diverse_asg.pipeline.results import NOTHING_READ
from diverse_asg.pipeline.selection import Pool
from diverse_asg.pipeline.sentences import SentencePlan
from diverse_asg.pipeline.tags import as_tags
from diverse_asg.result import Caption, Word
from diverse_asg.runtime.scheduler import unlocked_cached_property
from diverse_asg.text import QUOTE, agree_articles
from diverse_asg.vision.decorations import decoration
from diverse_asg.vision.scene import Scene
from diverse_asg.vision.style import StyleFact, style_of

# How the writer is told each kind of reading, the most telling first.
READINGS = {"title": "titled {}", "heading": "headed {}", "highest": "highest at {}", "labels": "labeled {}"}
READINGS |= {"x-axis": "{} on the x-axis", "y-axis": "{} on the y-axis"}
# Chosen on val. A false thing would bring its place and its links into a paragraph.
PARAGRAPH_BARS, TAG_BARS = Bars(0.85, 0.85), Bars(0.8, 0.88)
CAPTION_CONFIDENCE = 0.85  # the bar of a fact that has only its caption's confidence
LATER_SHARE = 2 / 3  # of the facts, in each paragraph but the first


class Describer:
    """For one scene. Where the judge does not `verify`, its confidences are lower, and so is the bar."""

    def __init__(
        self,
        scene: Scene,
        state: DecoderState,
        judge: Judge,
        writer: Writer | None,
        options: Options,
        is_drawn: bool = False,
    ) -> None:
        self.is_drawn = is_drawn  # whether a user's graph gave the opening
        self.scene, self.verifier, self.taught, self.options = scene, state.verifier, judge.taught, options
        self.composer, self.is_of_whole = Composer(writer, options), options.focus is None
        self.least = CAPTION_CONFIDENCE if judge.verifies(state) else LIKELY_TRUE

    @unlocked_cached_property
    def graphic(self) -> Graphic | None:
        graphic = read_graphic(self.scene, self.verifier) if not self.options.steers else None
        return graphic if graphic and self._may_say(graphic.kind) else None

    @unlocked_cached_property
    def style(self) -> dict[str, StyleFact]:
        found = style_of(self.scene) if self.is_of_whole and not self.scene.named.graphic else []
        return {fact.kind: fact for fact in found if self._may_say(fact.text)}

    @unlocked_cached_property
    def _is_unread(self) -> bool:
        """A logo's or a document's largest text is worth quoting, and that of a chart without a title is not."""
        has_text = self.verifier and self.verifier.text and self.scene.named.graphic != "chart"
        return bool(self.graphic and not self.graphic.readings and not has_text)

    def notes(self) -> list[str]:
        return [NOTHING_READ.format(self.graphic.kind)] if self.graphic and self._is_unread else []

    def decoration(self) -> Caption | None:
        """For a divider or a plain ground, in which any decoder would see a scene."""
        if self.options.steers or not (text := decoration(self.scene.photo)):
            return None
        if not (words := next(filter(self._may_say, (text, f"a plain {text.split()[-1]}")), "").split()):
            return None
        return self._of_whole(" ".join(words[-(self.options.max_words or len(words)) :]), 1.0)

    def with_readings(self, captions: list[Caption]) -> list[Caption]:
        """What was read in a chart or a screenshot makes its first caption."""
        if not ((read := self._reading) and fits(read, self.options)):
            return captions
        others = (one for one in captions if QUOTE not in one.text)
        return [replace(read, score=captions[0].score), *others][: self.options.n]

    def tags(self, first: Caption, candidates: Sequence[Caption], pool: Pool) -> Caption:
        style = [
            fact.text.removeprefix("a ").removeprefix("in ") for fact in self.style.values() if fact.text != "photo"
        ]
        facts, bars = self._facts(candidates, pool, TAG_BARS)
        opening, clause = next(self._openings([first], candidates, pool, facts, bars))
        return as_tags(facts.joined([clause, *facts.clauses(bars)]), style, opening, self.options.max_words)

    def alt_texts(self, openings: list[Caption], candidates: Sequence[Caption], pool: Pool) -> list[Caption]:
        """`candidates` are those of the whole picture where one is believed, since they hold the most telling facts."""
        facts = BelievedFacts(candidates, pool.evidence, self.scene, None)  # their own fit would need close looks
        is_sure = QUOTE not in openings[0].text and (openings[0].confidence or 0) >= self.least
        is_guess = self._is_unread and (self.scene.named.graphic == "chart" or not is_sure)
        texts = [self._reading or (self._general() if is_guess else None)]
        for opening in openings[: self.options.n - bool(texts[0])]:
            more = [] if self._is_unread else facts.clauses(Bars(self.least, self.least))
            joined = facts.joined([Clause.of(opening, self.scene.names), *more])
            texts.append(self.composer.alt_text(telling(joined, self._kind(opening, is_paragraph=False)), opening))
        sure = (one for one in facts.sound if (one.confidence or 0) >= LIKELY_TRUE and not self._is_unread)
        quoting = [one for one in sure if QUOTE in one.text]
        if quoting and not texts[0] and texts[1] and QUOTE not in texts[1].text:  # the writer could not join the text
            texts[:2] = replace(max(quoting, key=lambda one: len(one.text)), score=openings[0].score), None
        return _different([text for text in texts if text])

    def paragraphs(self, captions: Sequence[Caption], candidates: Sequence[Caption], pool: Pool) -> list[Caption]:
        """Each opens with another of the `captions`, and puts first what the earlier ones left out."""
        (facts, bars), paragraphs = self._facts(candidates, pool, PARAGRAPH_BARS), list[Caption]()
        for rank, (opening, clause) in enumerate(self._openings(captions, candidates, pool, facts, bars)):
            believed = facts.clauses(bars)
            count = round(LATER_SHARE * len(believed)) if rank else len(believed)
            start = rank * (len(believed) - count) % max(len(believed), 1)
            chosen = [deepcopy(clause), *[*believed[start:], *believed[:start]][:count]]
            if not fits(paragraph := self._paragraph(opening, facts.joined(chosen)), self.options):
                guesses = facts.clauses(Bars(*[pool.least_confidence] * 2))  # to reach the least number of words
                paragraph = self._paragraph(opening, facts.joined([clause, *facts.clauses(bars), *guesses]))
            if len(paragraphs := _different([*paragraphs, paragraph])) == self.options.n:
                break
        return paragraphs

    def _facts(self, candidates: Sequence[Caption], pool: Pool, bars: Bars) -> tuple[BelievedFacts, Bars]:
        """With their bars, which are the given ones where the judge's adapter rated the candidates."""
        if not ((verifier := self.verifier) and "adapter" in pool.evidence):
            return BelievedFacts(candidates, pool.evidence, self.scene, None), Bars(self.least, self.least)
        return BelievedFacts(candidates, pool.evidence, self.scene, partial(presence, verifier, self.taught)), bars

    def _openings(
        self, captions: Sequence[Caption], candidates: Sequence[Caption], pool: Pool, facts: BelievedFacts, bars: Bars
    ) -> Iterator[tuple[Caption, Clause]]:
        """What a user asked for stays whole. Of any other caption only the believed part is said.

        If that leaves a bare noun of the first, one that keeps a link takes its place, if possible of the whole.
        """
        first, *rest = [*filter(None, [self._reading]), *captions]
        is_other = np.any([pool.evidence[kind] for kind in ("steered", "close", "quotes")], 0)
        order = [at for at in np.lexsort((-pool.merit, is_other)) if not pool.evidence["grammar_errors"][at]]
        others = [replace(candidates[at], score=first.score) for at in order]
        tried = [] if self._reading or self.options.steers or self.is_drawn else [first, *others]
        trimmed, again = tee((one, clause) for one in tried for clause in islice(facts.believed(one, bars), 1))
        linked = (pair for pair in trimmed if len(pair[1].parts) > 1)
        yield next(chain(linked, again), (first, Clause.of(first, self.scene.names)))
        for one in sorted(rest, key=lambda one: len(one.words) < 6):
            if not self.options.steers:
                yield from ((one, clause) for clause in islice(facts.believed(one, bars), 1))
            elif (one.confidence or 0) >= pool.fact_confidence:
                yield one, Clause.of(one, self.scene.names)

    def _paragraph(self, opening: Caption, facts: Clauses) -> Caption:
        """The background and the light close it, unless its things have told them."""
        said = {word for clause in facts.clauses for word in clause.words}
        has_room = bool(said & (SETTINGS - GROUNDS))
        said |= {*["indoors"] * has_room, *["background"] * bool(said & GROUNDS)}
        is_photo = "medium" not in self.style or self.style["medium"].text == "photo"
        texts = {"background": "{}"} | ({"light": "the photo taken {}"} if is_photo and self.composer.writer else {})
        setting = [
            Clause.plain(text.format(fact.text), fact.confidence)
            for kind, text in texts.items()
            if (fact := self.style.get(kind)) and fact.text.split()[-1] not in said
            if self._may_say(text.format(fact.text))
        ]
        kind = self._kind(opening, is_paragraph=True)
        return self.composer.paragraph(plan(facts, kind, setting, self.options), opening)

    def _kind(self, opening: Caption, is_paragraph: bool) -> list[Clause]:
        """The kind of picture, unless the `opening` tells it. Only a paragraph says "a photo"."""
        said = {*opening.words, *([] if is_paragraph else ["view"])}
        style = {kind: fact for kind, fact in self.style.items() if fact.text.split()[-1] not in said}
        texts = {kind: fact.text for kind, fact in style.items()}
        medium = texts.get("medium", "picture" if "colour" in texts else "")
        medium = f"{self.style['colour'].text} {medium}" if "colour" in self.style and medium else medium
        medium = "" if medium == "photo" and ("framing" in texts or not is_paragraph) else medium
        kinds = [
            f"a {text}" for text in (medium, texts.get("framing")) if text and FRAMES.isdisjoint(opening.words[:6])
        ]
        sure = min((fact.confidence for fact in style.values()), default=1.0)
        return [Clause.plain(" ".join(agree_articles(text.split())), sure) for text in kinds if self.composer.writer]

    @unlocked_cached_property
    def _reading(self) -> Caption | None:
        """One sentence, with as many of a graphic's readings as fit."""
        if not (graphic := self.graphic):
            return None
        readings = {kind: graphic.readings[kind] for kind in READINGS if kind in graphic.readings}
        quoted = {kind: " ".join(f'"{text}"' for text in texts) for kind, texts in readings.items()}
        texts = [READINGS[kind].format(text) for kind, text in quoted.items() if self._may_say(text)]
        opening = self._general()
        clauses = [Clause.of(opening, self.scene.names), *(Clause.plain(text, graphic.confidence) for text in texts)]
        sentences = [SentencePlan(clauses[:count], is_opening=True) for count in range(len(clauses), 1, -1)]
        limits = replace(self.options, min_words=None)
        read = Composer(self.composer.writer, limits).alt_text(sentences, opening)
        return None if read is opening else read

    def _general(self) -> Caption:
        assert self.graphic
        return self._of_whole(" ".join(agree_articles(["a", *self.graphic.kind.split()])), self.graphic.confidence)

    def _of_whole(self, text: str, confidence: float) -> Caption:
        *before, noun = plain_words(text)
        graph = Graph(objects=(GraphObject(id=SCENE, box=self.scene.photo.box, name=noun.word),))
        caption = caption_of([*before, Word(noun.word, "object", (SCENE,))], 0.0, graph)
        return replace(caption, confidence=confidence, steered=False)

    def _may_say(self, text: str) -> bool:
        return is_allowed(text, self.options)


def _different(captions: Sequence[Caption]) -> list[Caption]:
    texts = [caption.text for caption in captions]
    return [caption for at, caption in enumerate(captions) if caption.text not in texts[:at]]
