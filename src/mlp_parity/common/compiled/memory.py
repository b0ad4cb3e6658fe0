"""Laying out scratch memory so that vectors and caches work well on it."""

from collections.abc import Callable

import numpy as np

from mlp_parity.common.compiled.vectors import VECTOR_BYTES

_CACHE_LINE = 64


def room(n_entries: int, itemsize: int) -> int:
    """Whole cache lines, with one to spare so that a last row can be read to a vector's end."""
    return round_up(n_entries * itemsize + _CACHE_LINE, _CACHE_LINE) // itemsize


def padded(width: int, itemsize: int) -> int:
    """Rows start on a vector, and not so evenly spaced that they compete for a few cache sets."""
    if width * itemsize <= VECTOR_BYTES // 2:
        return width
    n_bytes = round_up(width * itemsize, VECTOR_BYTES)
    return (n_bytes + (_CACHE_LINE if n_bytes % 256 == 0 else 0)) // itemsize


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def aligned(size: int, dtype: np.dtype, make: Callable = np.zeros) -> np.ndarray:
    """An array that starts on a cache line: a vector that straddles two takes twice as long."""
    buffer = make(size + _CACHE_LINE // dtype.itemsize, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE // dtype.itemsize
    return buffer[start : start + size]
