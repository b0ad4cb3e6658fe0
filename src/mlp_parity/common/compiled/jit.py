"""Compiling with Numba."""

import functools
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numba
from llvmlite import ir
from numba.core import event
from numba.core.cgutils import get_or_insert_function
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable

from mlp_parity.common.compiled.cache import KernelCache

# Numba's own decorator, whose type hints wrongly count the typing context as an argument.
intrinsic: Any = numba.extending.intrinsic


# Left out, the first two would be inherited from whichever function calls first.
_OPTIONS: dict[str, Any] = {
    "fastmath": False,
    "forceinline": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}


def kernel(function: Callable | None = None, /, **options: Any) -> Any:
    """Compile a function on first use. It runs without the GIL, and x / 0 is as in NumPy.

    Arithmetic is done as written, so every build gives the same bits. The options are Numba's.
    """
    if function is None:
        return functools.partial(kernel, **options)
    if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        raise RuntimeError("NUMBA_DISABLE_JIT is set")
    compiled: Any = numba.njit(nogil=True, **_OPTIONS | options)(function)
    # With no folder to write to, or no source to hash, each process compiles for itself.
    with suppress(RuntimeError, OSError):
        compiled._cache = KernelCache(function)
    compiled.compile = _CtrlCBetweenPasses.guard()(compiled.compile)
    return compiled


def subkernel(function: Callable | None = None, /, **options: Any) -> Any:
    """A part of a kernel: it allocates nothing, and is compiled only when a kernel calls it.

    It compiles sooner, and is cached as part of its callers. A function of single numbers needs
    `forceinline=True` for the loop around it to vectorise.
    """
    if function is None:
        return functools.partial(subkernel, **options)
    options = _OPTIONS | {"_nrt": False, "pipeline_class": _PartCompiler} | options
    return register_jitable(**options)(function)


def emit_call(builder: ir.IRBuilder, name: str, args: list[Any], result: Any = None) -> Any:
    """In a Numba intrinsic, emit a call of one of LLVM's built-in functions or of the C library."""
    signature = ir.FunctionType(result or ir.VoidType(), [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, signature, name), args)


class _PartLibrary(JITCodeLibrary):
    """Hands a subkernel to its callers as it is, so that only the whole kernel is optimised.

    Numba would optimise it and make its machine code again at every level of calls, which takes
    most of a first fit's time.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        self._finalized = True
        self._get_module_for_linking()  # This keeps a copy.
        self._finalized = False
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "available_externally"


class _PartCompiler(Compiler):
    def __init__(self, typing: Any, target: Any, library: Any, *others: Any) -> None:
        super().__init__(typing, target, _PartLibrary(target.codegen(), "subkernel"), *others)


class _CtrlCBetweenPasses(event.Listener):
    """Holds Ctrl-C back until the compiler is between two passes.

    Most of a compile is spent in LLVM, whose callbacks into Python would swallow the interrupt.
    """

    def __init__(self, handler: Callable) -> None:
        self.handler = handler
        self.pending: list[tuple] = []

    @classmethod
    @contextmanager
    def guard(cls) -> Iterator[None]:
        handler = signal.getsignal(signal.SIGINT)
        if not (_is_main_thread() and callable(handler)):
            yield
            return
        listener = cls(handler)
        signal.signal(signal.SIGINT, lambda *arguments: listener.pending.append(arguments))
        try:
            with event.install_listener("numba:run_pass", listener):
                yield
        finally:
            signal.signal(signal.SIGINT, handler)
            listener.on_start()

    def on_start(self, event: Any = None) -> None:
        if self.pending and _is_main_thread():
            self.handler(*self.pending.pop())

    def on_end(self, event: Any) -> None:
        pass


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
