"""The hidden layers' matrix products on a CPU: the one part of a step that threads speed up."""

import functools
import platform
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor
from torch.nn import functional

# torch sends float32 products to MKL, which runs them at half speed on AMD processors and lets
# the thread count change their rounding. oneDNN, which is also inside torch, does neither.
_HAS_ONEDNN = (
    platform.machine().lower() in ("x86_64", "amd64")
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)


class _Allowance(threading.local):
    threads = 1


_allowance = _Allowance()


def product(left: Tensor, right_transposed: Tensor) -> Tensor:
    """left·right, outside autograd. `left` is copied unless it is contiguous."""
    if not _HAS_ONEDNN:
        return functional.linear(left, right_transposed)
    threads = _allowance.threads
    if threads > 1:
        _set_threads(threads)
    out = torch.ops.mkldnn._linear_pointwise.default(left, right_transposed, None, "none", [], "")
    if threads > 1:
        _set_threads(1)
    return out


@contextmanager
def threads_for_products_only() -> Iterator[Callable[[int], None]]:
    """Keep this thread's torch serial, and yield a function that gives `product` more threads.

    OpenMP's count belongs to the calling thread, whereas `torch.set_num_threads` would also
    change what other threads start with.
    """
    torch.get_num_threads()  # torch sets a new thread's count at its first use.
    before = [(library, library.get_num_threads()) for library in _openmp_libraries()]
    _set_threads(1)
    try:
        yield functools.partial(setattr, _allowance, "threads")
    finally:
        _allowance.threads = 1
        for library, count in before:
            library.set_num_threads(count)


@functools.cache
def _openmp_libraries() -> list[Any]:
    libraries = ThreadpoolController().select(user_api="openmp").lib_controllers
    return [library for library in libraries if "torch" in library.filepath] or libraries


def _set_threads(count: int) -> None:
    for library in _openmp_libraries():
        library.set_num_threads(count)
