"""What Adam and SGD remember between steps, and SGD's learning-rate schedules."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

SCHEDULES = ("constant", "invscaling", "adaptive")
_SMALLEST_ADAPTIVE_RATE = 1e-6


@dataclass
class Solver:
    """The update rule's settings, and the learning rate now in force.

    With g the gradient and t the step, counted from 1:

        adam  m ← β₁m + (1 − β₁)g;  v ← β₂v + (1 − β₂)g²
              w ← w − rate · sqrt(1 − β₂ᵗ) / (1 − β₁ᵗ) · m / (sqrt(v) + ε)
        sgd   m ← momentum · m − rate · g
              w ← w + m, or with Nesterov's correction w ← w + momentum · m − rate · g
    """

    name: str = "adam"
    initial_rate: float = 1e-3
    rate: float = 1e-3
    schedule: str = "constant"
    power_t: float = 0.5
    momentum: float = 0.9
    nesterov: bool = True
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8

    @classmethod
    def from_params(cls, params: Mapping[str, Any]) -> "Solver":
        """Start from scikit-learn's parameters."""
        if params["solver"] not in ("adam", "sgd", "lbfgs"):
            raise ValueError(f"solver must be 'adam', 'sgd' or 'lbfgs', got {params['solver']!r}.")
        if params["learning_rate"] not in SCHEDULES:
            raise ValueError(
                f"learning_rate names one of the schedules {SCHEDULES}, "
                f"got {params['learning_rate']!r}."
            )
        return cls(
            name=str(params["solver"]),
            initial_rate=float(params["learning_rate_init"]),
            rate=float(params["learning_rate_init"]),
            schedule=params["learning_rate"],
            power_t=float(params["power_t"]),
            momentum=float(params["momentum"]),
            nesterov=bool(params["nesterovs_momentum"]),
            beta_1=float(params["beta_1"]),
            beta_2=float(params["beta_2"]),
            epsilon=float(params["epsilon"]),
        )

    def end_epoch(self, rows_seen: int) -> None:
        if self.name == "sgd" and self.schedule == "invscaling":
            self.rate = self.initial_rate / (rows_seen + 1) ** self.power_t

    def on_plateau(self) -> tuple[bool, str]:
        """Return whether to stop, and the words for it. The adaptive schedule slows down first."""
        if self.name != "sgd" or self.schedule != "adaptive":
            return True, "Stopping."
        if self.rate <= _SMALLEST_ADAPTIVE_RATE:
            return True, "Learning rate too small. Stopping."
        self.rate /= 5.0
        return False, f"Setting learning rate to {self.rate:f}"


@dataclass
class Moments:
    """m, v and t of the formulas in `Solver`, laid out as the flat weights are."""

    first: np.ndarray
    second: np.ndarray
    step: int = 0

    @classmethod
    def at_rest(cls, weights: np.ndarray) -> "Moments":
        return cls(np.zeros_like(weights), np.zeros_like(weights))

    def copy(self) -> "Moments":
        return Moments(self.first.copy(), self.second.copy(), self.step)
