"""The periodic embedding, which maps each cell by itself.

For column c: out[c, o, row] = bias[c, o] + Σₖ weight[c, k, o]·cos(2π·x[row, c]·frequency[c, k]
+ phase[c, k]). The rows come last so that they fill the vectors. `x` may have further columns.
"""

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from mlp_parity.common.compiled.jit import kernel, subkernel
from mlp_parity.common.compiled.vector_math import multiply_add

_TAU, _QUARTER = f32(2 * np.pi), f32(0.25)


@kernel
def periodic_forward(x: Array, frequency: Array, phase: Array, weight: Array, bias: Array) -> Array:
    n_columns, n_periodic, width = weight.shape
    n_rows = len(x)
    out = np.empty((n_columns, width, n_rows), f32)
    column, wave = np.empty(n_rows, f32), np.empty((n_periodic, n_rows), f32)
    for c in range(n_columns):
        for i in range(n_rows):
            column[i] = x[i, c]
        _fill_waves(column, frequency[c], phase[c], f32(0), wave)
        for o in range(width):
            for i in range(n_rows):
                out[c, o, i] = bias[c, o]
            for k in range(n_periodic):
                factor = weight[c, k, o]
                for i in range(n_rows):
                    out[c, o, i] = multiply_add(wave[k, i], factor, out[c, o, i])
    return out.reshape(-1, n_rows)


@kernel
def periodic_backward(
    x: Array, frequency: Array, phase: Array, weight: Array, bias: Array, d_out: Array
) -> tuple[Array, Array, Array, Array]:
    """Return the gradients of the four parameters; −sin is the cosine a quarter turn on."""
    n_columns, n_periodic, width = weight.shape
    n_rows = len(x)
    d_frequency, d_phase = np.zeros_like(frequency), np.zeros_like(phase)
    d_weight, d_bias = np.empty_like(weight), np.empty_like(bias)
    column = np.empty(n_rows, f32)
    wave, slope = np.empty((n_periodic, n_rows), f32), np.empty((n_periodic, n_rows), f32)
    for c in range(n_columns):
        for i in range(n_rows):
            column[i] = x[i, c]
        _fill_waves(column, frequency[c], phase[c], f32(0), wave)
        _fill_waves(column, frequency[c], phase[c], _QUARTER, slope)
        for o in range(width):
            for k in range(n_periodic):
                sums = _sums(d_out, c * width + o, wave, slope, k, column)
                d_bias[c, o], d_weight[c, k, o] = sums[0], sums[1]
                d_phase[c, k] += weight[c, k, o] * sums[2]
                d_frequency[c, k] += _TAU * weight[c, k, o] * sums[3]
    return d_frequency, d_phase, d_weight, d_bias


@subkernel
def _fill_waves(column: Array, frequency: Array, phase: Array, ahead: f32, wave: Array) -> None:
    for k in range(len(frequency)):
        rate, start = frequency[k], phase[k] / _TAU + ahead
        for i in range(len(column)):
            wave[k, i] = _cosine_of_turns(multiply_add(column[i], rate, start))


@subkernel(forceinline=True)
def _cosine_of_turns(turns: f32) -> f32:
    """cos(2π·turns), as the Taylor series of sin x on [−π/2, π/2]: good to 6e-8."""
    x = _TAU * (_QUARTER - abs(turns - np.rint(turns)))
    square = x * x
    series = multiply_add(square, -1 / 39916800, 1 / 362880)
    for coefficient in (-1 / 5040, 1 / 120, -1 / 6, 1.0):
        series = multiply_add(square, series, coefficient)
    return x * series


# Left as a call, it is regrouped once by itself and again in its caller's cached copy, and then
# the process that compiled it rounds differently from those that load it.
@subkernel(reorder=True, forceinline=True)
def _sums(
    d_out: Array, output: int, wave: Array, slope: Array, k: int, column: Array
) -> tuple[f32, f32, f32, f32]:
    """Σd, Σd·wave, Σd·slope and Σd·slope·x over the rows, where d is one output's gradient."""
    plain = with_wave = with_slope = with_slope_and_x = f32(0)
    for i in range(len(column)):
        d = d_out[output, i]
        plain += d
        with_wave += d * wave[k, i]
        with_slope += d * slope[k, i]
        with_slope_and_x += d * slope[k, i] * column[i]
    return plain, with_wave, with_slope, with_slope_and_x
