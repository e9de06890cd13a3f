"""All that is known of a picture, as paragraphs, alt text or tags: its believed captions, its style and its text."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from diverse_asg.decoders.protocol import Writer
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.models.verifier import Verifier
from diverse_asg.options import DEFAULT_DIVERSITY, Options
from diverse_asg.pipeline.candidates import caption_of
from diverse_asg.pipeline.clauses import FRAMES, Clause, Clauses, plain_words
from diverse_asg.pipeline.graphics import Graphic, read_graphic
from diverse_asg.pipeline.judge import LIKELY_TRUE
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
FACT_CONFIDENCE = 0.85  # of a caption whose facts are taken; chosen on val
LINK_CONFIDENCE = 0.91  # the same where it links details, which the judge believes too readily
LATER_SHARE = 2 / 3  # of the facts, in each paragraph but the first


class Describer:
    """For one scene. Where the judge does not `verify`, its confidences are lower, and so is the bar."""

    def __init__(
        self, scene: Scene, verifier: Verifier | None, writer: Writer | None, verifies: bool, options: Options
    ) -> None:
        self.scene, self.verifier, self.options, self.composer = scene, verifier, options, Composer(writer, options)
        self.least, self.is_of_whole = FACT_CONFIDENCE if verifies else LIKELY_TRUE, options.focus is None
        self.least_of_link = LINK_CONFIDENCE if verifies else LIKELY_TRUE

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
        captions = [*filter(None, [self._reading]), first, *self._believed(candidates, pool, self.least)]
        return as_tags(captions, style, self.scene.names, self.options.max_words)

    def alt_texts(self, openings: list[Caption], candidates: Sequence[Caption], pool: Pool) -> list[Caption]:
        """`candidates` are those of the whole picture where one is believed, since they hold the most telling facts."""
        believed = self._believed(candidates, pool, self.least) if not self._is_unread else []
        is_sure = QUOTE not in openings[0].text and (openings[0].confidence or 0) >= self.least
        is_guess = self._is_unread and (self.scene.named.graphic == "chart" or not is_sure)
        texts = [self._reading or (self._general() if is_guess else None)]
        for opening in openings[: self.options.n - bool(texts[0])]:
            facts = Clauses.of([opening, *believed], self.scene.names)
            texts.append(self.composer.alt_text(telling(facts, self._kind(opening, is_paragraph=False)), opening))
        quoting = [one for one in believed if QUOTE in one.text]
        if quoting and not texts[0] and texts[1] and QUOTE not in texts[1].text:  # the writer could not join the text
            texts[:2] = replace(max(quoting, key=lambda one: len(one.text)), score=openings[0].score), None
        return _different([text for text in texts if text])

    def paragraphs(self, captions: Sequence[Caption], candidates: Sequence[Caption], pool: Pool) -> list[Caption]:
        """Each opens with another of the `captions`, and puts first what the earlier ones left out."""
        captions = [self._surer(captions[0], candidates, pool), *captions[1:]]
        first, *rest = [*filter(None, [self._reading]), *captions]
        is_detail = pool.evidence["steered"] + pool.evidence["close"] > 0
        links = [one for one, is_one in zip(candidates, is_detail, strict=True) if is_one and one.graph.relations]
        doubted = {one.text for one in links if (one.confidence or 0) < self.least_of_link}
        believed = [one for one in self._believed(candidates, pool, self.least) if one.text not in doubted]
        paragraphs = list[Caption]()
        openings = sorted(
            (one for one in rest if (one.confidence or 0) >= pool.fact_confidence), key=lambda one: len(one.words) < 6
        )
        for rank, opening in enumerate([first, *openings][: self.options.n]):
            count = round(LATER_SHARE * len(believed)) if rank else len(believed)
            start = rank * (len(believed) - count) % max(len(believed), 1)
            paragraph = self._paragraph(opening, [*believed[start:], *believed[:start]][:count])
            if not fits(paragraph, self.options):  # so the likeliest guesses must do
                paragraph = self._paragraph(opening, [*believed, *self._believed(candidates, pool, 0.0)])
            paragraphs.append(paragraph)
        return _different(paragraphs)

    def _surer(self, first: Caption, candidates: Sequence[Caption], pool: Pool) -> Caption:
        """A paragraph builds on its opening, so a doubtful one gives way to the best sure caption of the whole."""
        confidence, is_other = (
            pool.evidence["confidence"],
            sum(pool.evidence[k] for k in ("steered", "close", "grammar_errors")),
        )
        is_sure = (confidence >= self.least) & (is_other == 0) & (pool.evidence["quotes"] == 0)
        if first.steered or (first.confidence or 0) >= self.least or not is_sure.any():
            return first
        return replace(candidates[int(np.where(is_sure, pool.merit, -np.inf).argmax())], score=first.score)

    def _paragraph(self, opening: Caption, believed: Sequence[Caption]) -> Caption:
        facts, ground = Clauses.of([opening, *believed], self.scene.names), self.style.get("background")
        has_ground = any(thing.noun[-1] == "background" for thing in facts.things)
        setting = [Clause.plain(ground.text, ground.confidence)] if ground and not has_ground else []
        return self.composer.paragraph(
            plan(facts, self._kind(opening, is_paragraph=True), setting, self.scene, self.options), opening
        )

    def _kind(self, opening: Caption, is_paragraph: bool) -> list[Clause]:
        """The kind of picture, unless the `opening` tells it. Only a paragraph says "a photo", and the light."""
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
        phrases = [
            " ".join(agree_articles(text.split()))
            for text in (*kinds, texts.get("light") if is_paragraph else "")
            if text
        ]
        return [Clause.plain(text, sure) for text in phrases if self.composer.writer]

    def _believed(self, candidates: Sequence[Caption], pool: Pool, least: float) -> list[Caption]:
        """No two of them disagree. What was read counts from a lower confidence, as it does for a caption."""
        pool = replace(pool, least_confidence=least or pool.least_confidence, least_facts=0)
        chosen = (
            at for at, _ in pool.select(len(candidates), DEFAULT_DIVERSITY) if not pool.evidence["grammar_errors"][at]
        )
        bar = [LIKELY_TRUE if quotes else least for quotes in pool.evidence["quotes"]]
        return [candidates[at] for at in chosen if pool.evidence["confidence"][at] >= min(bar[at], least)]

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
