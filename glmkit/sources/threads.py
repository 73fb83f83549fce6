"""One thread to a core, with BLAS held to one thread while they run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from operator import length_hint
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


_thread = threading.local()


def alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function as one worker among several, so that it starts no threads of its own."""
    was_worker, _thread.is_worker = getattr(_thread, "is_worker", False), True
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            return function(*arguments)
    finally:
        _thread.is_worker = was_worker


def _become_worker() -> None:
    _thread.is_worker = True
    np.seterr(all="ignore")


@cache
def _pool(threads: int, process: int) -> ThreadPoolExecutor:
    """By process too, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(threads, "glmkit", initializer=_become_worker)


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The function of each item, in order.

    Few items are under way at once, so an iterator is not read far ahead, and an interruption
    does not have long to wait.
    """
    if length_hint(items, 2) < 2 or getattr(_thread, "is_worker", False):
        return map(function, items)
    return _on_pool(function, items, 4 if isinstance(items, Sized) else 1)


def _on_pool(
    function: Callable[[Item], Result], items: Iterable[Item], per_thread: int
) -> Iterator[Result]:
    with single_threaded_blas() as threads:
        pool = _pool(threads, os.getpid())
        waiting: deque[Future[Result]] = deque()
        try:
            for item in items:
                waiting.append(pool.submit(function, item))
                if len(waiting) > threads * per_thread:
                    yield waiting.popleft().result()
            while waiting:
                yield waiting.popleft().result()
        finally:
            wait([future for future in waiting if not future.cancel()])


_AS_IT_IS = nullcontext()


def blas_for(rows: int, columns: int) -> AbstractContextManager[Any]:
    """BLAS's threads spin between calls and starve ours, so only a big factorisation gets them."""
    is_worth_holding = rows * columns > 50_000 and columns < 1500
    return single_threaded_blas() if is_worth_holding else _AS_IT_IS
