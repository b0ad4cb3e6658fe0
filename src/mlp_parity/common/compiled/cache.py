"""A disk cache of compiled kernels that never returns stale or damaged code."""

import ast
import functools
import hashlib
import importlib.util
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.serialize import dumps

_SEAL_BYTES = hashlib.sha256().digest_size


class KernelCache(FunctionCache):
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
        path = self._path(key)
        try:
            content = path.read_bytes()
        except OSError:
            return None
        seal, pickled = content[:_SEAL_BYTES], content[_SEAL_BYTES:]
        return pickle.loads(pickled) if seal == _seal(path, pickled) else None

    def save(self, key: Any, code: Any) -> None:
        for path in self.folder.glob(f"{self.family}.*"):
            if not path.name.startswith(self.edition):
                path.unlink(missing_ok=True)
        unfinished = self.folder / f"{self.edition}.{uuid.uuid4().hex[:16]}.tmp"
        path, pickled = self._path(key), dumps(code)
        unfinished.write_bytes(_seal(path, pickled) + pickled)
        unfinished.replace(path)

    def flush(self) -> None:
        for path in self.folder.glob(f"{self.family}.*"):
            path.unlink(missing_ok=True)

    def _path(self, key: Any) -> Path:
        return self.folder / f"{self.edition}.{_digest(repr(key))}.nbc"


def _seal(path: Path, pickled: bytes) -> bytes:
    """Machine code with one wrong bit, or under another kernel's name, must never be run."""
    return hashlib.sha256(path.name.encode() + pickled).digest()


def _fingerprint(module_name: str) -> str:
    """Hash a module and all that it imports from its own package, however indirectly."""
    digests: dict[str, str] = {}
    pending = [f"{__package__}.jit", module_name]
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
