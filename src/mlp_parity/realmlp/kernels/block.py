"""What follows a hidden layer's product: bias, activation, blend and dropout."""

from collections.abc import Callable
from functools import cache

import numpy as np
from numpy import float32 as f32
from numpy import ndarray as Array

from mlp_parity.common.compiled.jit import kernel, subkernel
from mlp_parity.common.compiled.vector_math import clip, exp, expm1, logistic, multiply_add

_SELU, _MISH, _RELU, _SILU, _GELU = range(5)
_ZERO, _ONE, _TWO = f32(0), f32(1), f32(2)
_SELU_SCALE, _SELU_ALPHA = f32(1.0507009873554805), f32(1.6732632423543772)


@cache
def block_kernels(name: str) -> tuple[Callable, Callable]:
    """Return the forward and the backward pass, compiled for one activation f.

    out = (a + (f(a) − a)·blend)·keep·boost, with a = product·gain + bias. `keep` has a row for
    each row of `product`, or one row for all of them.
    """
    act = ("selu", "mish", "relu", "silu", "gelu", "elu").index(name)

    @kernel
    def forward(
        product: Array, gain: float, bias: Array, blend: Array, keep: Array, boost: float
    ) -> Array:
        out = _aligned_like(product)
        for i in range(product.shape[0]):
            kept = min(i, len(keep) - 1)
            for j in range(product.shape[1]):
                a = multiply_add(product[i, j], gain, bias[j])
                mixed = multiply_add(_value_and_slope(act, a)[0] - a, blend[j], a)
                out[i, j] = mixed * (f32(boost) if keep[kept, j] else _ZERO)
        return out

    @kernel
    def backward(
        product: Array,
        gain: float,
        bias: Array,
        blend: Array,
        keep: Array,
        boost: float,
        d_out: Array,
    ) -> tuple[Array, Array, Array]:
        d_product = _aligned_like(product)
        d_bias, d_blend = np.zeros_like(bias), np.zeros_like(blend)
        for i in range(product.shape[0]):
            kept = min(i, len(keep) - 1)
            for j in range(product.shape[1]):
                a = multiply_add(product[i, j], gain, bias[j])
                value, slope = _value_and_slope(act, a)
                d_mixed = d_out[i, j] * (f32(boost) if keep[kept, j] else _ZERO)
                d_a = d_mixed * multiply_add(slope - _ONE, blend[j], _ONE)
                d_blend[j] = multiply_add(d_mixed, value - a, d_blend[j])
                d_bias[j] += d_a
                d_product[i, j] = d_a * f32(gain)
        return d_product, d_bias, d_blend

    return forward, backward


@kernel
def _aligned_like(matrix: Array) -> Array:
    """Start on a cache line, as torch's tensors do: a vector that straddles two is slow."""
    padded = np.empty(matrix.size + 16, f32)
    start = np.int64(-padded.ctypes.data % 64) // 4
    return padded[start : start + matrix.size].reshape(matrix.shape)


@subkernel(forceinline=True)
def _value_and_slope(act: int, a: f32) -> tuple[f32, f32]:
    if act == _SELU:
        return _exponential_unit(a, _SELU_SCALE, _SELU_ALPHA)
    if act == _MISH:
        return _mish(a)
    if act == _RELU:
        return _relu(a)
    if act == _SILU:
        return _silu(a)
    if act == _GELU:
        return _gelu(a)
    return _exponential_unit(a, _ONE, _ONE)


@subkernel(forceinline=True)
def _exponential_unit(a: f32, scale: f32, alpha: f32) -> tuple[f32, f32]:
    """scale·a above 0, and scale·alpha·(eᵃ − 1) below."""
    below = scale * alpha * expm1(a)
    return (scale * a if a > 0 else below), (scale if a > 0 else below + scale * alpha)


@subkernel(forceinline=True)
def _mish(a: f32) -> tuple[f32, f32]:
    """a·tanh(softplus a), where tanh(softplus a) = n/(n + 2) with n = eᵃ(eᵃ + 2)."""
    e = expm1(clip(a, -20, 20)) + _ONE
    n = e * (e + _TWO)
    inverse = _ONE / (n + _TWO)
    gate = n * inverse
    return a * gate, multiply_add(f32(4) * a * inverse, (n - e) * inverse, gate)


@subkernel(forceinline=True)
def _relu(a: f32) -> tuple[f32, f32]:
    slope = _ONE if a > 0 else _ZERO
    return a * slope, slope


@subkernel(forceinline=True)
def _silu(a: f32) -> tuple[f32, f32]:
    """a·σ(a)."""
    gate = logistic(a)
    return a * gate, gate + a * gate * (_ONE - gate)


@subkernel(forceinline=True)
def _gelu(a: f32) -> tuple[f32, f32]:
    """a·Φ(a), with Φ to 7.5e-8 by formula 26.2.17 of Abramowitz and Stegun."""
    density = f32(0.3989422804014327) * exp(f32(-0.5) * a * a)
    t = _ONE / (_ONE + f32(0.2316419) * abs(a))
    series = f32(1.781477937) + t * (f32(-1.821255978) + t * f32(1.330274429))
    tail = density * t * (f32(0.319381530) + t * (f32(-0.356563782) + t * series))
    gate = _ONE - tail if a > 0 else tail
    return a * gate, gate + a * density
