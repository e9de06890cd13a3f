"""METEOR and SPICE, which only pycocoevalcap's Java programs compute."""

from __future__ import annotations

import contextlib
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from diverse_asg.errors import InputError, require
from diverse_asg.metrics.ngrams import Words

LAST_JAVA_FOR_SPICE = 15


def meteor(captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    _java_version()
    return _score("meteor", captions, references)


def spice(captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    """pycocoevalcap downloads Stanford CoreNLP the first time."""
    if (version := _java_version()) > LAST_JAVA_FOR_SPICE:
        raise InputError(f"it needs Java {LAST_JAVA_FOR_SPICE} or older, and this is Java {version}")
    return _score("spice", captions, references)


def _score(name: str, captions: Sequence[Words], references: Sequence[Sequence[Words]]) -> float:
    """Words never hold the newline or `|||` that would hang METEOR."""
    scorer = getattr(require(f"pycocoevalcap.{name}.{name}", extra="java-metrics"), name.title())
    wanted = {index: [" ".join(words) for words in others] for index, others in enumerate(references)}
    said = {index: [" ".join(words)] for index, words in enumerate(captions)}
    try:
        with contextlib.redirect_stdout(sys.stderr):
            return float(scorer().compute_score(wanted, said)[0])
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"pycocoevalcap failed: {error}") from None


def _java_version() -> int:
    if shutil.which("java") is None:
        raise InputError("it needs Java, which is not on PATH")
    output = subprocess.run(["java", "-version"], capture_output=True, text=True, check=False).stderr
    if match := re.search(r'version "(?:1\.)?(\d+)', output):
        return int(match[1])
    raise InputError("it needs Java, which does not start")
