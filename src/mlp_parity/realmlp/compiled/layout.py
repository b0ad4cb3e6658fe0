"""Where a network's tensors and values lie in memory, and how its weights are cut into tasks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    Pointer,
    advance,
    pointer_at,
    pointer_to,
    row_major,
)
from mlp_parity.common.compiled.memory import padded, room, round_up
from mlp_parity.common.compiled.products import PANEL_BYTES
from mlp_parity.realmlp.compiled.activations import ACTIVATION_CODES
from mlp_parity.realmlp.model.network import RealMLPNetwork

FLOAT = np.dtype(np.float32)

# The tensors' order. After these six come each dense layer's three.
FREQUENCY, PHASE, WAVE_WEIGHT, WAVE_BIAS, TABLES, FRONT_SCALE, _FIRST_LAYER = range(7)
WEIGHT, BIAS, BLEND = range(3)
# `start` is the tensor's place in the flat gradient and moments.
TENSOR = np.dtype(
    [("address", np.intp), ("start", np.intp), ("lr_factor", float), ("decay_factor", float)]
)


def _integers(names: str) -> np.dtype:
    return np.dtype([(name, np.intp) for name in names.split()])


# Where a field names values, it holds their offset in the scratch memory. A feature's values lie
# side by side, `step` apart from the next feature's, so that the rows fill the vectors.
_INPUTS = _integers(
    "n_scaled n_tables table_width n_features n_numeric n_waves n_frequencies n_learnt n_replaced "
    "rectified activation step numbers embedded features deltas terms d_out"
)
_LAYER = _integers("n_inputs units step values deltas gaps")

# Rows `start` to `stop` of a tensor: of a layer's matrix, of a column's table, and so on.
TASK = _integers("kind index start stop")
MATRIX_TASK, VECTORS_TASK, WAVES_TASK, TABLE_TASK, SCALE_TASK = range(5)
_ROWS_IN_A_TASK = 24  # A multiple of every tile's height.
_WEIGHTS_IN_A_TASK = 1 << 13


class Places(NamedTuple):
    """`inputs` has one entry. `table_starts` has each embedded column's first row in `TABLES`."""

    inputs: np.ndarray
    layers: np.ndarray
    tensors: np.ndarray
    table_starts: np.ndarray


NO_PLACES = Places(*(np.zeros(1, dtype) for dtype in (_INPUTS, _LAYER, TENSOR, np.intp)))


class Layout:
    """A network's places, for up to `n_rows` rows. Kernels use its tensors where they lie."""

    def __init__(self, network: RealMLPNetwork, n_rows: int) -> None:
        self.scratch_size = 0
        self.tensors = list(_tensors_in_order(network))
        self._arrays = [
            np.empty(0, FLOAT) if each is None else np.require(each.detach().numpy(), FLOAT, "C")
            for each in self.tensors
        ]
        tensors, self.n_weights = [], 0
        for array in self._arrays:
            tensors.append((array.ctypes.data if array.size else 0, self.n_weights, 0.0, 0.0))
            self.n_weights += room(array.size, FLOAT.itemsize)
        sizes = network.categories.table_sizes if network.categories else []
        self._table_sizes = np.array(sizes, np.uint64)
        shapes = [array.shape for array in self._arrays[_FIRST_LAYER + WEIGHT :: 3]]
        self.places = Places(
            self._lay_out_inputs(network, len(sizes), n_rows),
            np.array([self._lay_out_layer(shape, n_rows) for shape in shapes], _LAYER),
            np.array(tensors, TENSOR),
            np.cumsum([0, *sizes], dtype=np.intp),
        )
        inputs = self.places.inputs[0]
        waves = room(int(inputs["n_waves"] * inputs["step"]), FLOAT.itemsize)
        self.private_size = PANEL_BYTES // FLOAT.itemsize + 2 * waves

    def _reserve(self, n_entries: int) -> int:
        start = self.scratch_size
        self.scratch_size += room(n_entries, FLOAT.itemsize)
        return start

    def _lay_out_inputs(self, network: RealMLPNetwork, n_tables: int, n_rows: int) -> np.ndarray:
        n_features, step = network.n_features, _step(n_rows)
        width = self._arrays[TABLES].shape[1] if n_tables else 0
        waves = [0] * 6
        if (periodic := network.periodic) is not None:
            n_numeric, n_waves, n_learnt = self._arrays[WAVE_WEIGHT].shape
            waves = [n_numeric, n_waves, self._arrays[FREQUENCY].shape[1], n_learnt]
            waves += [periodic.n_replaced, periodic.rectified]
        n_scaled = n_features - n_tables * width - waves[0] * waves[3] + waves[4]
        activation = ACTIVATION_CODES[network.blocks[0].act] if network.blocks else 0
        heights = (waves[0], n_features, n_features, n_features, 1)
        offsets = [self._reserve(height * step) for height in heights]
        widest = len(network.blocks[0].bias) if network.blocks else 0
        offsets.append(self._reserve(n_rows * _step(widest)))
        fields = (n_scaled, n_tables, width, n_features, *waves, activation, step, *offsets)
        return np.array([fields], _INPUTS)

    def _lay_out_layer(self, shape: tuple[int, ...], n_rows: int) -> tuple[int, ...]:
        step = _step(shape[1])
        return *shape, step, *(self._reserve(n_rows * step) for _ in range(3))

    def source(self, scaled: Tensor, codes: Tensor) -> tuple["InputAddresses", list[np.ndarray]]:
        """Return where the inputs lie, and the arrays that must live while that is used."""
        arrays = [np.require(scaled.numpy(), FLOAT, "C"), np.require(codes.numpy(), np.int64, "C")]
        # Kernels check no bounds.
        if arrays[1].size and (arrays[1].view(np.uint64) >= self._table_sizes).any():
            raise IndexError("A category's code lies outside its embedding table.")
        return InputAddresses(*(array.ctypes.data for array in arrays)), arrays

    def tasks(self) -> np.ndarray:
        """Return the updates of a step, which are independent of each other."""
        inputs, starts = self.places.inputs[0], self.places.table_starts
        tasks: list[tuple[int, ...]] = []

        def cut(kind: int, index: int, start: int, stop: int, height: int) -> None:
            tops = range(start, stop, height)
            tasks.extend((kind, index, top, min(top + height, stop)) for top in tops)

        cut(WAVES_TASK, 0, 0, inputs["n_numeric"], 1)
        for table in range(inputs["n_tables"]):
            height = -(-8 * _WEIGHTS_IN_A_TASK // inputs["table_width"])
            cut(TABLE_TASK, table, starts[table], starts[table + 1], height)
        if self.tensors[FRONT_SCALE] is not None:
            cut(SCALE_TASK, 0, 0, inputs["n_features"], 256)
        for index, layer in enumerate(self.places.layers):
            height = round_up(max(_WEIGHTS_IN_A_TASK // layer["units"], 1), _ROWS_IN_A_TASK)
            cut(MATRIX_TASK, index, 0, layer["n_inputs"], height)
            tasks.append((VECTORS_TASK, index, 0, layer["units"]))
        return np.array(tasks, TASK)


def _step(width: int) -> int:
    return padded(width, FLOAT.itemsize)


def _tensors_in_order(network: RealMLPNetwork) -> Iterator[Tensor | None]:
    if (periodic := network.periodic) is None:
        yield from [None] * 4
    else:
        yield from (periodic.frequency, periodic.phase, periodic.weight, periodic.bias)
    yield None if network.categories is None else network.categories.weight
    yield network.front_scale
    for block in network.blocks:
        yield from (block.weight, block.bias, block.blend)
    yield from (network.output.weight, network.output.bias, None)


class InputAddresses(NamedTuple):
    """The addresses of a table's two C-contiguous inputs: float32 and int64."""

    scaled: int
    codes: int


class Net(NamedTuple):
    """What the passes work on. `spare` is a panel and two sets of waves, this thread's own."""

    inputs: Any
    layers: np.ndarray
    tensors: np.ndarray
    table_starts: Pointer
    scratch: Pointer
    spare: Pointer


@subkernel(inline="always")  # Numba cannot return a record inside a tuple.
def net_of(places: Places, scratch: Pointer, spare: Pointer) -> Net:
    inputs, layers, tensors, table_starts = places
    return Net(inputs[0], layers, tensors, pointer_to(table_starts), scratch, spare)


@subkernel(forceinline=True)
def of_layer(layer: int, role: int) -> int:
    return _FIRST_LAYER + 3 * layer + role


@subkernel(forceinline=True)
def weights_of(net: Net, tensor: int) -> Pointer:
    return pointer_at(net.tensors[tensor].address, np.float32)


@subkernel(forceinline=True)
def by_feature(net: Net, offset: int, height: int, top: int, n_rows: int) -> Matrix:
    """Values of shape (features, rows), from row `top` of the batch on."""
    return row_major(advance(net.scratch, offset + top), height, n_rows, net.inputs.step)


@subkernel(forceinline=True)
def by_row(net: Net, layer: Any, offset: int, top: int, n_rows: int) -> Matrix:
    """A layer's values of shape (rows, units), from row `top` of the batch on."""
    data = advance(net.scratch, offset + top * layer.step)
    return row_major(data, n_rows, layer.units, layer.step)
