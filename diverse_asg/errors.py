"""The exception that bad input raises, and how a failed validation is put into words."""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError


class InputError(ValueError):
    """Something that the user gave us cannot be used. The message is one line that names the cause."""


class ServerError(InputError):
    """The user's server fails in a way that every photo would meet, so the run stops."""


def explain(error: ValidationError) -> str:
    """The first fault that pydantic found, as `objects[2].box: what is wrong`."""
    # A misspelt key also shows as a missing one; the misspelling is the cause.
    fault = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in fault["loc"]).lstrip(".")
    message = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
    return f"{place}: {message}" if place else message


def require(module: str, extra: str) -> Any:
    """Import a module that only one of the package's extras installs."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise InputError(f"this needs {module}; install the `{extra}` extra: pip install '.[{extra}]'") from None
