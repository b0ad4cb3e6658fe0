"""The one thread budget, shared between the fits that overlap in a process."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from queue import SimpleQueue
from typing import Any

import joblib
import scipy.linalg  # noqa: F401 (SciPy's BLAS must be loaded before the libraries are listed)
from threadpoolctl import ThreadpoolController


class _SharedLimit:
    """The first thread to come sets the limit, and the last to leave lifts it.

    Plain `threadpool_limits` blocks each restore what they found, so two that overlap lift the
    limit too early and then leave it on for good.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders: set[int] = set()
        self.original: list[int] = []
        self.allowance = 1

    def acquire(self) -> list[int]:
        """Return each library's threads as they were just before."""
        with self.lock:
            found = _blas_threads()
            if not self.holders:
                self.original, self.allowance = found, _allowance(found)
            self.holders.add(threading.get_ident())
            for library in _libraries("blas"):
                _set_threads(library, 1)
            return found

    def release(self, found: list[int]) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            for library, own, shared in zip(_libraries("blas"), found, self.original, strict=True):
                if _is_limited_by_thread(library):
                    _set_threads(library, own)
                elif not self.holders:
                    _set_threads(library, shared)

    def forget_other_threads(self) -> None:
        """Only the thread that forked lives on in a child process."""
        self.lock = threading.Lock()
        _usable_cores.cache_clear()
        if self.holders and threading.get_ident() not in self.holders:
            self.holders.clear()
            self.release(_blas_threads())
        self.holders &= {threading.get_ident()}


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_other_threads)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread, so that its results do not depend on the number of cores.

    Blocks may nest, and overlap in threads. Entering one takes microseconds.
    """
    if threading.get_ident() in _limit.holders:
        yield
        return
    found = _limit.acquire()
    try:
        yield
    finally:
        _limit.release(found)


def thread_share() -> int:
    """How many threads a fit may use now: the allowance, split between the fits under way."""
    with _limit.lock:
        if not _limit.holders:
            return _allowance(_blas_threads())
        return max(1, _limit.allowance // len(_limit.holders))


class Helpers:
    """Threads that help the caller with work that it could finish alone.

    `ThreadPoolExecutor` would refuse work once the main thread has ended.
    """

    def __init__(self) -> None:
        self._calls: SimpleQueue[Callable[[], object] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._errors: list[Exception] = []

    def start(self, calls: Sequence[Callable[[], object]]) -> None:
        """Give each call a thread, as far as the system has threads to give."""
        with suppress(RuntimeError):
            while len(self._threads) < len(calls):
                thread = threading.Thread(target=self._serve, name="mlp-parity", daemon=True)
                thread.start()
                self._threads.append(thread)
        for call in calls[: len(self._threads)]:
            self._calls.put(call)

    def close(self) -> None:
        """Wait for the calls, end the threads, and raise what any of them raised."""
        for _ in self._threads:
            self._calls.put(None)
        while self._threads:
            self._threads.pop().join()
        if self._errors:
            raise self._errors.pop()

    def _serve(self) -> None:
        for call in iter(self._calls.get, None):
            try:
                call()
            except Exception as error:
                self._errors.append(error)


def for_each_in_threads(function: Callable[[Any], None], items: Sequence[Any], most: int) -> None:
    """Call the function on each item, in up to `most` threads of which the caller's is one."""
    waiting = iter(items)

    def work() -> None:
        try:
            for item in waiting:
                function(item)
        finally:  # After an error or Ctrl-C the other threads find nothing left.
            list(waiting)

    with one_blas_thread(), closing(Helpers()) as helpers:
        helpers.start([work] * (min(most, len(items), thread_share()) - 1))
        work()


def _allowance(blas_threads: list[int]) -> int:
    """BLAS's threads, which `OMP_NUM_THREADS`, `threadpool_limits` and joblib's workers all set.

    Apple's Accelerate shows no such number, so there OpenMP's stands in, which they set too.
    """
    limits = blas_threads or [library.get_num_threads() or 1 for library in _libraries("openmp")]
    return min([_usable_cores(), *limits])


@functools.cache
def _usable_cores() -> int:
    """Those of the process's affinity, within its container's CPU quota."""
    return joblib.cpu_count()


@functools.cache
def _libraries(user_api: str) -> list[Any]:
    return ThreadpoolController().select(user_api=user_api).lib_controllers


def _blas_threads() -> list[int]:
    return [library.get_num_threads() or 1 for library in _libraries("blas")]


def _set_threads(library: Any, count: int) -> None:
    # In threadpoolctl 3.8 `set_num_threads` heeds only the first thread that called it. Here one
    # thread may set the limit and another lift it, and neither should shut out the user's own.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _is_limited_by_thread(library: Any) -> bool:
    """Whether a limit holds for the thread that set it, rather than for the process."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp"
    return "MKL_Set_Num_Threads_Local" in getattr(library, "check_symbols", ())
