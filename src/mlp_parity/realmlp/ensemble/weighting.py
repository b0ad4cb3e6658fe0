"""Weights for candidates, from their held-out predictions. They sum to 1."""

import time
from collections.abc import Sequence

import numpy as np

from mlp_parity.realmlp.training.job import Rows, Score
from mlp_parity.realmlp.training.scoring import as_predictions, error_scales, negative_squared_error

_PICKS = 16
# A scorer takes as long as a hundred steps, so later picks try only the best of the first.
_MOST_SCORED = 40
# Each candidate with a weight slows every prediction.
_MOST_WEIGHTED = 24
# One over the prior variance of a weight's correction.
_RIDGE = 600
_CELLS_AT_ONCE = 1 << 14


def greedy_weights(
    candidates: Sequence[np.ndarray], rows: Rows, score: Score | None, deadline: float
) -> np.ndarray:
    """Add the candidate that most improves the mean, again and again (Caruana et al., 2004).

    The squared error breaks the ties of `score`. At the deadline it makes do with those it tried.
    """

    def merit(predictions: np.ndarray) -> tuple[float, float]:
        return score(predictions, rows) if score else 0, negative_squared_error(predictions, rows)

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
        shortlist = sorted(merits, key=merits.__getitem__, reverse=True)
        picks[shortlist[0]] += 1
        total += candidates[shortlist[0]]
        if score:
            del shortlist[_MOST_SCORED:]
    return picks / picks.sum()


def corrected_weights(
    candidates: Sequence[np.ndarray], rows: Rows, start: np.ndarray
) -> np.ndarray:
    """Move `start` by a ridge regression of its errors on each candidate's difference from it.

    A weight may turn negative. That takes out an error that the candidates share, such as the
    smoothness of an early epoch, where a mean could only dilute it.
    """
    products = _mean_products(candidates, rows)
    error = start @ products @ start
    if not error > 0:
        return start
    products *= candidates[0].size / error
    moves = np.eye(len(start)) - start[:, None]
    curvature, slope = moves.T @ products @ moves, moves.T @ products @ start
    distances, free = np.sqrt(curvature.diagonal().clip(0)), np.arange(len(start))
    while True:
        ridged = curvature[np.ix_(free, free)] + _RIDGE * np.eye(len(free))
        weights = start - moves[:, free] @ np.linalg.solve(ridged, slope[free])
        if len(free) <= _MOST_WEIGHTED:
            return weights
        effects = np.where(start, np.inf, abs(weights) * distances)
        free = np.delete(free, effects[free].argmin())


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
