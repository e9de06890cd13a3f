"""`score`: anyone's captions, as our jsonl or json, or as a COCO results or captions file."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path, PureWindowsPath
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.evaluation.caption_sets import VARIANTS, score_set
from diverse_asg.evaluation.summary import summarise
from diverse_asg.io.console import note
from diverse_asg.io.files import check_version, parse_json, read_json, read_text
from diverse_asg.metrics.bleu import bleu4
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.ngrams import Words
from diverse_asg.metrics.rouge import rouge_l
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.result import VERSION
from diverse_asg.text import tokenize

Captions = dict[str, list[Words]]


def score_file(results: Path, references: Path | None) -> dict[str, Any]:
    """With references, document frequencies are those of the scored photos' references, as in pycocoevalcap."""
    said = read_results(results)
    if references is None:
        frequencies = Frequencies.load(SHIPPED_MODEL)
        summary = summarise([score_set(captions, None, frequencies) for captions in said.values()])
        return {
            "version": 1,
            **dict.fromkeys(("cider_first", "cider_mean5", "cider_oracle")),
            **summary,
            "variants": VARIANTS,
        }

    wanted = _match(said, references)
    frequencies = Frequencies.count(wanted)
    if len(wanted) == 1:
        note("CIDEr-D of a single photo is 0: its document frequencies need at least two")
    scores = [
        {**score_set(captions, own, frequencies), "rouge_l_first": 100 * rouge_l(captions[0], own)}
        for captions, own in zip(said.values(), wanted, strict=True)
    ]
    bleu = 100 * bleu4([captions[0] for captions in said.values()], wanted)
    return {"version": 1, "bleu4_first": bleu, **summarise(scores), "variants": VARIANTS}


def read_results(path: Path) -> Captions:
    """By photo, in the file's order, which is their rank."""
    text, said = read_text(path), defaultdict[str, list[Words]](list)
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) != 1 and (not lines or _is_object(lines[0][1])):
        entries = [parse_json(line, f"{path}: line {number}") for number, line in lines]
    else:
        entries = parse_json(text, path)
    names: dict[str, str] = {}
    if isinstance(entries, dict):
        names = _file_names(entries, path) if "images" in entries else {}
        entries = entries.get("annotations", [entries])
    for number, entry in enumerate(entries if isinstance(entries, list) else [entries], 1):
        source = f"{path}: entry {number}"
        try:
            if "captions" in entry:
                check_version(entry.get("version", VERSION), VERSION, source)
                if entry["image"] in said:
                    raise InputError(f"{source}: {entry['image']} stands twice")
                said[str(entry["image"])] = [tokenize(caption["text"]) for caption in entry["captions"]]
            else:
                key = _id(entry["image_id"])
                said[names.get(key, key)].append(tokenize(entry["caption"]))
        except (KeyError, TypeError, AttributeError):
            raise InputError(
                f"{source}: needs `image` and `captions` with `text`, or `image_id` and `caption`"
            ) from None
    if empty := [name for name, captions in said.items() if not captions]:
        raise InputError(f"{path}: {empty[0]} has no captions")
    if not said:
        raise InputError(f"{path}: holds no captions")
    return said


def _match(said: Captions, path: Path) -> list[list[Words]]:
    """Each photo's references, found by its id, or by the longest end of its path that is a `file_name`."""
    content, by_id = read_json(path), defaultdict[str, list[Words]](list)
    try:
        for entry in content["annotations"]:
            if words := tokenize(entry["caption"]):
                by_id[_id(entry["image_id"])].append(words)
    except (KeyError, TypeError):
        raise InputError(
            f"{path}: not a COCO captions file, whose `annotations` have `image_id` and `caption`"
        ) from None
    by_ending = defaultdict(list)
    for key, name in _file_names(content, path).items():
        for ending in _endings(name):
            by_ending[ending].append(key)

    owners: dict[str, str] = {}
    for name in said:
        keys = next((by_ending[ending] for ending in _endings(name) if ending in by_ending), [])
        keys = [name] if name in by_id else keys or [_id(PureWindowsPath(name).stem)]
        if len(keys) > 1 or keys[0] in owners:
            raise InputError(f"{path}: cannot tell which references are those of {name}; photos share that name")
        if keys[0] not in by_id:
            raise InputError(f"{path}: has no reference captions for the photo {name}")
        owners[keys[0]] = name
    return [by_id[key] for key in owners]


def _file_names(content: dict[str, Any], path: Path) -> dict[str, str]:
    try:
        return {
            _id(image["id"]): str(image["file_name"]) for image in content.get("images", ()) if "file_name" in image
        }
    except (KeyError, TypeError):
        raise InputError(f"{path}: every entry of `images` needs an `id`") from None


def _endings(name: str) -> list[tuple[str, ...]]:
    parts = PureWindowsPath(name).parts  # which splits at both kinds of slash
    return [parts[at:] for at in range(len(parts))]


def _id(value: object) -> str:
    """7, 7.0, "7" and "007" are one id."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return (text.lstrip("0") or "0") if text.isdigit() else text


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (json.JSONDecodeError, RecursionError):
        return False
