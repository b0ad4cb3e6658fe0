"""Reading rows where they lie: dense with any strides, or CSR with indices of either width."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import (
    Matrix,
    Pointer,
    advance,
    pointer_at,
    row,
)
from mlp_parity.common.compiled.rows import Block, table_row
from mlp_parity.common.compiled.vectors import add_vector, lanes

Storage = Literal["rows", "columns", "sparse"]


class Integers(NamedTuple):
    address: int = 0
    itemsize: int = 0


class FeatureAddresses(NamedTuple):
    """X as addresses, so that one compiled kernel serves every layout."""

    values: int
    row_step: int = 0
    column_step: int = 0
    row_starts: Integers = Integers()
    columns: Integers = Integers()


def describe(X: Any, dtype: np.dtype) -> tuple[FeatureAddresses, list[np.ndarray]]:
    """Return where `X` lies, and the arrays that must live for as long as that is used."""
    if not sparse.issparse(X):
        values = np.require(X, dtype, "A")
        row_step, column_step = (stride // values.itemsize for stride in values.strides)
        return FeatureAddresses(values.ctypes.data, row_step, column_step), [values]
    X = X.tocsr()
    values = np.require(X.data, dtype, ["A", "C"])
    indices = [np.require(array, None, ["A", "C"]) for array in (X.indptr, X.indices)]
    row_starts, columns = (Integers(array.ctypes.data, array.itemsize) for array in indices)
    return FeatureAddresses(values.ctypes.data, 0, 0, row_starts, columns), [values, *indices]


def storage_of(features: FeatureAddresses) -> Storage:
    if is_sparse(features):
        return "sparse"
    return "columns" if 0 < abs(features.row_step) < abs(features.column_step) else "rows"


@subkernel(forceinline=True)
def is_sparse(features: FeatureAddresses) -> bool:
    return features.row_starts.address != 0


@subkernel(forceinline=True)
def _integer(integers: Integers, i: int) -> int:
    if integers.itemsize == 4:
        return pointer_at(integers.address, np.int32)[i]
    return pointer_at(integers.address, np.int64)[i]


@subkernel
def sparse_multiply(
    out: Matrix, features: FeatureAddresses, block: Block, weights: Matrix, bias: Pointer
) -> None:
    """out ← bias + X[block]·weights"""
    values = pointer_at(features.values, out.data)
    for i in range(out.n_rows):
        target = row(out, i)
        for j in range(out.n_columns):
            target[j] = bias[j]
        first, stop = _entries(features, table_row(block, i))
        for entry in range(first, stop):
            source = row(weights, _integer(features.columns, entry))
            _add_multiple(target, values[entry], source, out.n_columns)


@subkernel
def sparse_add_transposed(
    out: Matrix, features: FeatureAddresses, block: Block, first_feature: int, deltas: Matrix
) -> None:
    """out += X[block, first_feature : first_feature + len(out)]ᵀ·deltas"""
    values = pointer_at(features.values, out.data)
    for i in range(deltas.n_rows):
        first, stop = _entries(features, table_row(block, i))
        for entry in range(first, stop):
            j = _integer(features.columns, entry) - first_feature
            if 0 <= j < out.n_rows:
                _add_multiple(row(out, j), values[entry], row(deltas, i), out.n_columns)


@subkernel(forceinline=True)
def _entries(features: FeatureAddresses, i: int) -> tuple[int, int]:
    return _integer(features.row_starts, i), _integer(features.row_starts, i + 1)


@subkernel(forceinline=True)
def _add_multiple(target: Pointer, factor: float, source: Pointer, count: int) -> None:
    side = lanes(target)
    whole = count - count % side
    for j in range(0, whole, side):
        add_vector(advance(target, j), factor, advance(source, j), side)
    if whole < count:
        add_vector(advance(target, whole), factor, advance(source, whole), count - whole)
