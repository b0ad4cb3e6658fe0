"""Keeping torch's threads off work that is too small to share.

OpenMP's threads spin while they wait for each other. When another process wants a core, each of a
step's dozens of parallel operations then loses a whole time slice: 400 ms for a step of 5 ms.
"""

import ctypes
import functools
import math
import os
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from threadpoolctl import ThreadpoolController

from mlp_parity.common.threads import thread_share

# From here a step takes longer than the time slices that it can lose. Threads that sleep while
# they wait lose none. OpenMP read that setting when torch was imported.
_THREADS_SLEEP = os.environ.get("OMP_WAIT_POLICY", "").strip().lower() == "passive"
_WORK_TO_SHARE = 10**7 if _THREADS_SLEEP else 4 * 10**9


class _Block(threading.local):
    is_open = False


_block = _Block()


def threads_are_chosen() -> bool:
    """Whether this thread is inside a `torch_threads` block."""
    return _block.is_open


@contextmanager
def torch_threads(work: int = 0) -> Iterator[None]:
    """Run this thread's torch operations on as many threads as `work` can keep busy.

    `work` is one forward pass's multiply-adds: rows times weights. The choice ignores the
    machine's load, because the number of threads changes the rounding. Other threads keep their
    settings, the outermost of nested blocks decides, and entering one takes microseconds.
    """
    if _block.is_open:
        yield
        return
    # The first call in a thread is also where torch applies the user's count to that thread.
    own = torch.get_num_threads()
    count = 1 if work < _WORK_TO_SHARE else min(own, thread_share())
    # `torch.set_num_threads` would also change what other threads start with, for good.
    libraries, set_mkl_threads = _openmp_libraries(), _mkl_setter()
    before = [library.get_num_threads() for library in libraries]
    mkl_before = set_mkl_threads(count)
    try:
        _block.is_open = True
        for library in libraries:
            library.set_num_threads(count)
        yield
    finally:
        _block.is_open = False
        set_mkl_threads(mkl_before)
        for library, threads in zip(libraries, before, strict=True):
            library.set_num_threads(threads)


def on_own_threads(
    forward: Callable[[torch.Tensor], torch.Tensor], x: torch.Tensor, n_weights: Callable[[], int]
) -> torch.Tensor:
    """Return `forward(x)`, with a `torch_threads` block around it and around its backward pass.

    It is for a module in a loop of the user's, whose other work keeps their own threads.
    """
    if torch.compiler.is_compiling() or _block.is_open or not x.is_cpu or torch.jit.is_tracing():
        return forward(x)
    work = n_weights() * math.prod(x.shape[:-1])
    with torch_threads(work):
        y = forward(x)
    if y.grad_fn is not None and y is not x:
        passes: weakref.WeakSet[ExitStack] = weakref.WeakSet()

        def begin(_: object) -> None:
            # Only autograd holds the block. After an error it drops it, which also ends it.
            block = ExitStack()
            block.enter_context(torch_threads(work))
            torch.autograd.Variable._execution_engine.queue_callback(block.close)
            passes.add(block)

        def end(_: object) -> None:
            for block in passes:
                block.close()

        y.grad_fn.register_prehook(begin)
        if x.grad_fn is not None:
            x.grad_fn.register_prehook(end)
    return y


@functools.cache
def _openmp_libraries() -> list[Any]:
    return ThreadpoolController().select(user_api="openmp").lib_controllers


@functools.cache
def _mkl_setter() -> Callable[[int], int]:
    """The MKL inside torch follows OpenMP's count only until the user gives it one of its own."""
    return getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", lambda count: 0)
