"""Where a network's values lie in memory, and how its weights are cut into tasks."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlp_parity.common.jit import subkernel
from mlp_parity.mlp.engines.compiled.matrix import Matrix, Pointer, advance, row_major
from mlp_parity.mlp.engines.compiled.products import PANEL_BYTES
from mlp_parity.mlp.engines.compiled.tiles import VECTOR_BYTES
from mlp_parity.mlp.engines.compiled.updates import Parameters
from mlp_parity.mlp.rules.architecture import Architecture

# A larger batch goes through the network this many rows at a time, so memory does not grow with it.
BLOCK_ROWS = 256

_CACHE_LINE = 64
_WEIGHTS_IN_A_TASK = 4096
_ROWS_IN_A_TASK = 24  # A multiple of every tile's height.
_MOST_SPARSE_TASKS = 16  # Each of them reads all of a block's entries.

# Layer 0 is the input. `values` and `deltas` count from the start of the scratch memory, and
# `matrix` and `bias`, which lead into the layer, from the start of the flat weights.
_LAYER = np.dtype(
    [(name, np.intp) for name in ["units", "row_step", "values", "deltas", "matrix", "bias"]]
)
# Rows `start` to `stop` of the matrix that leads into a layer. The first task has the bias too.
_TASK = np.dtype([(name, np.intp) for name in ("layer", "start", "stop")])


@dataclass(frozen=True)
class Layout:
    layers: np.ndarray
    tasks: np.ndarray
    scratch_size: int


@functools.lru_cache(maxsize=64)
def lay_out(architecture: Architecture, itemsize: int, is_sparse: bool, n_rows: int) -> Layout:
    """Plan the scratch memory for blocks of up to `n_rows` rows."""
    units = architecture.units
    layers, tasks = [], []
    size, matrix, bias = 0, 0, architecture.n_penalised
    for layer, width in enumerate(units):
        row_step = width if layer == len(units) - 1 else _padded(width, itemsize)
        # A spare line at the end lets the last row be read to the end of a vector.
        room = _round_up(n_rows * row_step * itemsize + _CACHE_LINE, _CACHE_LINE) // itemsize
        layers.append((width, row_step, size, size + room, matrix, bias))
        if layer == 0:
            size += 0 if is_sparse else room
            continue
        fan_in = units[layer - 1]
        size, matrix, bias = size + 2 * room, matrix + fan_in * width, bias + width
        height = _round_up(max(_WEIGHTS_IN_A_TASK // width, 2 * _ROWS_IN_A_TASK), _ROWS_IN_A_TASK)
        if is_sparse and layer == 1:
            height = max(height, -(-fan_in // _MOST_SPARSE_TASKS))
        tasks += [(layer, top, min(top + height, fan_in)) for top in range(0, fan_in, height)]
    return Layout(np.array(layers, _LAYER), np.array(tasks, _TASK), size)


def _padded(width: int, itemsize: int) -> int:
    """Rows start on a vector, and not so evenly spaced that they compete for a few cache sets."""
    if width * itemsize <= VECTOR_BYTES // 2:
        return width
    n_bytes = _round_up(width * itemsize, VECTOR_BYTES)
    return (n_bytes + (_CACHE_LINE if n_bytes % 1024 == 0 else 0)) // itemsize


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def aligned_zeros(size: int, dtype: np.dtype) -> np.ndarray:
    """Zeros that start on a cache line: a vector that straddles two takes twice as long."""
    buffer = np.zeros(size + _CACHE_LINE // dtype.itemsize, dtype)
    start = -buffer.ctypes.data % _CACHE_LINE // dtype.itemsize
    return buffer[start : start + size]


def panel_size(dtype: np.dtype) -> int:
    return PANEL_BYTES // dtype.itemsize


class Network(NamedTuple):
    """What the passes work on. `spare` is a panel's worth of memory that is this thread's own."""

    layers: np.ndarray
    activation: int
    output: int
    parameters: Parameters
    scratch: Pointer
    spare: Pointer


@subkernel(forceinline=True)
def values_of(network: Network, layer: int, top: int, n_rows: int) -> Matrix:
    """A layer's activations for `n_rows` rows of the block, from row `top` on."""
    place = network.layers[layer]
    data = advance(network.scratch, place.values + top * place.row_step)
    return row_major(data, n_rows, place.units, place.row_step)


@subkernel(forceinline=True)
def deltas_of(network: Network, layer: int, top: int, n_rows: int) -> Matrix:
    """The gradient of the loss with respect to a layer's values before their activation."""
    place = network.layers[layer]
    data = advance(network.scratch, place.deltas + top * place.row_step)
    return row_major(data, n_rows, place.units, place.row_step)


@subkernel(forceinline=True)
def matrix_of(network: Network, layer: int, flat: Pointer) -> Matrix:
    """The (fan_in, fan_out) matrix that leads into a layer, in the weights or their gradient."""
    place, fan_in = network.layers[layer], network.layers[layer - 1].units
    return row_major(advance(flat, place.matrix), fan_in, place.units, place.units)


@subkernel(forceinline=True)
def bias_of(network: Network, layer: int, flat: Pointer, n_rows: int) -> Matrix:
    """A layer's bias, repeated on `n_rows` rows."""
    place = network.layers[layer]
    return row_major(advance(flat, place.bias), n_rows, place.units, 0)
