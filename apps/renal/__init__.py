"""Renal: kidney segmentation and measurement. Research software, not a medical device."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from renal.api import RenalError, Result, Volume, measure, segment
    from renal.prompting import prompt

__version__ = "0.3.0"
__all__ = ["RenalError", "Result", "Volume", "measure", "prompt", "segment"]


def __getattr__(name: str) -> Any:
    """Loads the API on first use, so that ``renal --help`` does not wait for it."""
    if name in __all__:
        return getattr(import_module("renal.prompting" if name == "prompt" else "renal.api"), name)
    raise AttributeError(f"module 'renal' has no attribute {name!r}")
