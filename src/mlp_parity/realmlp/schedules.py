"""Multipliers of the learning rate, the weight decay and the dropout probability.

Each takes t in [0, 1), the share of the planned steps that is done.
"""

from collections.abc import Callable
from math import cos, log2, pi

SCHEDULES: dict[str, Callable[[float], float]] = {
    "coslog4": lambda t: (1 - cos(2 * pi * log2(1 + 15 * t))) / 2,
    "flat_cos": lambda t: 1.0 if t < 0.5 else (1 + cos(pi * (2 * t - 1))) / 2,
    "cos": lambda t: (1 + cos(pi * t)) / 2,
    "linear": lambda t: 1 - t,
    "constant": lambda t: 1.0,
}
