"""Scores of predictions that are already made. Higher is better, as in scikit-learn."""

import copy
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf, isnan
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import UndefinedMetricWarning
from sklearn.metrics import get_scorer

from mlp_parity.realmlp.training.job import RealMLPJob, Rows, Score
from mlp_parity.realmlp.training.losses import with_mean_one


def as_predictions(y: np.ndarray, n_outputs: int) -> np.ndarray:
    """Return what a faultless model would predict: the values, or a 1 for each row's class."""
    return y if y.ndim == 2 else (y[:, None] == np.arange(n_outputs)).astype(float)


def negative_squared_error(predictions: np.ndarray, rows: Rows) -> float:
    """For probabilities, the Brier score negated. Several targets are standardised."""
    errors = (predictions - as_predictions(rows.y, predictions.shape[1])) * error_scales(rows)
    return -float(np.square(errors).sum()) / len(errors)


def error_scales(rows: Rows) -> np.ndarray:
    """What each error is multiplied by before it is squared: (rows, 1 or targets)."""
    weight = np.ones(len(rows.y)) if rows.fit_weight is None else rows.fit_weight
    scales = np.sqrt(weight / weight.mean())[:, None]
    if rows.y.shape[1:] > (1,):
        return scales / np.where(np.ptp(rows.y, axis=0), rows.y.std(axis=0), np.inf)
    return scales


def score_by_loss(job: RealMLPJob) -> Score:
    """The user's own loss, on predictions that are turned back into a network's outputs."""
    head = copy.deepcopy(job.head)
    head.fit(torch.tensor(job.rows.y))
    by_row = (job.validation or job.rows).fit_weight is not None
    loss = job.objective.prepared(torch.device("cpu"), by_row)

    def score(predictions: np.ndarray, rows: Rows) -> float:
        outputs = head.outputs_for(torch.tensor(predictions))
        weights = map(with_mean_one, (rows.weight, rows.fit_weight))
        return -loss(outputs, head.training_target(torch.tensor(rows.y)), *weights).item()

    return score


@contextmanager
def quiet_scoring() -> Iterator[None]:
    """An early epoch may predict one class, and a small hold-out may lack one."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        warnings.filterwarnings("ignore", module="sklearn.metrics")
        yield


@dataclass(frozen=True)
class HeldOutScorer:
    """A scikit-learn scorer, for encoded rows. `target` is the classes, or the shape of a row."""

    scorer: Callable[..., float]
    target: Any

    @classmethod
    def checked(cls, metric: Any, target: Any, rows: Rows, n_outputs: int) -> Self:
        """Refuse now a metric that cannot score predictions half-way from the mean to the truth."""
        truth = as_predictions(rows.y, n_outputs)
        try:
            self = cls(get_scorer(metric), target)
            self._score((truth + truth.mean(axis=0)) / 2, rows)
        except (ValueError, TypeError, AttributeError, IndexError) as error:
            raise ValueError(
                f"validation_metric={metric!r} cannot score this target: {error}\nIt must be a "
                "scorer's name, or a scorer such as sklearn.metrics.make_scorer returns."
            ) from error
        return self

    def __call__(self, predictions: np.ndarray, rows: Rows) -> float:
        """Return −∞ where the metric is undefined, as on rows that lack a class."""
        try:
            score = self._score(predictions, rows)
        except ValueError:
            return -inf
        return -inf if isnan(score) else score

    def _score(self, predictions: np.ndarray, rows: Rows) -> float:
        model: BaseEstimator
        if rows.y.ndim == 1:
            model, y = _KnownProbabilities(predictions, self.target), self.target[rows.y]
        else:
            model = _KnownValues(predictions.reshape(-1, *self.target))
            y = rows.y.reshape(-1, *self.target)
        weights = {} if rows.weight is None else {"sample_weight": rows.weight}
        return float(self.scorer(model, np.arange(len(y)), y, **weights))


class _KnownValues(RegressorMixin, BaseEstimator):
    """Stands in for a fitted model. Its `X` is the rows' positions."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.values[X]


class _KnownProbabilities(ClassifierMixin, BaseEstimator):
    def __init__(self, probabilities: np.ndarray, classes_: np.ndarray) -> None:
        self.probabilities, self.classes_ = probabilities, classes_

    def predict_proba(self, X: np.ndarray) -> np.ndarray:
        return self.probabilities[X]

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.probabilities[X].argmax(axis=1)]
