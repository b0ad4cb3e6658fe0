"""Find the Adam, and the penalty, that move the port's weights as they were seen to move.

At step t, with G the gradient of the port's data loss at its own weights W and batch:

    g = G + penalty · W
    u = sqrt(1 − β₂ᵗ) / (1 − β₁ᵗ) · m(g) / (sqrt(v(g)) + epsilon · (1 − β₂ᵗ)^correction)
    ΔW = −rate · (u + decay · W)

`correction` is 0 in scikit-learn and ½ in torch. Penalty and decay may differ between weights and
biases, and between full and short batches. Rate and decay enter linearly and are solved for at
each step; the rest come from a coarse search and then least squares.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.stats import median_abs_deviation

# The share of a step that the fit may leave unexplained, in all but a few of the weights.
_MISFIT, _FEW = 1e-3, 0.02
# How many standard errors make a difference real.
_SIGNIFICANT = 8
# Adam moves some weight by about its rate. Far beyond these limits, on epsilon and on the rate
# over the largest move, the formula could mimic plain gradient descent.
_LARGEST_EPSILON, _LARGEST_RATE = 0.02, 10


@dataclass(frozen=True)
class Trajectory:
    """Arrays of shape (steps, parameters), with masks along each axis."""

    weights: np.ndarray
    gradients: np.ndarray
    changes: np.ndarray
    is_bias: np.ndarray
    is_short: np.ndarray


class Estimate(NamedTuple):
    value: float
    error: float

    def near(self, target: float, scale: float | None = None) -> bool:
        """Whether the gap is within the noise, or within a thousandth of `scale` (the target)."""
        slack = 1e-3 * abs(target if scale is None else scale)
        return abs(self.value - target) <= _SIGNIFICANT * self.error + slack

    def sharper_than(self, gap: float) -> bool:
        return _SIGNIFICANT * self.error < gap

    def times(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.error * abs(factor))

    def over(self, other: Estimate) -> Estimate:
        ratio = self.value / other.value
        return Estimate(ratio, (self.error + abs(ratio) * other.error) / abs(other.value))


class Shrinkage(NamedTuple):
    full: Estimate
    short: Estimate
    bias: Estimate


@dataclass(frozen=True)
class AdamFit:
    explains: bool
    rates: np.ndarray
    beta_1: Estimate
    beta_2: Estimate
    epsilon: Estimate
    correction: Estimate
    epsilon_under_root: bool
    penalty: Shrinkage
    decay: Shrinkage

    @property
    def settings(self) -> dict[str, Estimate]:
        rate = Estimate(float(np.median(self.rates)), float(np.std(self.rates)))
        return {"learning_rate_init": rate, "beta_1": self.beta_1, "beta_2": self.beta_2}


# Where each unknown stands in the vector that is searched. The first three are logarithms.
_MEMORY_1, _MEMORY_2, _EPSILON, _CORRECTION = range(4)
_PENALTIES = slice(4, 8)  # weights in a full batch, in a short one; biases in the same two


def fit_adam(path: Trajectory, unit: float, short_ratio: float, under_root: bool) -> AdamFit:
    """`unit` is the penalty to be expected, and `short_ratio` its rise in a short batch."""
    model = _Model(path, under_root)
    start = _search(model, short_ratio)
    scale = np.ones(8)
    scale[_PENALTIES] = np.maximum(np.tile(start[_PENALTIES][:2], 2), unit)

    def residuals(x: np.ndarray) -> np.ndarray:
        # The faint pull to the start holds still whatever the steps do not depend on.
        return np.concatenate([model.residuals(x * scale).ravel(), 1e-9 * (x - start / scale)])

    lower, upper = np.full(8, -np.inf), np.full(8, np.inf)
    lower[:4], upper[:4] = [-14, -14, -45, -3], [-1e-3, -1e-3, np.log(_LARGEST_EPSILON), 3]
    x = start / scale
    for outlier in (1e-2, 1e-4):
        found = least_squares(
            residuals, x, bounds=(lower, upper), loss="soft_l1", f_scale=outlier, max_nfev=40,
            x_scale="jac", gtol=None, ftol=1e-6,
        )  # fmt: skip
        x = found.x
    misfit = float(np.quantile(np.abs(found.fun), 1 - _FEW))
    _, singular, directions = np.linalg.svd(found.jac, full_matrices=False)
    errors = misfit * np.linalg.norm(directions.T / np.maximum(singular, 1e-12), axis=1) * scale
    x = x * scale

    def logarithmic(index: int) -> Estimate:
        return Estimate(np.exp(x[index]), np.exp(x[index]) * errors[index])

    beta_1, beta_2 = (Estimate(1 - e.value, e.error) for e in map(logarithmic, (0, 1)))
    rates, weight_decays, bias_decays = model.solve(x)[0].T

    def decay(values: np.ndarray, steps: np.ndarray) -> Estimate:
        if not steps.any():
            return Estimate(0.0, np.inf)
        values = (values / rates)[steps]
        return Estimate(np.median(values), misfit + median_abs_deviation(values))

    largest_moves = np.abs(path.changes).max(axis=1)
    return AdamFit(
        explains=misfit < _MISFIT and bool(np.all(np.abs(rates) < _LARGEST_RATE * largest_moves)),
        rates=rates,
        beta_1=beta_1,
        beta_2=beta_2,
        epsilon=logarithmic(_EPSILON),
        correction=Estimate(x[_CORRECTION], errors[_CORRECTION]),
        epsilon_under_root=under_root,
        penalty=Shrinkage(*map(Estimate, x[_PENALTIES][:3], errors[_PENALTIES][:3])),
        decay=Shrinkage(
            decay(weight_decays, ~path.is_short),
            decay(weight_decays, path.is_short),
            decay(bias_decays, ~path.is_short),
        ),
    )


class _Model:
    def __init__(self, path: Trajectory, under_root: bool) -> None:
        self.path, self.under_root = path, under_root
        self.t = np.arange(1, len(path.weights) + 1)[:, None]
        self.kinds = 2 * path.is_bias + path.is_short[:, None]
        self.sizes = np.sqrt(np.mean(path.changes**2, axis=1, keepdims=True))
        self.columns = np.stack(
            [path.weights, path.weights * ~path.is_bias, path.weights * path.is_bias], axis=1
        )

    def average(self, values: np.ndarray, beta: float) -> np.ndarray:
        return (1 - beta) * np.tril(beta ** np.abs(self.t - self.t.T)) @ values

    def solve(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each step's (rate, rate · decay of weights, of biases), and the changes they predict."""
        beta_1, beta_2 = 1 - np.exp(x[[_MEMORY_1, _MEMORY_2]])
        gradients = self.path.gradients + x[_PENALTIES][self.kinds] * self.path.weights
        second, warm = self.average(gradients**2, beta_2), 1 - beta_2**self.t
        epsilon = np.exp(x[_EPSILON]) * warm ** x[_CORRECTION]
        root = np.sqrt(second + epsilon**2) if self.under_root else np.sqrt(second) + epsilon
        step = np.sqrt(warm) / (1 - beta_1**self.t)
        self.columns[:, 0] = step * self.average(gradients, beta_1) / root
        gram = self.columns @ self.columns.transpose(0, 2, 1) + 1e-14 * np.eye(3)
        solved = np.linalg.solve(gram, self.columns @ -self.path.changes[..., None])
        return solved[..., 0], -(solved * self.columns).sum(axis=1)

    def residuals(self, x: np.ndarray) -> np.ndarray:
        return (self.solve(x)[1] - self.path.changes) / self.sizes


def _search(model: _Model, short_ratio: float) -> np.ndarray:
    """Adam's step is nearly a sign, so least squares needs a start close to the answer."""
    best = np.array([np.log(0.1), np.log(0.001), np.log(1e-8), 0, 0, 0, 0, 0])

    def cost(x: np.ndarray) -> float:
        return float(np.sqrt(np.abs(model.residuals(x))).mean())

    def varied(places: slice, choices: list) -> Iterator[np.ndarray]:
        yield best
        for choice in choices:
            x = best.copy()
            x[places] = choice
            yield x

    memories = list(product(np.log([0.5, 0.3, 0.1, 0.03]), np.log([0.2, 0.03, 0.001])))
    epsilons = list(product(np.log(np.logspace(-12, -2, 21)), [0, 0.5]))
    shapes = [np.array([1, s, b, b * s]) for s in {1, short_ratio} for b in (0, 1)]
    strengths = np.concatenate([[0], np.logspace(-11, 2, 40)])
    for _ in range(2):
        best = min(varied(slice(0, 2), memories), key=cost)
        best = min(varied(_PENALTIES, [s * shapes[0] for s in strengths]), key=cost)
        nearby = best[_PENALTIES][0] * np.logspace(-0.5, 0.5, 9)
        best = min(varied(_PENALTIES, [s * shape for s in nearby for shape in shapes]), key=cost)
        best = min(varied(slice(2, 4), epsilons), key=cost)
    return best
