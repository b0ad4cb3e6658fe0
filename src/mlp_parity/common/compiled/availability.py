"""Finding out whether a kernel compiles, before anything depends on it."""

import warnings
from collections.abc import Callable, Hashable

_working: set[tuple] = set()
_faults: list[str] = []


def compiler_fault(trial: Callable[..., object], *arguments: Hashable) -> str | None:
    """Return why the compiled path cannot be used, or None if it can.

    `trial(*arguments)` imports a kernel and runs it on a tiny problem, once in a process. The
    first fault gives a warning and rules out every kernel.
    """
    if not _faults and (trial, *arguments) not in _working:
        try:
            trial(*arguments)
            _working.add((trial, *arguments))
        # The core rests on Numba's internals, which can fail in any way when they move.
        except Exception as error:
            first_line = str(error).strip().partition("\n")[0]
            _faults.append(fault := f"{type(error).__name__}: {first_line}")
            if fault is _faults[0]:  # Another thread may have met it too.
                warnings.warn(
                    f"mlp-parity cannot compile its kernels with Numba ({fault}). "
                    "It uses torch in their place, which is slower.",
                    RuntimeWarning,
                    stacklevel=2,
                )
    return _faults[0] if _faults else None
