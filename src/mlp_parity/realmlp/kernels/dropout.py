"""Dropout masks from a counter-based generator."""

import numpy as np
from numpy import uint32 as u32

from mlp_parity.common.compiled.jit import kernel, subkernel


@kernel
def draw_keep_mask(key: int, p_drop: float, size: int) -> np.ndarray:
    """Hash each position under the 64-bit `key`. A hash makes two decisions, of 16 bits each."""
    half = (size + 1) // 2
    keep = np.empty((2, half), np.bool_)
    low, high, limit = u32(key), u32(key >> 32), u32(p_drop * 2**16 + 0.5)
    for i in range(half):
        bits = _scramble(u32(_scramble(u32(u32(i) + low)) ^ high))
        keep[0, i] = u32(bits >> u32(16)) >= limit
        keep[1, i] = u32(bits & u32(0xFFFF)) >= limit
    return keep.reshape(-1)[:size]


@subkernel(forceinline=True)
def _scramble(x: u32) -> u32:
    """The 32-bit finaliser of MurmurHash3."""
    x = u32(u32(x ^ (x >> u32(16))) * u32(0x85EBCA6B))
    x = u32(u32(x ^ (x >> u32(13))) * u32(0xC2B2AE35))
    return u32(x ^ (x >> u32(16)))
