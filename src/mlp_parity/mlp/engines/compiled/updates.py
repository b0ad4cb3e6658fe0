"""The penalty and the update rules, on a stretch of the flat weights. `Solver` has the formulas."""

import math
from typing import NamedTuple

from mlp_parity.common.compiled.adam import (
    AdamStep,
    Parameters,
    adam,
    penalised_gradient,
    starting_at,
)
from mlp_parity.common.compiled.jit import subkernel
from mlp_parity.common.compiled.matrix import Pointer
from mlp_parity.common.compiled.products import dot
from mlp_parity.common.compiled.vector_math import like, multiply_add

ADAM, MOMENTUM, NESTEROV, GRADIENT_ONLY = range(4)

# Long enough to vectorise, and short enough to be summed in float32 and read twice from cache.
_STRETCH = 2048


class UpdateRule(NamedTuple):
    """`decay` is Adam's β₁ or SGD's momentum."""

    kind: int = GRADIENT_ONLY
    rate: float = 0.0
    decay: float = 0.0
    beta_2: float = 0.0
    epsilon: float = 0.0


@subkernel
def at_step(rule: UpdateRule, step: int) -> UpdateRule:
    """Fold Adam's bias correction, sqrt(1 − β₂ᵗ) / (1 − β₁ᵗ), into the rate."""
    kind, rate, decay, beta_2, epsilon = rule
    if kind == ADAM:
        rate = rate * math.sqrt(1 - math.pow(beta_2, step)) / (1 - math.pow(decay, step))
    return UpdateRule(kind, rate, decay, beta_2, epsilon)


@subkernel
def update(
    rule: UpdateRule,
    parameters: Parameters,
    start: int,
    stop: int,
    alpha: float,
    batch_weight: float,
) -> float:
    """Step along g = (sums + alpha·w) / batch_weight. Return ½·alpha·‖w‖² from before the step."""
    squares, scale = 0.0, 1 / batch_weight
    step = AdamStep(rule.rate, rule.decay, rule.beta_2, rule.epsilon, 1.0, alpha, scale)
    for i in range(start, stop, _STRETCH):
        count, stretch = min(_STRETCH, stop - i), starting_at(parameters, i)
        w, sums, m, _ = stretch
        squares += dot(w, w, count)
        if rule.kind == ADAM:
            adam(step, stretch, count)
        elif rule.kind == GRADIENT_ONLY:
            for j in range(count):
                sums[j] = penalised_gradient(w[j], sums[j], alpha, scale)
        else:
            _sgd(rule, w, sums, m, count, alpha, scale)
    return 0.5 * alpha * squares


@subkernel
def _sgd(
    rule: UpdateRule, w: Pointer, sums: Pointer, m: Pointer, count: int, alpha: float, scale: float
) -> None:
    """m ← momentum·m − rate·g;  w ← w + m, or for Nesterov w ← w + momentum·m − rate·g"""
    for i in range(count):
        descent = like(w[i], -rule.rate) * penalised_gradient(w[i], sums[i], alpha, scale)
        velocity = multiply_add(m[i], rule.decay, descent)
        w[i] += multiply_add(velocity, rule.decay, descent) if rule.kind == NESTEROV else velocity
        m[i] = velocity
