"""Sharing the cores between fits that overlap in one process."""

import functools
import os
import threading
from collections import Counter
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
        self.depth_by_thread: Counter[int] = Counter()
        self.original: list[int] = []

    def acquire(self) -> None:
        with self.lock:
            if not self.depth_by_thread:
                self.original = _blas_threads()
                _set_blas_threads([1] * len(self.original))
            self.depth_by_thread[threading.get_ident()] += 1

    def release(self) -> None:
        with self.lock:
            self.depth_by_thread -= Counter([threading.get_ident()])
            if not self.depth_by_thread:
                _set_blas_threads(self.original)

    def forget_other_threads(self) -> None:
        """Only the thread that forked lives on in a child process."""
        self.lock = threading.Lock()
        was_held, me = bool(self.depth_by_thread), threading.get_ident()
        self.depth_by_thread = +Counter({me: self.depth_by_thread[me]})
        if was_held and not self.depth_by_thread:
            _set_blas_threads(self.original)


_limit = _SharedLimit()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_limit.forget_other_threads)


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Keep BLAS on one thread, whose results do not depend on the number of cores.

    Blocks may nest, and overlap in threads. Entering one takes microseconds.
    """
    _limit.acquire()
    try:
        yield
    finally:
        _limit.release()


def thread_share() -> int:
    """How many threads a fit may use now: BLAS's allowance, split between the fits under way.

    So `OMP_NUM_THREADS`, `threadpool_limits` and the limits of joblib's workers all apply.
    """
    with _limit.lock:
        n_fits = len(_limit.depth_by_thread)
        allowed = _limit.original if n_fits else _blas_threads()
    return max(1, min(allowed, default=1) // max(1, n_fits))


@functools.cache
def _blas_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="blas").lib_controllers


def _blas_threads() -> list[int]:
    return [library.get_num_threads() or 1 for library in _blas_libraries()]


def _set_blas_threads(counts: list[int]) -> None:
    for library, count in zip(_blas_libraries(), counts, strict=True):
        library.set_num_threads(count)
