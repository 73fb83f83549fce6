"""A progress bar for long work, shown only to someone who is there to see it."""

import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from time import monotonic
from typing import TypeVar

Item = TypeVar("Item")

DELAY = 2.0  # seconds
_PAUSE = 1.0  # seconds between two passes, after which they belong to different work


def _is_watched() -> bool:
    return bool(sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules


def progress(
    items: Iterable[Item], what: str, total: int | None = None, spent: float = 0.0
) -> Iterable[Item]:
    """The items, with a bar at a terminal or in a notebook once the work has taken `DELAY`.

    `spent` is how many seconds of the same work came before the items.
    """
    if not _is_watched():
        return items
    from tqdm import tqdm

    return tqdm(items, what, total, leave=False, delay=max(DELAY - spent, 0))


class Passes:
    """Times the passes over one set of data together, so that many short ones show a bar too."""

    def __init__(self) -> None:
        self._count, self._began, self._ended = 0, 0.0, float("-inf")

    def steps(self, items: Iterable[Item], what: str) -> Iterator[Item]:
        """One pass, whose steps are the items."""
        now = monotonic()
        if not 0 <= now - self._ended < _PAUSE:
            self._count, self._began = 0, now
        self._count += 1
        try:
            yield from progress(items, f"Pass {self._count}, {what}", spent=now - self._began)
        finally:
            self._ended = monotonic()

    @contextmanager
    def clock(self, what: str) -> Iterator[None]:
        """One pass whose steps cannot be seen from here, so its seconds are counted."""
        done = threading.Event()
        seconds = self.steps(iter(lambda: done.wait(1), True), what)
        ticker = threading.Thread(target=list, args=(seconds,), daemon=True)
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()  # the bar is gone before anything else is printed
