"""Multipliers of the learning rate, the weight decay and the dropout probability.

Each takes t in [0, 1), the share of the planned steps that is done.
"""

from collections.abc import Callable
from math import cos, log2, pi
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mlp_parity.realmlp.recipe import Recipe

SCHEDULES: dict[str, Callable[[float], float]] = {
    "coslog4": lambda t: (1 - cos(2 * pi * log2(1 + 15 * t))) / 2,
    "flat_cos": lambda t: 1.0 if t < 0.5 else (1 + cos(pi * (2 * t - 1))) / 2,
    "cos": lambda t: (1 + cos(pi * t)) / 2,
    "linear": lambda t: 1 - t,
    "constant": lambda t: 1.0,
}


def scheduled(recipe: "Recipe", t: float) -> tuple[float, float, float]:
    """Return the learning rate, the weight decay and the dropout probability."""
    return (
        recipe.lr * SCHEDULES[recipe.lr_sched](t),
        recipe.wd * SCHEDULES[recipe.wd_sched](t),
        recipe.p_drop * SCHEDULES[recipe.p_drop_sched](t),
    )
