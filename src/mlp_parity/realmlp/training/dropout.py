"""Dropout masks from a counter-based generator. Kernels compile these same two functions."""

from typing import Any

import numpy as np
from numpy import uint32 as u32


def scramble(x: Any) -> Any:
    """The 32-bit finaliser of MurmurHash3, for one number or an array."""
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x85EBCA6B))
    x = u32(u32(x ^ (x >> u32(13))) * u32(0xC2B2AE35))
    return u32(x ^ (x >> u32(16)))


def two_draws(position: Any, key: int) -> Any:
    """Hash a position under a 63-bit key. Each half of the result decides on one unit."""
    return scramble(u32(scramble(u32(position + u32(key & 0xFFFFFFFF))) ^ u32(key >> 32)))


def least_kept(p_drop: Any) -> Any:
    """A unit is kept if its 16-bit draw is at least this."""
    return np.minimum(np.rint(p_drop * 2**16), 2**16 - 1).astype(np.uint16)


def keep_mask(key: int, p_drop: float, shape: tuple[int, int, int]) -> np.ndarray:
    """Return booleans of shape (hidden blocks, rows, width). Each row starts on a new hash."""
    n_blocks, n_rows, width = shape
    pairs = (width + 1) // 2
    draws = two_draws(np.arange(n_blocks * n_rows * pairs, dtype=u32), key).view(np.uint16)
    return draws.reshape(n_blocks, n_rows, 2 * pairs)[..., :width] >= least_kept(p_drop)
