"""formulaic, imported on first use: that takes a fifth of a new process's time."""

from importlib import import_module
from typing import Any


def from_formulaic(module: str) -> Any:
    """One of its modules, such as "parser.types"."""
    # Its modules import each other, so threads that enter by different ones see them half made.
    import formulaic

    return import_module(f".{module}", formulaic.__name__)
