"""Compiling with Numba, through a disk cache that never returns stale code."""

import ast
import functools
import hashlib
import importlib.util
import pickle
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numba
from llvmlite import ir
from numba.core import event
from numba.core.caching import FunctionCache
from numba.core.cgutils import get_or_insert_function
from numba.core.serialize import dumps
from numba.extending import register_jitable

# Numba's own decorator, whose type hints wrongly count the typing context as an argument.
intrinsic: Any = numba.extending.intrinsic


def kernel(function: Callable | None = None, /, *, reorder: bool = False, **options: Any) -> Any:
    """Compile a function on first use. It runs without the GIL, and x / 0 is as in NumPy.

    Arithmetic is done as written, unless `reorder=True` lets the compiler regroup it, which a sum
    needs in order to vectorise. Either way NaN and infinity propagate. Other options are Numba's.
    """
    if function is None:
        return functools.partial(kernel, reorder=reorder, **options)
    compiled: Any = numba.njit(nogil=True, **_options(reorder), **options)(function)
    # With no folder to write to, or no source to hash, each process compiles for itself.
    with suppress(RuntimeError, OSError):
        compiled._cache = _KernelCache(function)
    compiled.compile = _CtrlCBetweenPasses.guard()(compiled.compile)
    return compiled


def subkernel(function: Callable | None = None, /, *, reorder: bool = False, **options: Any) -> Any:
    """A part of a kernel: it allocates nothing, and is compiled only when a kernel calls it.

    It compiles sooner, and is cached as part of its callers. A function of single numbers needs
    `forceinline=True` for the loop around it to vectorise.
    """
    if function is None:
        return functools.partial(subkernel, reorder=reorder, **options)
    return register_jitable(_nrt=False, **_options(reorder), **options)(function)


def emit_call(builder: ir.IRBuilder, name: str, args: list[Any], result: Any = None) -> Any:
    """In a Numba intrinsic, emit a call of one of LLVM's built-in functions or of the C library."""
    signature = ir.FunctionType(result or ir.VoidType(), [arg.type for arg in args])
    return builder.call(get_or_insert_function(builder.module, signature, name), args)


def _options(reorder: bool) -> dict[str, Any]:
    # Always stated: left out, `fastmath` is inherited from whichever kernel calls first.
    fastmath = {"reassoc", "contract", "nsz"} if reorder else False
    return {"fastmath": fastmath, "error_model": "numpy", "no_cfunc_wrapper": True}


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


class _KernelCache(FunctionCache):
    """Numba's cache, in the folder that Numba chooses, with our own files."""

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self._cache_file = _CacheFiles(
            Path(self.cache_path), self._impl.filename_base, _fingerprint(function.__module__)
        )

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # A full disk costs the next process a compile, and no more.
            super().save_overload(sig, data)


class _CacheFiles:
    """One file for each signature, named after everything that its code depends on.

    Numba's own index watches the kernel's file alone, and two processes that save different
    signatures at once can leave it pointing at the wrong code.
    """

    def __init__(self, folder: Path, kernel_name: str, fingerprint: str) -> None:
        self.folder = folder
        self.family = f"{kernel_name}.{_digest(numba.__version__)[:6]}"
        self.edition = f"{self.family}.{fingerprint}"

    def load(self, key: Any) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None

    def save(self, key: Any, code: Any) -> None:
        for path in self.folder.glob(f"{self.family}.*"):
            if not path.name.startswith(self.edition):
                path.unlink(missing_ok=True)
        unfinished = self.folder / f"{self.edition}.{uuid.uuid4().hex[:16]}.tmp"
        unfinished.write_bytes(dumps(code))
        unfinished.replace(self._path(key))

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.family}.*"):
            path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.edition}.{_digest(repr(key))}.nbc"


def _fingerprint(module_name: str) -> str:
    """Hash a module and all that it imports from its own package, however indirectly."""
    digests: dict[str, str] = {}
    pending = [__name__, module_name]
    while pending:
        name = pending.pop()
        module = sys.modules.get(name)
        if name not in digests and getattr(module, "__file__", None):
            digests[name], imported = _read_module(name, id(sys.modules[name].__spec__))
            pending += imported
    if module_name not in digests:
        raise OSError(f"{module_name} has no source file.")
    return _digest(repr(sorted(digests.items())))


@functools.cache
def _read_module(name: str, import_id: int) -> tuple[str, list[str]]:
    """Return a module's hash and its imports. Read once an import, as Python itself reads it."""
    module = sys.modules[name]
    source = Path(str(module.__file__)).read_bytes()
    imported = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            imported += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            parent = importlib.util.resolve_name(relative, module.__package__)
            imported += [parent, *(f"{parent}.{alias.name}" for alias in node.names)]
    package = name.partition(".")[0]
    return _digest(repr(source)), [each for each in imported if each.partition(".")[0] == package]


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]
