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


def _step(
    c: Constants,
    schedule: Schedule,
    t: int,
    rate: float,
    seen: tuple[np.ndarray, ...],
    before: np.ndarray,
    after: np.ndarray,
    results: np.ndarray,
) -> None:
    """Step `t` at `rate`: fill its `results`, and take the moments from `before` to `after`.

    The moments are the first, the second, and the noise of each. For SGD they are the velocity,
    and the velocity as torch keeps it, without the rate. Every store is unconditional, so
    that the loop vectorises.
    """
    w, data, data_error, actual, is_matrix = seen[0][t], seen[1][t], seen[2][t], seen[3][t], seen[4]
    moved, allowed, misfit = results[0, t], results[1, t], results[2, t]
    keep, epsilon, factor = schedule.keep[t], schedule.epsilon[t], schedule.factor[t]
    correction, strength = schedule.correction[t], schedule.strength[t]
    under, outside = (epsilon, 0.0) if c.under_root else (0.0, epsilon)
    ahead, again = (c.momentum, 1.0) if c.nesterov else (1.0, 0.0)
    floor = c.floor * schedule.rate[t]
    for i in _each_weight(len(w)):
        shrinkage = strength * w[i] * (is_matrix[i] | c.on_bias)
        decay = shrinkage * c.decoupled
        penalty = shrinkage - decay
        g = factor * data[i] + c.clipped_penalty * penalty
        g = np.minimum(np.maximum(g, -c.value_limit), c.value_limit)
        error = factor * data_error[i] + c.settings * (abs(g) + abs(penalty))
        g = g + (1 - c.clipped_penalty) * penalty
        if c.is_adam:
            first = c.beta_1 * keep * before[0, i] + (1 - c.beta_1) * g
            second = c.beta_2 * keep * before[1, i] + (1 - c.beta_2) * g * g
            first_error = c.beta_1 * before[2, i] + (1 - c.beta_1) * error
            second_error = c.beta_2 * before[3, i] + (1 - c.beta_2) * error * error
            root, spread = np.sqrt(second + under) + outside, np.sqrt(second_error)
            ratio = first / root
            # The least that the port's root can be: root − spread, or else epsilon.
            least = (root - spread + epsilon + abs(root - spread - epsilon)) / 2
            doubt = (first_error + abs(ratio) * spread) / least + c.relative * abs(ratio)
            doubt = rate * correction * doubt
            carried, direction = 0.0, -correction * ratio - decay
        else:
            velocity = c.momentum * keep * before[0, i]
            first, second = velocity - rate * g, c.momentum * keep * before[1, i] - g
            first_error = c.momentum * before[2, i] + rate * error + c.settings * abs(first)
            second_error, doubt = 0.0, 2 * first_error
            carried = 0.0 if c.rate_outside else ahead * velocity
            direction = ahead * (second if c.rate_outside else -g) - again * g - decay
        change, doubt = carried + rate * direction, doubt + floor + 4 * c.unit * abs(w[i])
        moved[i], allowed[i], misfit[i] = change, doubt, abs(actual[i] - change) / doubt
        after[0, i], after[1, i], after[2, i], after[3, i] = (
            first,
            second,
            first_error,
            second_error,
        )


def _follow(
    c: Constants,
    schedule: Schedule,
    seen: tuple[np.ndarray, ...],
    before: np.ndarray,
    in_turn: np.ndarray,
    results: np.ndarray,
) -> None:
    """`results` are the change, the tolerance and the misfit. The moments end in `in_turn[0]`.

    `seen` holds the weights, the gradient, its noise, the actual change, and `is_matrix`.
    """
    n_steps, actual = len(schedule.rate), seen[3]
    for t in range(n_steps):
        after, rate = in_turn[(n_steps - 1 - t) % 2], schedule.rate[t]
        if c.own_rate:
            # A step is linear in its rate, which least squares can therefore fit.
            _step(c, schedule, t, 0.0, seen, before, after, results)
            carried = results[0, t].copy()
            _step(c, schedule, t, rate, seen, before, after, results)
            for i in _each_weight(len(carried)):
                driven = results[0, t, i] - carried[i]
                weighted = driven / results[1, t, i] ** 2
                results[2, t, i] = weighted * (actual[t, i] - carried[i])
                results[1, t, i] = weighted * driven
            rate *= max(results[2, t].sum() / results[1, t].sum(), 0.0)
        _step(c, schedule, t, rate, seen, before, after, results)
        before, schedule.rate[t] = after, rate


def follow(*arguments: Any) -> None:
    (_follow if compiler_fault(_try_kernel) else _kernel())(*arguments)


@cache
def _kernel() -> Callable[..., None]:
    from numba.extending import overload

    from mlp_parity.common.compiled.jit import kernel, subkernel

    # Unsigned, an index needs no check for counting from the end.
    overload(_each_weight)(lambda count: lambda count: range(np.uint64(count)))
    subkernel(_step)
    return kernel(_follow)


def _try_kernel() -> None:
    constants = Constants(*(kind(0.5) for kind in Constants.__annotations__.values()))
    seen = (*np.ones((4, 1, 1)), np.ones(1, bool))
    schedule = Schedule(*(np.ones(1) for _ in Schedule.__annotations__))
    _kernel()(constants, schedule, seen, np.ones((4, 1)), np.ones((1, 4, 1)), np.ones((3, 1, 1)))
