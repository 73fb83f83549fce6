"""A progress bar for long work, shown only to someone who is there to see it."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")

DELAY = 2.0  # seconds


def _is_watched() -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules


def progress(items: Iterable[Item], what: str, total: int | None = None) -> Iterable[Item]:
    """The items, with a bar once they have taken `DELAY`, at a terminal or in a notebook."""
    if not _is_watched():
        return items
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, delay=DELAY)


@contextmanager
def clock(what: str) -> Iterator[None]:
    """Count the seconds of one long call whose steps cannot be seen from here."""
    done = threading.Event()

    def tick() -> None:
        for _ in progress(iter(lambda: done.wait(1), True), what):
            pass

    if _is_watched():
        threading.Thread(target=tick, daemon=True).start()
    try:
        yield
    finally:
        done.set()
