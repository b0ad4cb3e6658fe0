"""Multipliers of the learning rate, the weight decay and the dropout probability.

Each takes t in [0, 1), the share of the planned steps that is done: a number, or an array.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy import cos, log2, pi

if TYPE_CHECKING:
    from mlp_parity.realmlp.recipe import Recipe

SCHEDULES: dict[str, Callable[[Any], Any]] = {
    "coslog4": lambda t: (1 - cos(2 * pi * log2(1 + 15 * t))) / 2,
    "flat_cos": lambda t: (1 + cos(pi * np.maximum(2 * t - 1, 0))) / 2,
    "cos": lambda t: (1 + cos(pi * t)) / 2,
    "linear": lambda t: 1 - t,
    "constant": np.ones_like,
}


def scheduled(recipe: "Recipe", t: Any) -> tuple[Any, Any, Any]:
    """Return the learning rate, the weight decay and the dropout probability."""
    return (
        recipe.lr * SCHEDULES[recipe.lr_sched](t),
        recipe.wd * SCHEDULES[recipe.wd_sched](t),
        recipe.p_drop * SCHEDULES[recipe.p_drop_sched](t),
    )
