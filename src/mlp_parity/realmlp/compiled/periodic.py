"""The periodic embedding of one numeric column.

learnt[o, row] = bias[o] + Σₖ weight[k, o]·cos(2π·x[row]·frequency[k] + phase[k]). Without
phases there are half as many frequencies, and the second half of the waves are their sines.
"""

import math

import numpy as np
from numpy import float32 as f32

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Matrix, Pointer, advance, row, row_major, transposed
from mlp_parity.common.compiled.products import PANEL_BYTES, dot, product, total
from mlp_parity.common.compiled.vector_math import multiply_add, nearest_whole, polynomial
from mlp_parity.realmlp.compiled.layout import (
    FLOAT,
    FREQUENCY,
    PHASE,
    WAVE_BIAS,
    WAVE_WEIGHT,
    Net,
    weights_of,
)

_TAU, _QUARTER = f32(2 * np.pi), f32(0.25)
_PANEL = PANEL_BYTES // FLOAT.itemsize
# sin(2π·t)/t as a series in t², good to 6e-8 for |t| ≤ ¼.
_SINE = tuple((-1) ** k * math.tau ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(6))


@subkernel
def embed_number(net: Net, column: int, x: Pointer, learnt: Matrix) -> None:
    waves = _waves(net, 0, learnt.n_columns)
    _fill_waves(net, column, x, f32(0), waves)
    product(learnt, transposed(_weight(net, column)), waves, net.spare, True)
    bias = advance(weights_of(net, WAVE_BIAS), column * learnt.n_rows)
    floor = f32(0 if net.inputs.rectified else -math.inf)
    for o in range(learnt.n_rows):
        values, shift = row(learnt, o), bias[o]
        for i in range(learnt.n_columns):
            value = values[i] + shift
            values[i] = floor if value < floor else value


@subkernel
def find_wave_gradients(net: Net, column: int, x: Pointer, deltas: Matrix, sums: Pointer) -> None:
    """Write the gradients of the column's four tensors, given those of its learnt values."""
    n_learnt, n_rows, n_frequencies = deltas.n_rows, deltas.n_columns, net.inputs.n_frequencies
    waves, d_waves = _waves(net, 0, n_rows), _waves(net, 1, n_rows)
    n_waves = waves.n_rows
    d_frequency = advance(sums, net.tensors[FREQUENCY].start + column * n_frequencies)
    d_phase = advance(sums, net.tensors[PHASE].start + column * n_waves)
    d_weight = advance(sums, net.tensors[WAVE_WEIGHT].start + column * n_waves * n_learnt)
    d_bias = advance(sums, net.tensors[WAVE_BIAS].start + column * n_learnt)

    _fill_waves(net, column, x, f32(0), waves)
    for k in range(n_waves):
        for o in range(n_learnt):
            d_weight[k * n_learnt + o] = dot(row(waves, k), row(deltas, o), n_rows)
    product(d_waves, _weight(net, column), deltas, net.spare, True)
    _fill_waves(net, column, x, _QUARTER, waves)  # −sin is the cosine a quarter turn on.
    for k in range(n_waves):
        slope, d_wave = row(waves, k), row(d_waves, k)
        if n_frequencies == n_waves:
            d_phase[k] = dot(d_wave, slope, n_rows)
        for i in range(n_rows):
            slope[i] *= x[i]
        so_far = f32(0) if k < n_frequencies else d_frequency[k - n_frequencies]
        d_frequency[k % n_frequencies] = so_far + _TAU * dot(d_wave, slope, n_rows)
    for o in range(n_learnt):
        d_bias[o] = total(row(deltas, o), n_rows)


@subkernel(forceinline=True)
def _waves(net: Net, which: int, n_rows: int) -> Matrix:
    n_waves, step = net.inputs.n_waves, net.inputs.step
    return row_major(advance(net.spare, _PANEL + which * n_waves * step), n_waves, n_rows, step)


@subkernel(forceinline=True)
def _weight(net: Net, column: int) -> Matrix:
    n_waves, n_learnt = net.inputs.n_waves, net.inputs.n_learnt
    data = advance(weights_of(net, WAVE_WEIGHT), column * n_waves * n_learnt)
    return row_major(data, n_waves, n_learnt, n_learnt)


@subkernel
def _fill_waves(net: Net, column: int, x: Pointer, turns_ahead: f32, waves: Matrix) -> None:
    n_frequencies = net.inputs.n_frequencies
    frequency = advance(weights_of(net, FREQUENCY), column * n_frequencies)
    phase = advance(weights_of(net, PHASE), column * waves.n_rows)
    for k in range(waves.n_rows):
        if n_frequencies == waves.n_rows:
            rate, start = frequency[k], phase[k] / _TAU
        else:
            rate, start = frequency[k % n_frequencies], -_QUARTER if k >= n_frequencies else f32(0)
        wave, start = row(waves, k), start + turns_ahead
        for i in range(waves.n_columns):
            turns = multiply_add(x[i], rate, start)
            t = _QUARTER - abs(turns - nearest_whole(turns))
            wave[i] = t * polynomial(t * t, _SINE)
