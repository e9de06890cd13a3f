"""A request in words: the graph, the length and the rules. Nothing that a model read or answered goes into it."""

from __future__ import annotations

import json
from collections.abc import Iterator

from diverse_asg.decoders.protocol import CaptionRequest, speaking_order
from diverse_asg.decoders.server.choice import Instruction
from diverse_asg.graph import Graph, GraphObject
from diverse_asg.options import ALT_TEXT_LENGTH, COLOURS, Options
from diverse_asg.vision.boxes import Box
from diverse_asg.vision.scene import Scene

USUAL_WORDS = {"low": 8, "medium": 12, "high": 20}  # of a sentence, by `detail`
USUAL_PARAGRAPH_WORDS = 60
LETTERS_A_WORD = 7  # with its space, and some to spare
MAX_TOLD_WORDS = 30  # of those to avoid; a correction names any other that is then said
WHOLE_PICTURE, SMALL = 0.97, 0.02  # shares of the picture's area
PLACES = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)


def prompt_for(instruction: Instruction, scene: Scene, request: CaptionRequest) -> str:
    graph, limits, options = request.graph, request.limits, request.limits.options
    objects = graph.objects if graph else ()
    things = [_thing(scene, entry, noun) for entry, noun in zip(objects, limits.names, strict=True)]
    labels = [
        f"Call {' '.join(thing).strip()} {_quoted(entry.label)}."
        for entry, thing in zip(objects, things, strict=True)
        if entry.label
    ]
    rules = " ".join([*_rules(options), *labels, limits.correction]).strip()
    matter = _subject_matter(graph, things) if graph else "the picture"
    is_limited = options.long or options.alt_text or options.word_range != (1, None)
    return instruction.filled(_length(options, graph), rules, matter, is_limited)


def _length(options: Options, graph: Graph | None) -> str:
    """Models overshoot a count, so this names one within the range as well."""
    least, most = options.word_range
    usual = USUAL_PARAGRAPH_WORDS if options.long else USUAL_WORDS[options.detail]
    usual = max(usual, 2 * graph.node_count if graph else 0, least + 3)
    if options.alt_text:
        room = max(1, (ALT_TEXT_LENGTH - len(options.prefix)) // LETTERS_A_WORD)
        most = max(least, min(most or room, room))
    usual = min(usual, max((least + most) // 2, most - 3)) if most else usual
    bounds = [f"at least {least}"] * (least > 1) + [f"at most {most}"] * bool(most)
    form = "one paragraph" if options.long else "one sentence"
    return f"{form} of about {usual} words" + f" ({' and '.join(bounds)})" * bool(bounds)


def _rules(options: Options) -> Iterator[str]:
    if options.people == "neutral":
        yield 'Give no one a gender or an age: say "person" and "they".'
    if COLOURS in options.avoid:
        yield "Name no colour."
    if avoided := [entry for entry in options.avoid if entry != COLOURS][:MAX_TOLD_WORDS]:
        yield f"Never use these words, in any form: {', '.join(map(_quoted, avoided))}."
    if options.alt_text:
        yield "Quote any large text."


def _subject_matter(graph: Graph, things: list[tuple[str, str]]) -> str:
    """In speaking order, as one phrase: given several orders, a small model follows only the last."""
    names, said, parts, last = [name for name, _ in things], set[int](), list[str](), None

    def mention(at: int) -> str:
        """With its place at first, and again if another thing has its name."""
        count, is_new = graph.objects[at].attributes, at not in said
        said.add(at)
        placed = " ".join(things[at]).strip() if is_new or names.count(names[at]) > 1 else names[at]
        return placed + f" (with {'one detail' if count == 1 else f'{count} details'})" * bool(count and is_new)

    for number, subject, target in speaking_order(len(things), graph.links):
        if number is None:
            parts.append("then " * bool(parts) + mention(target))
        else:
            parts.append(f"and how {'it' if subject == last else mention(subject)} relates to {mention(target)}")
        last = target if number is None else None
    return ", ".join(parts)


def _thing(scene: Scene, entry: GraphObject, noun: str | None) -> tuple[str, str]:
    """What to call it, and where it is."""
    box = scene.fractions(entry.box)
    if (size := (box[2] - box[0]) * (box[3] - box[1])) > WHOLE_PICTURE:
        return f"the {noun or 'setting'}", ""
    return f"the {noun or ('small thing' if size < SMALL else 'thing')}", _place(box)


def _place(box: Box) -> str:
    column, row = (min(2, int(1.5 * (box[axis] + box[axis + 2]))) for axis in (0, 1))
    return PLACES[row][column]


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
