"""Telling a person's work from the model's in a result's JSON."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from diverse_asg.result import Result

_OUR_KEYS = {"version", "path", "settings", *(field.name for field in fields(Result))}


def is_retyped(caption: dict[str, Any]) -> bool:
    """A text editor sets no `edited`, but leaves an alignment that no longer spells the text."""
    spelt = "".join(word["word"] for word in caption.get("alignment") or ())
    return "".join(spelt.split()) != "".join(caption["text"].split())


def is_edited(content: dict[str, Any]) -> bool:
    try:
        captions = content["captions"]
        return (
            not captions or not content.keys() <= _OUR_KEYS or any(c.get("edited") or is_retyped(c) for c in captions)
        )
    except (KeyError, TypeError, AttributeError):  # no longer in the form that we wrote
        return True
