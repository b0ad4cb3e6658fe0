"""What follows a hidden layer's product, on one row: bias, activation, blend and dropout.

out = (a + gap·blend)·mask, where a = product·gain + bias and gap = f(a) − a. Each loop meets few
pointers, or older compilers would not vectorise it.
"""

from typing import NamedTuple

from numpy import float32 as f32
from numpy import uint16 as u16

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Pointer
from mlp_parity.common.compiled.vector_math import bounded_exp, multiply_add

ACTIVATION_CODES = {"selu": 0, "mish": 1, "relu": 2, "silu": 3, "gelu": 4, "elu": 5}
_SELU, _MISH, _RELU, _SILU, _GELU, _ELU = ACTIVATION_CODES.values()
_ZERO, _ONE, _TWO = f32(0), f32(1), f32(2)
_SELU_SCALE, _SELU_ALPHA = f32(1.0507009873554805), f32(1.6732632423543772)


class Units(NamedTuple):
    """A row of a layer. `deltas` holds f′(a) until the backward pass."""

    values: Pointer
    deltas: Pointer
    gaps: Pointer
    width: int


class Mask(NamedTuple):
    """`boost` for a unit whose draw is at least `least_kept`, and 0 for the others."""

    draws: Pointer
    least_kept: int
    boost: float


@subkernel
def activate(act: int, units: Units, gain: float, bias: Pointer) -> None:
    """Turn the product into a, and fill in the gaps and slopes."""
    # With a constant in place of `act`, each copy of the loop has no branch.
    if act == _SELU:
        _activate(_SELU, units, gain, bias)
    elif act == _MISH:
        _activate(_MISH, units, gain, bias)
    elif act == _RELU:
        _activate(_RELU, units, gain, bias)
    elif act == _SILU:
        _activate(_SILU, units, gain, bias)
    elif act == _GELU:
        _activate(_GELU, units, gain, bias)
    else:
        _activate(_ELU, units, gain, bias)


@subkernel(forceinline=True)
def _activate(act: int, units: Units, gain: float, bias: Pointer) -> None:
    values, slopes, gaps, width = units
    # Two short chains of arithmetic overlap better in the processor than one long one.
    for j in range(width):
        a = multiply_add(values[j], gain, bias[j])
        values[j] = a
        if act != _RELU:
            gaps[j] = bounded_exp(f32(-0.5) * a * a if act == _GELU else a, -80, 20)
    for j in range(width):
        value, slope = _value_and_slope(act, values[j], gaps[j])
        slopes[j], gaps[j] = slope, value - values[j]


@subkernel
def blend_and_drop(units: Units, blend: Pointer, mask: Mask) -> None:
    values, _, gaps, width = units
    for j in range(width):
        values[j] = multiply_add(gaps[j], blend[j], values[j]) * _factor(mask, j)


@subkernel
def pass_back(units: Units, d_out: Pointer, gain: float, blend: Pointer, mask: Mask) -> None:
    """Turn the slopes into the product's gradient, and the gaps into terms of the blend's."""
    _, deltas, gaps, width = units
    for j in range(width):
        d_blended = d_out[j] * _factor(mask, j)
        deltas[j] = d_blended * f32(gain) * multiply_add(deltas[j] - _ONE, blend[j], _ONE)
        gaps[j] *= d_blended


@subkernel(forceinline=True)
def _factor(mask: Mask, j: int) -> f32:
    return f32(mask.boost) if mask.draws[j] >= u16(mask.least_kept) else _ZERO


@subkernel(forceinline=True)
def _value_and_slope(act: int, a: f32, e: f32) -> tuple[f32, f32]:
    """`e` is eᵃ, or for GELU exp(−a²/2)."""
    if act == _SELU:
        return _exponential_unit(a, e, _SELU_SCALE, _SELU_ALPHA)
    if act == _MISH:
        return _mish(a, e)
    if act == _RELU:
        return _relu(a)
    if act == _SILU:
        return _silu(a, e)
    if act == _GELU:
        return _gelu(a, e)
    return _exponential_unit(a, e, _ONE, _ONE)


@subkernel(forceinline=True)
def _exponential_unit(a: f32, e: f32, scale: f32, alpha: f32) -> tuple[f32, f32]:
    """scale·a above 0, and scale·alpha·(eᵃ − 1) below."""
    below = scale * alpha
    return (scale * a if a > 0 else below * (e - _ONE)), (scale if a > 0 else below * e)


@subkernel(forceinline=True)
def _mish(a: f32, e: f32) -> tuple[f32, f32]:
    """a·tanh(softplus a), where tanh(softplus a) = n/(n + 2) with n = eᵃ(eᵃ + 2)."""
    n = e * (e + _TWO)
    inverse = _ONE / (n + _TWO)
    gate = n * inverse
    return a * gate, multiply_add(f32(4) * a * inverse, (n - e) * inverse, gate)


@subkernel(forceinline=True)
def _relu(a: f32) -> tuple[f32, f32]:
    slope = _ONE if a > 0 else _ZERO
    return a * slope, slope


@subkernel(forceinline=True)
def _silu(a: f32, e: f32) -> tuple[f32, f32]:
    """a·σ(a)."""
    gate = e / (_ONE + e)
    return a * gate, gate + a * gate * (_ONE - gate)


@subkernel(forceinline=True)
def _gelu(a: f32, bell: f32) -> tuple[f32, f32]:
    """a·Φ(a), with Φ to 7.5e-8 by formula 26.2.17 of Abramowitz and Stegun."""
    density = f32(0.3989422804014327) * bell
    t = _ONE / (_ONE + f32(0.2316419) * abs(a))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = density * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * series))
    gate = _ONE - tail if a > 0 else tail
    return a * gate, gate + a * density
