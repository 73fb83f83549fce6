"""One thread to a core, with BLAS held to one thread while they run."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


class _BlasLimit:
    """BLAS's thread count is process-wide: the first fit in lowers it, the last out restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._threads = 1
        self._limiter: Any = None

    @contextmanager
    def held(self) -> Iterator[int]:
        """Yields how many threads BLAS had, which is how many the user lets us have."""
        with self._lock:
            if not self._holders:
                counts = [library.num_threads for library in _blas().lib_controllers]
                self._threads = max(counts, default=os.cpu_count() or 1)
                self._limiter = _blas().limit(limits=1)
            self._holders += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._limiter.restore_original_limits()


single_threaded_blas = _BlasLimit().held


def in_parallel(function: Callable[[Item], Result], items: Sequence[Item]) -> Iterator[Result]:
    """The function of each item, in order. An interruption cancels what has not begun."""
    if len(items) < 2:
        yield from map(function, items)
        return
    with single_threaded_blas() as threads:
        quiet = partial(np.seterr, all="ignore")
        with ThreadPoolExecutor(threads, initializer=quiet) as pool:
            yield from pool.map(function, items)
