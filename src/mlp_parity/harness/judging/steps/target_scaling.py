"""Finding a port's own scaler on `y` from the gradient of one batch."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from mlp_parity.harness.judging.steps.problem import SINGLE
from mlp_parity.harness.judging.steps.rows import Scaling

FEWEST_TO_FIT = 6
_MOST_GUESSES = 128
# Targets are sparse in their tails, or in one of them, so rows there leave few guesses.
_ANCHORS = ((0, 1), (0.97, 1), (0, 0.03))


def usual_factors(total_weight: float, n_outputs: int) -> list[float]:
    """The multiples of scikit-learn's gradient that a loss usually has."""
    usual = (1, 2, 1 / n_outputs, 2 / n_outputs)
    return list(dict.fromkeys(rows * each for rows in (1, total_weight) for each in usual))


def round_factor(factor: float, total_weight: float, n_outputs: int, within: float) -> float:
    """The nearest usual factor, where rounding explains the difference."""
    usual = usual_factors(total_weight, n_outputs)
    return next((each for each in usual if abs(factor / each - 1) < within), factor)


def from_known_targets(
    y: np.ndarray, predicted: np.ndarray, delta: np.ndarray, total_weight: float
) -> Iterator[Scaling]:
    """By least squares. `delta` is the gradient of each row over its sample weight."""
    columns = np.column_stack([predicted[:, 0], y[:, 0] - y[:, 0].mean(), np.ones(len(y))])
    if (slope := np.linalg.lstsq(columns, delta[:, 0], rcond=None)[0][0]) > 0:
        slope = round_factor(slope * total_weight, total_weight, y.shape[1], 1e-3) / total_weight
        yield Scaling.none(y.shape[1]).refitted(y, predicted - delta / slope)


def from_possible_targets(
    options: Sequence[np.ndarray],
    predicted: np.ndarray,
    delta: np.ndarray,
    usual: Sequence[Scaling],
) -> Iterator[Scaling]:
    """Where equal rows of `X` leave each row with several `options` for its targets."""
    n_rows, n_outputs = delta.shape
    by_column = [[np.sort(each[:, j]) for each in options] for j in range(n_outputs)]
    for factor, anchors in product(usual_factors(n_rows, n_outputs), _ANCHORS):
        implied = predicted - delta * n_rows / factor
        likely = np.array([scaling.undo(implied) for scaling in usual])
        matches = [
            _matched(by_column[j], implied[:, j], likely[..., j], anchors) for j in range(n_outputs)
        ]
        if all(each.size for each in matches):
            yield Scaling.none(n_outputs).refitted(np.column_stack(matches), implied)


def _matched(
    options: list[np.ndarray], implied: np.ndarray, likely: np.ndarray, anchors: tuple[float, float]
) -> np.ndarray:
    """An option for each row such that one scaling gives all `implied`; empty if there is none.

    Options for the rows at two quantiles, the `anchors`, fix a scaling, and the other rows rule
    out the wrong ones. Whole numbers may leave several: the nearest to a row of `likely` is taken.
    """
    low, high = implied.argsort()[np.int64(np.multiply(anchors, len(implied) - 1))]
    shares = (implied - implied[low]) / (implied[high] - implied[low])
    guesses = (
        options[row][np.abs(options[row] - likely[:, [row]]).min(axis=0).argsort()[:_MOST_GUESSES]]
        for row in (low, high)
    )
    pairs = np.reshape(np.meshgrid(*guesses), (2, -1))
    pairs = np.unique(pairs[:, pairs[0] < pairs[1]], axis=1)
    misfits = np.zeros(pairs.shape[1])
    for own, share in zip(options, shares, strict=True):
        wanted = pairs[0] + share * (pairs[1] - pairs[0])
        gaps = np.abs(_nearest(own, wanted) - wanted)
        fits = gaps <= 256 * SINGLE * np.abs(own[[0, -1]]).max()
        pairs, misfits = pairs[:, fits], (misfits + gaps / (pairs[1] - pairs[0]))[fits]
        if not pairs.size:
            return misfits
    pairs = pairs[:, misfits <= 2 * misfits.min()]
    distances = np.abs(pairs - likely[:, [low, high], None]).sum(axis=1).min(axis=0)
    lowest, highest = pairs[:, distances.argmin()]
    return np.array(list(map(_nearest, options, lowest + shares * (highest - lowest))))


def _nearest(in_order: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    return in_order[np.searchsorted((in_order[1:] + in_order[:-1]) / 2, wanted)]
