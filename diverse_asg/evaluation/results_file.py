"""`score`: anyone's captions, as our jsonl, json or imagefolder, or as a COCO results or captions file."""

from __future__ import annotations

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.evaluation.matching import photo_id
from diverse_asg.io.console import note
from diverse_asg.io.files import check_version, parse_json, read_text
from diverse_asg.metrics.ngrams import Words
from diverse_asg.result import VERSION
from diverse_asg.text import tokenize

Captions = dict[str, list[Words]]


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
            if "file_name" in entry and "text" in entry:
                texts = [entry["text"], *entry.get("captions", [])[1:]]
                said[str(entry["file_name"])] += map(tokenize, texts)
            elif "captions" in entry:
                check_version(entry.get("version", VERSION), VERSION, source)
                if entry["image"] in said:
                    raise InputError(f"{source}: {entry['image']} stands twice")
                said[str(entry["image"])] = [tokenize(caption["text"]) for caption in entry["captions"]]
            else:
                key = photo_id(entry["image_id"])
                said[names.get(key, key)].append(tokenize(entry["caption"]))
        except (KeyError, TypeError, AttributeError):
            raise InputError(
                f"{source}: needs `image` and `captions` with `text`, or `image_id` and `caption`"
            ) from None
    if not any(said.values()):
        raise InputError(f"{path}: holds no captions")
    if empty := [name for name, captions in said.items() if not captions]:
        note(f"note: {path}: {len(empty)} photos have no captions and are not scored, such as {empty[0]}")
    return {name: captions for name, captions in said.items() if captions}


def _file_names(content: dict[str, Any], path: Path) -> dict[str, str]:
    try:
        return {
            photo_id(image["id"]): str(image["file_name"])
            for image in content.get("images", ())
            if "file_name" in image
        }
    except (KeyError, TypeError):
        raise InputError(f"{path}: every entry of `images` needs an `id`") from None


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (json.JSONDecodeError, RecursionError):
        return False
