"""Many different captions of one photo. The names below load on first use, so that `--help` needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from diverse_asg.captioner import Captioner
    from diverse_asg.errors import InputError
    from diverse_asg.graph import Graph
    from diverse_asg.result import Caption, Result

__all__ = ["Caption", "Captioner", "Graph", "InputError", "Result"]
_HOMES = {"Caption": "result", "Captioner": "captioner", "Graph": "graph", "InputError": "errors", "Result": "result"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
