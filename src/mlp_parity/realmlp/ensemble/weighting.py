"""Weights for candidates, from their held-out predictions."""

import time
from collections.abc import Sequence

import numpy as np

from mlp_parity.realmlp.training.job import Rows, Score
from mlp_parity.realmlp.training.scoring import negative_squared_error

_PICKS = 32


def greedy_weights(
    candidates: Sequence[np.ndarray], rows: Rows, score: Score | None, deadline: float
) -> np.ndarray:
    """Add the candidate that most improves the mean, again and again (Caruana et al., 2004).

    The squared error breaks the ties of `score`. Without time for one pick, the weights are equal.
    """

    def merit(predictions: np.ndarray) -> tuple[float, float]:
        return score(predictions, rows) if score else 0, negative_squared_error(predictions, rows)

    picks, total = np.zeros(len(candidates)), np.zeros_like(candidates[0])
    for n_picks in range(1, _PICKS + 1):
        merits = []
        for candidate in candidates:
            if time.time() > deadline:
                return picks / picks.sum() if picks.any() else (picks + 1) / len(picks)
            merits.append(merit((total + candidate) / n_picks))
        best = merits.index(max(merits))
        picks[best] += 1
        total += candidates[best]
    return picks / _PICKS
