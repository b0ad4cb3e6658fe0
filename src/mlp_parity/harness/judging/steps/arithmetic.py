"""Adam and SGD weight by weight, with a bound on the rounding that a port may add.

Numba compiles the loop. Where it cannot, NumPy runs the same lines on all weights at once.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from mlp_parity.common.compiled.availability import compiler_fault


class Constants(NamedTuple):
    """`relative` is the rounding of a step, `settings` that of a gradient's terms, and `floor` a
    share of the rate. `value_limit` clips the gradient, with `clipped_penalty` of the penalty."""

    is_adam: bool
    on_bias: bool
    decoupled: bool
    under_root: bool
    nesterov: bool
    rate_outside: bool
    own_rate: bool
    beta_1: float
    beta_2: float
    momentum: float
    value_limit: float
    clipped_penalty: float
    unit: float
    relative: float
    settings: float
    floor: float


class Schedule(NamedTuple):
    """One value for each step. `keep` is 0 where the moments start again, and otherwise 1."""

    factor: np.ndarray
    strength: np.ndarray
    rate: np.ndarray
    keep: np.ndarray
    epsilon: np.ndarray
    correction: np.ndarray


def _each_weight(count: int) -> Any:
    return [slice(None)]


def _follow(
    c: Constants,
    schedule: Schedule,
    weights: np.ndarray,
    gradient: np.ndarray,
    noise: np.ndarray,
    actual: np.ndarray,
    is_matrix: np.ndarray,
    moments: np.ndarray,
    change: np.ndarray,
    tolerance: np.ndarray,
) -> None:
    """Fill `change` and `tolerance`, and move on `moments`: the first, the second, and their noise.

    With `own_rate`, a first sweep fits each step's rate to the `actual` change by least squares.
    For SGD, the moments are the velocity and the velocity as torch keeps it, without the rate.
    """
    ahead, again = (c.momentum, 1.0) if c.nesterov else (1.0, 0.0)
    firsts, seconds, first_errors, second_errors = moments[0], moments[1], moments[2], moments[3]
    for t in range(len(weights)):
        w, data, data_error, moved, allowed = (
            weights[t],
            gradient[t],
            noise[t],
            change[t],
            tolerance[t],
        )
        keep, epsilon, factor = schedule.keep[t], schedule.epsilon[t], schedule.factor[t]
        correction, strength = schedule.correction[t], schedule.strength[t]
        under, after = (epsilon, 0.0) if c.under_root else (0.0, epsilon)
        floor = c.floor * schedule.rate[t]
        for sweep in range(0 if c.own_rate else 1, 2):
            rate = schedule.rate[t]
            for i in _each_weight(len(is_matrix)):
                shrinkage = strength * w[i] * (is_matrix[i] | c.on_bias)
                decay = shrinkage * c.decoupled
                penalty = shrinkage - decay
                g = factor * data[i] + c.clipped_penalty * penalty
                if c.value_limit < np.inf:
                    g = np.minimum(np.maximum(g, -c.value_limit), c.value_limit)
                error = factor * data_error[i] + c.settings * (abs(g) + abs(penalty))
                g = g + (1 - c.clipped_penalty) * penalty
                if c.is_adam:
                    first = c.beta_1 * keep * firsts[i] + (1 - c.beta_1) * g
                    second = c.beta_2 * keep * seconds[i] + (1 - c.beta_2) * g * g
                    first_error = c.beta_1 * first_errors[i] + (1 - c.beta_1) * error
                    second_error = c.beta_2 * second_errors[i] + (1 - c.beta_2) * error * error
                    root, spread = np.sqrt(second + under) + after, np.sqrt(second_error)
                    ratio = first / root
                    # The least that the port's root can be: root − spread, or else epsilon.
                    least = (root - spread + epsilon + abs(root - spread - epsilon)) / 2
                    doubt = (first_error + abs(ratio) * spread) / least + c.relative * abs(ratio)
                    doubt = rate * correction * doubt
                    carried, direction = 0.0, -correction * ratio - decay
                else:
                    velocity = c.momentum * keep * firsts[i]
                    first, second = velocity - rate * g, c.momentum * keep * seconds[i] - g
                    first_error = (
                        c.momentum * first_errors[i] + rate * error + c.settings * abs(first)
                    )
                    second_error, doubt = 0.0, 2 * first_error
                    carried = 0.0 if c.rate_outside else ahead * velocity
                    direction = ahead * (second if c.rate_outside else -g) - again * g - decay
                doubt = doubt + floor + 4 * c.unit * abs(w[i])
                if sweep:
                    moved[i], allowed[i] = carried + rate * direction, doubt
                    firsts[i], seconds[i] = first, second
                    first_errors[i], second_errors[i] = first_error, second_error
                else:
                    weighted = direction / (doubt * doubt)
                    moved[i], allowed[i] = weighted * (actual[t, i] - carried), weighted * direction
            if not sweep:
                schedule.rate[t] = max(moved.sum() / allowed.sum(), 0.0)


def follow(*arguments: Any) -> None:
    (_follow if compiler_fault(_try_kernel) else _kernel())(*arguments)


@cache
def _kernel() -> Callable[..., None]:
    from numba.extending import overload

    from mlp_parity.common.compiled.jit import kernel

    # Unsigned, an index needs no check for counting from the end.
    overload(_each_weight)(lambda count: lambda count: range(np.uint64(count)))
    return kernel(_follow)


def _try_kernel() -> None:
    constants = Constants(*(kind(0.5) for kind in Constants.__annotations__.values()))
    row, moments = np.ones((1, 1)), np.ones((4, 1))
    schedule = Schedule(*(np.ones(1) for _ in Schedule.__annotations__))
    _kernel()(constants, schedule, row, row, row, row, np.ones(1, bool), moments, row, row)
