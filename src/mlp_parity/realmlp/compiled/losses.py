"""The built-in losses of `SmoothedLoss`, a row at a time."""

from typing import NamedTuple

import numpy as np
from numpy import float32 as f32

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Matrix, Pointer, advance, pointer_at, row
from mlp_parity.common.compiled.rows import Block, table_row
from mlp_parity.common.compiled.vector_math import exp, log


class Target(NamedTuple):
    """Addresses: `y` is int64 classes or float32 values, and a weight of 0 stands for ones."""

    y: int
    weight: int
    fit_weight: int
    has_classes: bool
    smoothing: float


@subkernel
def compare(
    target: Target, rows: Block, outputs: Matrix, deltas: Matrix, scale: float, terms: Pointer
) -> None:
    """Write each row's loss to `terms`, and its gradient times `scale` to `deltas`."""
    width = outputs.n_columns
    for i in range(outputs.n_rows):
        z, delta, position = row(outputs, i), row(deltas, i), table_row(rows, i)
        fit = _weight(target.fit_weight, position) * f32(1 - target.smoothing)
        if target.has_classes:
            label = pointer_at(target.y, np.int64)[position]
            smooth = _weight(target.weight, position) * f32(target.smoothing)
            terms[i] = _cross_entropy(z, delta, width, label, fit, smooth)
        else:
            y = advance(pointer_at(target.y, np.float32), position * width)
            terms[i] = _squared_error(z, delta, width, y, fit)
        for j in range(width):
            delta[j] *= f32(scale)


@subkernel(forceinline=True)
def _weight(address: int, position: int) -> f32:
    return pointer_at(address, np.float32)[position] if address else f32(1)


@subkernel(forceinline=True)
def _squared_error(z: Pointer, delta: Pointer, width: int, y: Pointer, weight: f32) -> f32:
    """weight·mean((z − y)²)"""
    total, share = f32(0), weight / f32(width)
    for j in range(width):
        error = z[j] - y[j]
        total += error * error
        delta[j] = f32(2) * share * error
    return share * total


@subkernel(forceinline=True)
def _cross_entropy(
    z: Pointer, delta: Pointer, width: int, label: int, fit: f32, smooth: f32
) -> f32:
    """−fit·ln p[label] − smooth·mean(ln p), where p = softmax(z)"""
    largest, total, mean = z[0], f32(0), f32(0)
    for j in range(width):
        largest = z[j] if z[j] > largest else largest
    for j in range(width):
        delta[j] = exp(z[j] - largest)
    for j in range(width):
        total += delta[j]
        mean += (z[j] - largest) / f32(width)
    for j in range(width):
        delta[j] = (fit + smooth) / total * delta[j] - smooth / f32(width)
    delta[label] -= fit
    return (fit + smooth) * log(total) - fit * (z[label] - largest) - smooth * mean
