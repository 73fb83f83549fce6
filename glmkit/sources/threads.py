"""One thread to a core, with BLAS held to one thread while they run."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import Executor, Future, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


@cache
def _blas(per_thread: bool) -> ThreadpoolController:
    """The libraries that keep a limit for each thread, or those with one for the whole process."""
    blas = ThreadpoolController().select(user_api="blas")
    paths = [found["filepath"] for found in blas.info() if _is_per_thread(found) == per_thread]
    return blas.select(filepath=paths)


def _is_per_thread(library: dict[str, Any]) -> bool:
    name = library["internal_api"]
    return name == "mkl" or (name == "openblas" and library["threading_layer"] == "openmp")


class _BlasLimit:
    """The first fit in lowers the thread count, and the last one out restores it.

    threadpoolctl lets only the thread that set OpenBLAS's count change it again, until that thread
    leaves a `with`. The last fit out may be on another thread, so each change ends by leaving one.
    """

    def __init__(self, per_thread: bool) -> None:
        self._per_thread = per_thread
        self._lock = threading.Lock()
        self._holders = 0
        self._threads = 0
        self._limiter: Any = None

    @contextmanager
    def held(self) -> Iterator[int]:
        """Yields how many threads the libraries had, or zero if there are none."""
        blas = _blas(self._per_thread)
        if not blas.lib_controllers:
            yield 0
            return
        with self._lock:
            if not self._holders:
                self._threads = max(library.num_threads or 1 for library in blas.lib_controllers)
                self._limiter = blas.limit(limits=1)
                with blas.limit(limits=None):
                    pass
            self._holders += 1
        try:
            yield self._threads
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    with self._limiter:  # Leaving it restores the counts.
                        pass


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.is_worker = False
        self.limit = _BlasLimit(per_thread=True)


_thread = _ThreadState()
_process_limit = _BlasLimit(per_thread=False)


@contextmanager
def single_threaded_blas() -> Iterator[int]:
    """Yields how many threads BLAS had, which is how many the user lets us have."""
    with _process_limit.held() as shared, _thread.limit.held() as own:
        yield max(shared, own) or _threads_from_environment()


def _threads_from_environment() -> int:
    """Apple's Accelerate has no count to ask for."""
    settings = (os.environ.get(name, "") for name in ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS"))
    counts = (int(setting) for setting in settings if setting.isdecimal())
    return next(counts, 0) or os.cpu_count() or 1


def alone(function: Callable[..., Result], *arguments: Any) -> Result:
    """Call a function as one worker among several, so that it starts no threads of its own."""
    was_worker, _thread.is_worker = _thread.is_worker, True
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            return function(*arguments)
    finally:
        _thread.is_worker = was_worker


def _become_worker() -> None:
    _thread.is_worker = True
    np.seterr(all="ignore")
    _blas(True).limit(limits=1)


@cache
def _pool(threads: int, process: int) -> Executor:
    """By process too, since a forked child has none of its parent's threads."""
    from concurrent.futures import ThreadPoolExecutor  # It fails once the main thread has ended.

    return ThreadPoolExecutor(threads, "glmkit", initializer=_become_worker)


def _submit(threads: int, function: Callable[[Item], Result], item: Item) -> Future[Result]:
    """Python shuts every pool when the main thread ends; after that the caller does the work."""
    with suppress(RuntimeError):
        return _pool(threads, os.getpid()).submit(function, item)
    done: Future[Result] = Future()
    done.set_result(alone(function, item))
    return done


def in_parallel(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The function of each item, in order.

    Few items are under way at once, so an iterator is not read far ahead, and an interruption
    does not have long to wait.
    """
    if length_hint(items, 2) < 2 or _thread.is_worker:
        return map(function, items)
    return (_shared if isinstance(items, Sized) else _on_pool)(function, items)


def _shared(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """The caller and the other workers each take the next item, so that none sleeps in between."""
    left, given = deque(enumerate(items)), 0
    results: dict[int, Result] = {}
    errors: dict[int, Exception] = {}

    def do_next() -> bool:
        try:
            at, item = left.popleft()
        except IndexError:
            return False
        try:
            results[at] = function(item)
        except Exception as error:
            errors[at] = error
            left.clear()
        return True

    def do_rest(_: int) -> None:
        while do_next():
            pass

    with single_threaded_blas() as threads:
        others = [_submit(threads - 1, do_rest, at) for at in range(min(threads, len(left)) - 1)]
        try:
            while alone(do_next):
                while given in results:
                    yield results.pop(given)
                    given += 1
        finally:
            left.clear()
            for future in others:
                if not future.cancel():
                    future.result()
    if errors:
        raise errors[min(errors)]
    yield from map(results.pop, sorted(results))


def _on_pool(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    with single_threaded_blas() as threads:
        waiting: deque[Future[Result]] = deque()
        try:
            for item in items:
                waiting.append(_submit(threads, function, item))
                if len(waiting) > threads:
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
