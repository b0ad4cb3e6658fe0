"""The change in the weights that a way of updating predicts, and the rounding that it allows."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mlp_parity.harness.judging.steps.arithmetic import Constants, Schedule, follow
from mlp_parity.harness.judging.steps.problem import SINGLE, Problem

# A port in float64 may still hold a setting or a sample weight in float32.
_SETTINGS_ROUNDING = 4 * SINGLE


@dataclass(frozen=True)
class Update:
    """scikit-learn's update by default. Each further field is a way to depart from it."""

    solver: str
    alpha: float
    epsilon: float
    beta_1: float
    beta_2: float
    momentum: float
    nesterov: bool
    # "seen" takes the loss's own factor, and "averaged" divides that by the batch afterwards.
    loss: str = "right"
    # What the penalty is divided by: the batch's "weight", its "rows", or a "full" batch's rows.
    divisor: str = "weight"
    on_bias: bool = False
    decoupled: bool = False
    epsilon_corrected: bool = False
    epsilon_under_root: bool = False
    own_rate: bool = False
    rate_outside_velocity: bool = False
    clip: float = math.inf
    clips: str = "the norm"
    resets: frozenset[int] = frozenset()
    resets_each_epoch: bool = False

    @classmethod
    def of(cls, problem: Problem) -> "Update":
        numbers = ("alpha", "epsilon", "beta_1", "beta_2", "momentum")
        return cls(
            solver=problem["solver"],
            nesterov=bool(problem["nesterovs_momentum"]),
            **{name: float(problem[name]) for name in numbers},  # type: ignore[arg-type]
        )


@dataclass(frozen=True)
class Step:
    """One update of flat weights. `gradient` is scikit-learn's, of the data alone.

    `noise` bounds the gradient's rounding; `factor` is the multiple of it that the loss sent back.
    """

    number: int
    epoch: int
    starts_epoch: bool
    rows: int
    total_weight: float
    factor: float
    rate: float
    weights: np.ndarray
    gradient: np.ndarray
    noise: np.ndarray
    change: np.ndarray


class Frame(NamedTuple):
    """What all steps of a fit share. `unit` is the rounding of the port's precision."""

    is_matrix: np.ndarray
    unit: float
    first: Step
    n_rows: int
    n_outputs: int
    largest_beta: float


class Steps:
    """Each field of some steps as an array with one row a step, perhaps of some `columns` only."""

    number: np.ndarray
    epoch: np.ndarray
    starts_epoch: np.ndarray
    rows: np.ndarray
    total_weight: np.ndarray
    factor: np.ndarray
    rate: np.ndarray
    weights: np.ndarray
    gradient: np.ndarray
    noise: np.ndarray
    change: np.ndarray

    def __init__(self, steps: Sequence[Step], frame: Frame, columns: Any = slice(None)) -> None:
        self.each, self.frame, self.is_matrix = steps, frame, frame.is_matrix[columns]
        for name in (field.name for field in fields(Step)):
            values = [getattr(step, name) for step in steps]
            if not isinstance(values[0], np.ndarray):
                setattr(self, name, np.array(values))
            elif len(values) == 1:
                setattr(self, name, values[0][columns][None])
            else:
                setattr(self, name, np.array([each[columns] for each in values]))

    @cached_property
    def products(self) -> np.ndarray:
        """G·G, G·W and W·W over all columns, with W the matrices: what a norm needs."""
        pairs = [(step.gradient, step.weights * self.frame.is_matrix) for step in self.each]
        return np.array([[g @ g, g @ w, w @ w] for g, w in pairs]).T


class Memory(NamedTuple):
    """The optimiser's `moments` after `age` steps. They are of `factor` times the gradient."""

    moments: np.ndarray
    age: int = 0
    factor: float = 1.0

    @classmethod
    def at_rest(cls, n_weights: int) -> "Memory":
        return cls(np.zeros((4, n_weights)))

    def of_columns(self, columns: np.ndarray) -> "Memory":
        return self._replace(moments=np.ascontiguousarray(self.moments[:, columns]))


class Prediction(NamedTuple):
    """`misfit` is each weight's error as a share of its tolerance."""

    change: np.ndarray
    tolerance: np.ndarray
    misfit: np.ndarray
    rates: np.ndarray
    memory: Memory

    @property
    def worst(self) -> np.ndarray:
        return np.fmin(self.misfit.max(axis=1), np.inf)  # NaN counts as infinite.


def loss_factors(update: Update, steps: Steps | Step) -> Any:
    if update.loss == "right":
        return 1.0
    return steps.factor / (steps.total_weight if update.loss == "averaged" else 1)


@np.errstate(all="ignore")
def predict(update: Update, memory: Memory, steps: Steps, slack: float = 0.0) -> Prediction:
    """`slack` widens the tolerance by that share of the rate. Only a search uses it."""
    schedule, age = _schedule(update, memory.age, steps)
    # A wrong factor on the loss hardly shows in Adam's steps, and may be found only later.
    factor = loss_factors(update, steps.frame.first) if update.solver == "adam" else 1.0
    moments = memory.moments
    if factor != memory.factor:
        moments = moments * (factor / memory.factor) ** np.array([[1], [2], [1], [2]])
    in_turn = np.empty((min(len(steps.each), 2), *moments.shape))
    results = np.empty((3, *steps.weights.shape))
    seen = steps.weights, steps.gradient, steps.noise, steps.change, steps.is_matrix
    follow(_constants(update, steps.frame, slack), schedule, seen, moments, in_turn, results)
    return Prediction(
        results[0], results[1], results[2], schedule.rate, Memory(in_turn[0], age, factor)
    )


def _constants(update: Update, frame: Frame, slack: float) -> Constants:
    by_value = update.clips.startswith("each value")
    return Constants(
        is_adam=update.solver == "adam",
        on_bias=update.on_bias,
        decoupled=update.decoupled,
        under_root=update.epsilon_under_root,
        nesterov=update.nesterov,
        rate_outside=update.rate_outside_velocity,
        own_rate=update.own_rate,
        beta_1=float(update.beta_1),
        beta_2=float(update.beta_2),
        momentum=float(update.momentum),
        value_limit=float(update.clip) if by_value else math.inf,
        clipped_penalty=float(by_value and update.clips != "each value"),
        unit=frame.unit,
        # The second moment's own rounding builds up over its memory of 1 / (1 − β₂) steps.
        relative=_SETTINGS_ROUNDING + frame.unit * (64 + 2 / (1 - frame.largest_beta)),
        settings=_SETTINGS_ROUNDING + 16 * frame.unit,
        floor=16 * frame.unit + slack,
    )


def _schedule(update: Update, age: int, steps: Steps) -> tuple[Schedule, int]:
    """And the moments' age after the last step."""
    ones = np.ones(len(steps.rate))
    divisor: Any = {
        "weight": steps.total_weight,
        "rows": steps.rows,
        "full": steps.frame.first.rows,
    }
    factor, strength = (
        ones * loss_factors(update, steps),
        ones * update.alpha / divisor[update.divisor],
    )
    if math.isfinite(update.clip) and update.clips.startswith("the norm"):
        with_penalty = update.clips != "the norm"
        k, (gg, gw, ww) = strength * with_penalty, steps.products
        norm = np.sqrt(factor**2 * gg + 2 * factor * k * gw + k**2 * ww)
        share = np.minimum(1, update.clip / (norm + 1e-6))
        factor, strength = factor * share, strength * share**with_penalty
    restarts = steps.starts_epoch & update.resets_each_epoch
    if update.resets:
        restarts |= np.isin(steps.number, list(update.resets))
    count = np.arange(1, len(ones) + 1)
    ages = count - np.maximum.accumulate(np.where(restarts, count - 1, -age))
    warm = 1 - update.beta_2**ages
    power = (1 if update.epsilon_under_root else 0.5) * update.epsilon_corrected
    correction = np.sqrt(warm) / (1 - update.beta_1**ages)
    epsilon = update.epsilon * warm**power
    return Schedule(factor, strength, ones * steps.rate, ones - restarts, epsilon, correction), int(
        ages[-1]
    )
