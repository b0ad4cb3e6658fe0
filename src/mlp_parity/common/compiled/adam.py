"""Adam's step on a stretch of weights."""

import math
from typing import NamedTuple

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Pointer, advance
from mlp_parity.common.compiled.vector_math import like, multiply_add


class Parameters(NamedTuple):
    """Four vectors that are laid out alike. `sums` is the gradient, before any division."""

    weights: Pointer
    sums: Pointer
    first: Pointer
    second: Pointer


class AdamStep(NamedTuple):
    """`rate` and `epsilon` hold the bias correction. The gradient is (sums + alpha·w)·scale."""

    rate: float
    beta_1: float
    beta_2: float
    epsilon: float
    shrink: float
    alpha: float
    scale: float


@subkernel(forceinline=True)
def starting_at(parameters: Parameters, start: int) -> Parameters:
    w, sums, m, v = parameters
    return Parameters(advance(w, start), advance(sums, start), advance(m, start), advance(v, start))


@subkernel(forceinline=True)
def penalised_gradient(weight: float, data_sum: float, alpha: float, scale: float) -> float:
    return multiply_add(weight, alpha, data_sum) * like(weight, scale)


@subkernel
def adam(step: AdamStep, parameters: Parameters, count: int) -> None:
    """m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;  w ← shrink·w − rate·m / (sqrt(v) + ε)"""
    w, sums, m, v = parameters
    for i in range(count):
        g = penalised_gradient(w[i], sums[i], step.alpha, step.scale)
        first = multiply_add(m[i], step.beta_1, like(g, 1 - step.beta_1) * g)
        second = multiply_add(v[i], step.beta_2, like(g, 1 - step.beta_2) * (g * g))
        change = like(g, step.rate) * first / (math.sqrt(second) + like(g, step.epsilon))
        w[i], m[i], v[i] = multiply_add(w[i], step.shrink, -change), first, second
