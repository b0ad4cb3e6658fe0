"""Weights for candidates, from their held-out predictions. They sum to 1."""

import time
from collections.abc import Sequence

import numpy as np
from scipy.optimize import nnls

from mlp_parity.realmlp.training.job import Rows, Score
from mlp_parity.realmlp.training.scoring import as_predictions, error_scales, negative_squared_error

# Each candidate with a weight slows every prediction.
_MOST_WEIGHTED = 24
# Penalties on squared weights, in units of the best candidate's mean squared error for one cell.
_EVENNESS_FOR_EACH, _RIDGE, _THINNED_EVENNESS = 2, 250, 10
_CELLS_AT_ONCE = 1 << 14
_PICKS = 4
# A scorer takes as long as a hundred steps, so later picks try only the best of the first.
_MOST_SCORED = 20


def least_squares_weights(candidates: Sequence[np.ndarray], rows: Rows) -> np.ndarray:
    """Find good positive weights, move them by a ridge regression, and keep those that matter.

    A weight may turn negative. That takes out an error that the candidates share, such as the
    smoothness of an early epoch, where a mean could only dilute it.
    """
    products, identity = _mean_products(candidates, rows), np.eye(len(candidates))
    errors = products.diagonal()
    # Both bounds keep the systems solvable where a candidate, or a mean of some, is all but exact.
    products = products * candidates[0].size / (max(errors.min(), 1e-8 * errors.max()) or 1)
    products += 1e-3 * identity

    root = np.linalg.cholesky(products + _EVENNESS_FOR_EACH * len(candidates) * identity)
    start = nnls(root.T, np.linalg.solve(root, np.ones(len(root))), maxiter=100 * len(root))[0]
    moves = identity - start[:, None] / start.sum()
    ridges = _ridges((moves.T @ products @ moves).diagonal() / candidates[0].size)
    weights = _least_with_sum_one(products + moves.T * ridges @ moves, len(candidates))
    # Thinning aims at these weights' predictions, and so does not fit the rows once more.
    moves = identity - weights[:, None]
    distances = moves.T @ products @ moves + _THINNED_EVENNESS * identity
    return _least_with_sum_one(distances, _MOST_WEIGHTED)


def _ridges(distances: np.ndarray) -> np.ndarray:
    """From each candidate's mean squared distance to the starting blend, over the least error.

    A distant candidate moves the blend further, so it is held back more. Where all differ much
    beside their errors, the target has little noise, and all are held back less.
    """
    usual = np.median(distances) or 1
    return _RIDGE * distances / usual**1.5


def _least_with_sum_one(form: np.ndarray, most: int) -> np.ndarray:
    """The w of least wᵀ·form·w. While it has too many entries, the one missed least is dropped."""
    inverse, weights, kept = np.linalg.inv(form), np.zeros(len(form)), np.arange(len(form))
    while len(kept) > most:
        least = np.argmin(inverse.sum(axis=1) ** 2 / inverse.diagonal())
        inverse -= np.outer(inverse[least], inverse[least]) / inverse[least, least]
        inverse, kept = np.delete(np.delete(inverse, least, 0), least, 1), np.delete(kept, least)
    weights[kept] = inverse.sum(axis=1) / inverse.sum()
    return weights


def _mean_products(candidates: Sequence[np.ndarray], rows: Rows) -> np.ndarray:
    """Of each two candidates' errors."""
    products = np.zeros((len(candidates), len(candidates)))
    n_rows, n_outputs = candidates[0].shape
    truth, scales = as_predictions(rows.y, n_outputs), error_scales(rows)
    for block in np.array_split(np.arange(n_rows), n_rows * n_outputs // _CELLS_AT_ONCE + 1):
        errors = (np.array([each[block] for each in candidates]) - truth[block]) * scales[block]
        errors = errors.reshape(len(candidates), -1)
        products += errors @ errors.T
    return products / candidates[0].size


def greedy_weights(
    candidates: Sequence[np.ndarray], rows: Rows, score: Score, deadline: float
) -> np.ndarray:
    """Add the candidate that most improves the mean, again and again (Caruana et al., 2004).

    The squared error breaks the ties of `score`. At the deadline it makes do with those it tried.
    """

    def merit(predictions: np.ndarray) -> tuple[float, float]:
        return score(predictions, rows), negative_squared_error(predictions, rows)

    picks, total = np.zeros(len(candidates)), np.zeros_like(candidates[0])
    shortlist = sorted(
        range(len(picks)), key=lambda i: -negative_squared_error(candidates[i], rows)
    )
    for n_picks in range(1, _PICKS + 1):
        merits: dict[int, tuple[float, float]] = {}
        for i in shortlist:
            if time.time() > deadline and (merits or picks.any()):
                break
            merits[i] = merit((total + candidates[i]) / n_picks)
        if len(merits) < len(shortlist) and picks.any():
            break
        shortlist = sorted(merits, key=merits.__getitem__, reverse=True)[:_MOST_SCORED]
        picks[shortlist[0]] += 1
        total += candidates[shortlist[0]]
    return picks / picks.sum()
