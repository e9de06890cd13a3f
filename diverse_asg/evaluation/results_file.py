"""`score`: anyone's captions, as our jsonl, json or imagefolder, or as a COCO results or captions file."""

from __future__ import annotations

import json
import os
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path, PureWindowsPath
from typing import Any

from diverse_asg.errors import InputError
from diverse_asg.evaluation.caption_sets import VARIANTS, score_set
from diverse_asg.evaluation.summary import summarise
from diverse_asg.io.console import note
from diverse_asg.io.endings import ByEnding
from diverse_asg.io.files import check_version, parse_json, read_json, read_lines, read_text
from diverse_asg.metrics.bleu import bleu4
from diverse_asg.metrics.cider import Frequencies
from diverse_asg.metrics.ngrams import Words
from diverse_asg.metrics.rouge import rouge_l
from diverse_asg.options import SHIPPED_MODEL
from diverse_asg.result import VERSION
from diverse_asg.text import tokenize

Captions = dict[str, list[Words]]
References = tuple[Callable[[str], list[str]], Callable[[str], list[str]]]  # a photo's keys, and a key's captions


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
            if "file_name" in entry and "text" in entry:
                texts = [entry["text"], *entry.get("captions", [])[1:]]
                said[str(entry["file_name"])] += map(tokenize, texts)
            elif "captions" in entry:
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
    if not any(said.values()):
        raise InputError(f"{path}: holds no captions")
    if empty := [name for name, captions in said.items() if not captions]:
        note(f"note: {path}: {len(empty)} photos have no captions and are not scored, such as {empty[0]}")
    return {name: captions for name, captions in said.items() if captions}


def _match(said: Captions, path: Path) -> list[list[Words]]:
    """Each photo's references."""
    keys_of, read = _folder_references(path) if path.is_dir() else _coco_references(path)
    owners, wanted = set[str](), list[list[Words]]()
    for name in said:
        if len(keys := keys_of(name)) > 1 or owners.intersection(keys):
            raise InputError(f"{path}: cannot tell which references are those of {name}; photos share that name")
        references: list[Words] = [words for key in keys for text in read(key) if (words := tokenize(text))]
        if not references:
            raise InputError(f"{path}: has no reference captions for the photo {name}")
        owners.update(keys)
        wanted.append(references)
    return wanted


def _coco_references(path: Path) -> References:
    """A photo is found by its id, or by the longest end of its path that is a `file_name`."""
    content, by_id = read_json(path), defaultdict[str, list[str]](list)
    try:
        for entry in content["annotations"]:
            by_id[_id(entry["image_id"])].append(entry["caption"].strip())
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            f"{path}: not a COCO captions file, whose `annotations` have `image_id` and `caption`"
        ) from None
    by_name = ByEnding((name, key) for key, name in _file_names(content, path).items())

    def keys_of(name: str) -> list[str]:
        return [name] if name in by_id else by_name.find(name) or [_id(PureWindowsPath(name).stem)]

    return keys_of, lambda key: by_id.get(key, [])


def _folder_references(folder: Path) -> References:
    """a.txt is of a.jpg, in the folder whose path ends most like the photo's. 007.txt is also of the id 7."""
    files = defaultdict[str, list[Path]](list)
    for file in sorted(folder.rglob("*"), key=lambda file: file.suffix.lower() != ".txt"):
        name = file.relative_to(folder)
        is_hidden = any(part.startswith(".") for part in name.parts)
        if file.suffix.lower() in (".txt", ".caption") and not is_hidden and file.is_file():
            files[name.with_suffix("").as_posix()].append(file)
    by_name = ByEnding((key, key) for key in files)
    by_id = ByEnding((_id(PureWindowsPath(key).name), key) for key in files)

    def keys_of(name: str) -> list[str]:
        return by_name.find(os.path.splitext(name)[0]) or by_id.find(_id(name))

    return keys_of, lambda key: next(filter(None, map(read_lines, files[key])), [])


def _file_names(content: dict[str, Any], path: Path) -> dict[str, str]:
    try:
        return {
            _id(image["id"]): str(image["file_name"]) for image in content.get("images", ()) if "file_name" in image
        }
    except (KeyError, TypeError):
        raise InputError(f"{path}: every entry of `images` needs an `id`") from None


def _id(value: object) -> str:
    """7, 7.0, "7" and "007" are one id."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()
    return (text.lstrip("0") or "0") if text.isdigit() else text


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except (json.JSONDecodeError, RecursionError):
        return False
