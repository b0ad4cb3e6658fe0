"""Sharing the cores between fits that overlap in one process."""

import functools
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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

    def acquire(self) -> list[int]:
        """Return each library's threads as they were just before."""
        with self.lock:
            found = _blas_threads()
            if not self.holders:
                self.original = found
            self.holders.add(threading.get_ident())
            for library in _blas_libraries():
                _set_threads(library, 1)
            return found

    def release(self, found: list[int]) -> None:
        with self.lock:
            self.holders.discard(threading.get_ident())
            for library, own, shared in zip(_blas_libraries(), found, self.original, strict=True):
                if _is_limited_by_thread(library):
                    _set_threads(library, own)
                elif not self.holders:
                    _set_threads(library, shared)

    def forget_other_threads(self) -> None:
        """Only the thread that forked lives on in a child process."""
        self.lock = threading.Lock()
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
    """How many threads a fit may use now: BLAS's allowance, split between the fits under way.

    So `OMP_NUM_THREADS`, `threadpool_limits` and the limits of joblib's workers all apply.
    """
    with _limit.lock:
        n_fits = len(_limit.holders)
        allowed = _limit.original if n_fits else _blas_threads()
    return max(1, min(allowed, default=1) // max(1, n_fits))


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _blas_threads() -> list[int]:
    return [library.get_num_threads() or 1 for library in _blas_libraries()]


def _set_threads(library: Any, count: int) -> None:
    # In threadpoolctl 3.8 `set_num_threads` heeds only the first thread that called it. Here one
    # thread may set the limit and another lift it, and neither should shut out the user's own.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


def _is_limited_by_thread(library: Any) -> bool:
    """Whether a limit holds for the thread that set it, rather than for the process."""
    if library.internal_api == "openblas":
        return library.threading_layer == "openmp"
    return "MKL_Set_Num_Threads_Local" in getattr(library, "check_symbols", ())
