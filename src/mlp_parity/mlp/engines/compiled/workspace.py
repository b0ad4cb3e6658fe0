"""Where a network's values lie in memory, and how its weights are cut into tasks."""

import functools
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from mlp_parity.common.compiled.adam import Parameters
from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Matrix, Pointer, advance, row_major
from mlp_parity.common.compiled.memory import padded, room, round_up
from mlp_parity.mlp.engines.compiled.inputs import Storage
from mlp_parity.mlp.rules.architecture import Architecture

# A larger batch goes through the network this many rows at a time, so memory does not grow with it.
BLOCK_ROWS = 256

_WEIGHTS_IN_A_TASK = 1024
_ROWS_IN_A_TASK = 24  # A multiple of every tile's height.
# Each task on a sparse first layer reads all of a block's entries, so there are few of them.
_WEIGHTS_IN_A_SPARSE_TASK, _MOST_SPARSE_TASKS = 1 << 18, 8

# Layer 0 is the input. `values` and `deltas` count from the start of the scratch memory, and
# `matrix` and `bias`, which lead into the layer, from the start of the flat weights.
_LAYER_FIELDS = ("units", "row_step", "column_step", "values", "deltas", "matrix", "bias")
_LAYER = np.dtype([(name, np.intp) for name in _LAYER_FIELDS])
# Rows `start` to `stop` of the matrix that leads into a layer. The first task has the bias too.
_TASK = np.dtype([(name, np.intp) for name in ("layer", "start", "stop")])


@functools.lru_cache(maxsize=64)
def lay_out(
    architecture: Architecture, itemsize: int, storage: Storage, n_rows: int
) -> tuple[np.ndarray, int]:
    """Return the layers' places for blocks of up to `n_rows` rows, and the scratch size."""
    units = architecture.units
    # Gathered rows lie as they do in X, so that both are walked in order.
    if storage == "columns":
        steps = (1, padded(n_rows, itemsize))
        size = room(units[0] * steps[1], itemsize)
    else:
        steps = (padded(units[0], itemsize), 1)
        size = 0 if storage == "sparse" else room(n_rows * steps[0], itemsize)
    layers = [(units[0], *steps, 0, 0, 0, 0)]
    matrix, bias = 0, architecture.n_penalised
    for layer, (fan_in, width) in enumerate(pairwise(units), start=1):
        row_step = width if layer == len(units) - 1 else padded(width, itemsize)
        each = room(n_rows * row_step, itemsize)
        layers.append((width, row_step, 1, size, size + each, matrix, bias))
        size, matrix, bias = size + 2 * each, matrix + fan_in * width, bias + width
    return np.array(layers, _LAYER), size


@functools.lru_cache(maxsize=64)
def cut_into_tasks(architecture: Architecture, storage: Storage) -> np.ndarray:
    """The cuts do not depend on the number of threads, because the loss is summed task by task."""
    tasks = []
    for layer, (fan_in, width) in enumerate(pairwise(architecture.units), start=1):
        height = round_up(max(_WEIGHTS_IN_A_TASK // width, 1), _ROWS_IN_A_TASK)
        if storage == "sparse" and layer == 1:
            n_tasks = min(max(fan_in * width // _WEIGHTS_IN_A_SPARSE_TASK, 2), _MOST_SPARSE_TASKS)
            height = max(height, -(-fan_in // n_tasks))
        tasks += [(layer, top, min(top + height, fan_in)) for top in range(0, fan_in, height)]
    return np.array(tasks, _TASK)


class Workspace(NamedTuple):
    """What the passes work on. `spare` is a panel's worth of memory that is this thread's own."""

    layers: np.ndarray
    activation: int
    output: int
    parameters: Parameters
    scratch: Pointer
    spare: Pointer


@subkernel(forceinline=True)
def values_of(space: Workspace, layer: int, top: int, n_rows: int) -> Matrix:
    """A layer's activations for `n_rows` rows of the block, from row `top` on."""
    place = space.layers[layer]
    data = advance(space.scratch, place.values + top * place.row_step)
    return Matrix(data, n_rows, place.units, place.row_step, place.column_step)


@subkernel(forceinline=True)
def deltas_of(space: Workspace, layer: int, top: int, n_rows: int) -> Matrix:
    """The gradient of the loss with respect to a layer's values before their activation."""
    place = space.layers[layer]
    data = advance(space.scratch, place.deltas + top * place.row_step)
    return row_major(data, n_rows, place.units, place.row_step)


@subkernel(forceinline=True)
def matrix_of(space: Workspace, layer: int, flat: Pointer) -> Matrix:
    """The (fan_in, fan_out) matrix that leads into a layer, in the weights or their gradient."""
    place, fan_in = space.layers[layer], space.layers[layer - 1].units
    return row_major(advance(flat, place.matrix), fan_in, place.units, place.units)


@subkernel(forceinline=True)
def bias_of(space: Workspace, layer: int, flat: Pointer, n_rows: int) -> Matrix:
    """A layer's bias, repeated on `n_rows` rows."""
    place = space.layers[layer]
    return row_major(advance(flat, place.bias), n_rows, place.units, 0)
