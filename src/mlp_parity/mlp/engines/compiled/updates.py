"""The penalty and the update rules, on a stretch of the flat weights. `Solver` has the formulas."""

import math
from typing import NamedTuple

from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Pointer, advance
from mlp_parity.common.compiled.vector_math import like, multiply_add

ADAM, MOMENTUM, NESTEROV, GRADIENT_ONLY = range(4)

# Long enough to vectorise, and short enough to be summed in float32 and read twice from cache.
_STRETCH = 2048


class Rule(NamedTuple):
    """`decay` is Adam's β₁ or SGD's momentum."""

    kind: int = GRADIENT_ONLY
    rate: float = 0.0
    decay: float = 0.0
    beta_2: float = 0.0
    epsilon: float = 0.0


class Parameters(NamedTuple):
    """Four vectors that are laid out alike. `sums` is the data gradient before its division."""

    weights: Pointer
    sums: Pointer
    first: Pointer
    second: Pointer


@subkernel
def at_step(rule: Rule, step: int) -> Rule:
    """Fold Adam's bias correction, sqrt(1 − β₂ᵗ) / (1 − β₁ᵗ), into the rate."""
    kind, rate, decay, beta_2, epsilon = rule
    if kind == ADAM:
        rate = rate * math.sqrt(1 - math.pow(beta_2, step)) / (1 - math.pow(decay, step))
    return Rule(kind, rate, decay, beta_2, epsilon)


@subkernel
def update(
    rule: Rule, parameters: Parameters, start: int, stop: int, alpha: float, batch_weight: float
) -> float:
    """Step along g = (sums + alpha·w) / batch_weight. Return ½·alpha·‖w‖² from before the step."""
    squares, scale = 0.0, 1 / batch_weight
    for i in range(start, stop, _STRETCH):
        count = min(_STRETCH, stop - i)
        w, sums = advance(parameters.weights, i), advance(parameters.sums, i)
        m, v = advance(parameters.first, i), advance(parameters.second, i)
        squares += _sum_of_squares(w, count)
        if rule.kind == ADAM:
            _adam(rule, w, sums, m, v, count, alpha, scale)
        elif rule.kind == GRADIENT_ONLY:
            for j in range(count):
                sums[j] = _gradient(w[j], sums[j], alpha, scale)
        else:
            _sgd(rule, w, sums, m, count, alpha, scale)
    return 0.5 * alpha * squares


@subkernel(reorder=True)
def _sum_of_squares(w: Pointer, count: int) -> float:
    result = like(w[0], 0)
    for i in range(count):
        result += w[i] * w[i]
    return result


@subkernel(forceinline=True)
def _gradient(weight: float, data_sum: float, alpha: float, scale: float) -> float:
    return multiply_add(weight, alpha, data_sum) * like(weight, scale)


@subkernel
def _adam(
    rule: Rule,
    w: Pointer,
    sums: Pointer,
    m: Pointer,
    v: Pointer,
    count: int,
    alpha: float,
    scale: float,
) -> None:
    """m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²;  w ← w − rate·m / (sqrt(v) + ε)"""
    for i in range(count):
        g = _gradient(w[i], sums[i], alpha, scale)
        first = multiply_add(m[i], rule.decay, like(g, 1 - rule.decay) * g)
        second = multiply_add(v[i], rule.beta_2, like(g, 1 - rule.beta_2) * (g * g))
        w[i] -= like(g, rule.rate) * first / (math.sqrt(second) + like(g, rule.epsilon))
        m[i], v[i] = first, second


@subkernel
def _sgd(
    rule: Rule, w: Pointer, sums: Pointer, m: Pointer, count: int, alpha: float, scale: float
) -> None:
    """m ← momentum·m − rate·g;  w ← w + m, or for Nesterov w ← w + momentum·m − rate·g"""
    for i in range(count):
        descent = like(w[i], -rule.rate) * _gradient(w[i], sums[i], alpha, scale)
        velocity = multiply_add(m[i], rule.decay, descent)
        w[i] += multiply_add(velocity, rule.decay, descent) if rule.kind == NESTEROV else velocity
        m[i] = velocity
