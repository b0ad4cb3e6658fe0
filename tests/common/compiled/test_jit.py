import ctypes
import os
import signal
import subprocess
import sys

import numpy as np
import pytest
from numba import types

from mlp_parity.common.compiled.jit import intrinsic, kernel

SOURCES = {
    "__init__.py": "",
    "constants.py": "FACTOR = 2\n",
    "unrelated.py": "NOTE = 1\n",
    "inner.py": (
        "from mlp_parity.common.compiled.jit import subkernel\n"
        "from .constants import FACTOR\n"
        "@subkernel\n"
        "def scale(x): return FACTOR * x + 0\n"
    ),
    "outer.py": (
        "from mlp_parity.common.compiled.jit import kernel\n"
        "from toy import inner\n"
        "@kernel\n"
        "def apply(x): return inner.scale(x)\n"
    ),
}


class Toy:
    """A package whose kernel uses a function from a second file, and a constant from a third."""

    def __init__(self, root):
        self.root, self.folder = root, root / "toy"
        self.folder.mkdir()
        for name, source in SOURCES.items():
            (self.folder / name).write_text(source)

    def edit(self, name, old, new):
        """Keep the size and the time, as an upgrade from a reproducible wheel may."""
        path = self.folder / name
        before = path.stat()
        path.write_text(path.read_text().replace(old, new))
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

    def run(self, before_call="", **environment):
        """Return apply(10) from a new process, and whether it came from the cache."""
        script = (
            "import pathlib, shutil, toy.unrelated; from toy.outer import apply\n"
            f"{before_call}\n"
            "print(apply(10), len(apply.stats.cache_hits))"
        )
        inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        output = subprocess.check_output(
            [sys.executable, "-B", "-c", script], cwd=self.root, env=inherited | environment
        )
        value, hits = output.split()
        return int(value), bool(int(hits))

    def cached_files(self):
        return list(self.folder.glob("__pycache__/*.nbc"))


@pytest.fixture
def toy(tmp_path):
    return Toy(tmp_path)


def test_an_edit_to_anything_imported_recompiles_and_no_other_edit_does(toy):
    assert toy.run() == (20, False)
    toy.edit("unrelated.py", "1", "2")
    assert toy.run() == (20, True)
    toy.edit("inner.py", "+ 0", "+ 1")
    assert toy.run() == (21, False)
    toy.edit("constants.py", "2", "3")
    assert toy.run() == (31, False)
    assert len(toy.cached_files()) == 1


def test_a_process_that_outlives_an_upgrade_does_not_cache_old_code_as_new(toy):
    assert toy.run("pathlib.Path('toy/constants.py').write_text('FACTOR = 5')") == (20, False)
    assert toy.run() == (50, False)


@pytest.mark.parametrize(
    "damage",
    [
        lambda code: code[:100],
        lambda code: code[:1000] + bytes(512) + code[1512:],
        lambda code: code[:600] + bytes([code[600] ^ 1]) + code[601:],
    ],
    ids=["cut short", "a zeroed block", "a flipped bit"],
)
def test_a_damaged_cache_file_is_replaced(toy, damage):
    toy.run()
    (path,) = toy.cached_files()
    path.write_bytes(damage(path.read_bytes()))
    assert toy.run() == (20, False)
    assert toy.run() == (20, True)


def test_works_with_no_folder_to_write_to(toy):
    # A file in each folder's place stops root too, which permissions would not.
    blocked = toy.folder / "__pycache__"
    blocked.touch()
    assert toy.run(HOME=str(blocked), XDG_CACHE_HOME=str(blocked)) == (20, False)


def test_works_when_the_cache_folder_fails_after_the_import(toy):
    block = "shutil.rmtree('toy/__pycache__'); pathlib.Path('toy/__pycache__').touch()"
    assert toy.run(block) == (20, False)


def test_ctrl_c_inside_a_callback_from_llvm_is_not_lost():
    @intrinsic
    def interrupt_while_compiling(typing):
        def emit(*_):
            # As with LLVM's callbacks, ctypes drops whatever is raised in here.
            ctypes.CFUNCTYPE(None)(lambda: signal.raise_signal(signal.SIGINT))()

        return types.none(), emit

    @kernel
    def interrupted():
        interrupt_while_compiling()

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted()
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, previous)


@kernel
def mean_unless_nan(x):
    total = 0.0
    for value in x:
        total += value
    return -1.0 if total != total else total / len(x)


def test_nan_propagates_and_division_by_zero_does_not_raise():
    assert mean_unless_nan(np.arange(101.0)) == 50
    assert mean_unless_nan(np.r_[np.ones(100), np.nan]) == -1
    assert np.isnan(mean_unless_nan(np.empty(0)))
