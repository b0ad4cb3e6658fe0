"""The ensemble's weights, and a held-out blend that they do not flatter."""

from collections.abc import Iterator, Sequence
from math import inf

import numpy as np
import torch

from mlp_parity.realmlp.ensemble.weighting import greedy_weights, least_squares_weights
from mlp_parity.realmlp.model.ensemble import blend
from mlp_parity.realmlp.model.heads import Head
from mlp_parity.realmlp.training.job import Rows, Score
from mlp_parity.realmlp.training.splits import deal_folds

_PARTS = 5
# How far a score may move the weights from those of least squares. A tie goes to the first.
_SHARES = (0, 0.25, 0.5, 1)


def cross_fitted(
    head: Head,
    candidates: Sequence[np.ndarray],
    rows: Rows,
    seed: int,
    score: Score | None = None,
    deadline: float = inf,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights, and each part of the rows as blended by weights from the other parts.

    Picks by a coarse score, such as accuracy, mostly fit noise. So they count only as far as they
    improve that blend.
    """
    dealt = deal_folds(rows.y, rows.group, _PARTS, seed)
    parts = [dealt == each for each in np.unique(dealt)]

    def other_rows() -> Iterator[tuple[list[np.ndarray], Rows]]:
        for part in parts:
            others = part if part.all() else ~part
            yield [each[others] for each in candidates], rows.take(others)

    def blended(weights_by_part: np.ndarray) -> np.ndarray:
        result = np.empty_like(candidates[0])
        for part, weights in zip(parts, weights_by_part, strict=True):
            own = (torch.from_numpy(each[part]) for each in candidates)
            # Negative weights can leave probabilities that do not sum to 1, which scorers refuse.
            result[part] = head.calibration()(blend(head, weights.tolist(), own)).numpy()
        return result

    weights = least_squares_weights(candidates, rows)
    by_part = np.array([least_squares_weights(*each) for each in other_rows()])
    if score is None:
        return weights, blended(by_part)
    picks = np.array([greedy_weights(*each, score, deadline) for each in other_rows()])
    blends = {share: blended((1 - share) * by_part + share * picks) for share in _SHARES}
    share = max(_SHARES, key=lambda share: score(blends[share], rows))
    return (1 - share) * weights + share * picks.mean(axis=0), blends[share]
