"""A progress bar for long work, shown only to someone who is there to see it."""

import sys
from collections.abc import Iterable
from typing import TypeVar

Item = TypeVar("Item")

DELAY = 2.0  # seconds


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar once they have taken `DELAY`, at a terminal or in a notebook."""
    if not (sys.stderr and sys.stderr.isatty()) and "ipykernel" not in sys.modules:
        return items
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, delay=DELAY)
