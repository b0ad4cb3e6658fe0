"""Which targets a batch was trained towards, read off the gradient at the network's output.

Under each of scikit-learn's losses that gradient is weight · (prediction − y), up to one factor
for the batch. So it also tells apart equal rows of `X`, and shows a scaler on `y`.
"""

from typing import NamedTuple

import numpy as np

from mlp_parity.harness.judging.steps.problem import SINGLE, Problem
from mlp_parity.harness.judging.steps.rows import Scaling, scaling_to_raw, usual_scalings

_FEWEST_TO_FIT = 6
_MOST_SLOPES = 64


class TargetsRead(NamedTuple):
    """`slope` is the gradient over weight · (prediction − y), or None if that is no constant."""

    kinds: np.ndarray
    slope: float | None


class TargetFinder:
    """Rows with the same `X`, targets and weight are one *kind*, of which there are `copies`."""

    def __init__(self, problem: Problem, group_of: np.ndarray) -> None:
        self.problem = problem
        targets, n_rows = problem.targets, len(group_of)
        weight = np.ones(n_rows) if problem.weight is None else problem.weight.astype(np.float64)
        self._to_raw = scaling_to_raw(targets, problem.raw and problem.raw[1])
        offset = np.abs(self._to_raw.shift / self._to_raw.scale)
        self._largest = np.abs(targets).max(axis=0) + offset
        order = np.lexsort([*targets.T, weight, group_of])
        differs = (np.abs(np.diff(targets[order], axis=0)) > 16 * SINGLE * self._largest).any(1)
        differs |= (np.diff(group_of[order]) != 0) | (np.diff(weight[order]) != 0)
        firsts = np.flatnonzero([True, *differs])
        self.row_of = order[firsts]
        self.copies = np.diff([*firsts, n_rows])
        self.group_of = group_of[self.row_of]
        self.weight = weight[self.row_of]
        self._n_kinds = np.bincount(self.group_of)
        self._first_kind = np.cumsum(self._n_kinds) - self._n_kinds
        self._slope = 1.0
        self._is_settled = False
        self._scale(Scaling.none(targets.shape[1]))

    def _scale(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.y = scaling.apply(self.problem.targets[self.row_of])
        self._rounding = 64 * SINGLE * (self._largest * scaling.scale + np.abs(scaling.shift))

    def is_ambiguous(self, groups: np.ndarray) -> bool:
        return bool((self._n_kinds[groups] > 1).any())

    def read(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray | None
    ) -> TargetsRead:
        if delta is None:
            return TargetsRead(self._first_kind[groups], None)
        batch = self._read(groups, predicted, delta)
        if batch.slope is None and not self._is_settled and self.problem.output == "identity":
            batch = self._read_scaled(groups, predicted, delta) or batch
        self._is_settled = True
        return batch

    def _read(self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray) -> TargetsRead:
        """Try the last batch's slope, then each that one telling row allows."""
        last = self._slope / len(groups)
        kinds = self._assign(groups, predicted, delta, last)
        if self._fits(kinds, predicted, delta, last):
            return TargetsRead(kinds, last)
        size, choices = np.abs(delta).max(axis=1), self._n_kinds[groups]
        row = int(np.argmax(size / choices**2))
        column = int(np.abs(delta[row]).argmax())
        own = self._first_kind[groups[row]] + np.arange(choices[row])
        with np.errstate(all="ignore"):
            errors = self.weight[own] * (predicted[row, column] - self.y[own, column])
            slopes = delta[row, column] / errors
        slopes = slopes[np.isfinite(slopes) & (slopes > 0)]
        for slope in slopes[np.argsort(np.abs(np.log(slopes / last)))][:_MOST_SLOPES]:
            for _ in range(2):
                guess = self._assign(groups, predicted, delta, slope)
                errors = self.weight[guess, None] * (predicted - self.y[guess])
                slope = float(np.vdot(delta, errors) / np.vdot(errors, errors))
            if slope > 0 and self._fits(guess, predicted, delta, slope):
                self._slope = slope * len(groups)
                return TargetsRead(guess, slope)
        return TargetsRead(kinds, None)

    def _assign(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray, slope: float
    ) -> np.ndarray:
        """For each row, the kind in its group that comes nearest to its gradient."""
        kinds, choices = self._first_kind[groups], self._n_kinds[groups]
        if not (open_rows := np.flatnonzero(choices > 1)).size:
            return kinds
        counts = choices[open_rows]
        starts = np.cumsum(counts) - counts
        rows = np.repeat(open_rows, counts)
        options = kinds[rows] + np.arange(len(rows)) - np.repeat(starts, counts)
        expected = slope * self.weight[options, None] * (predicted[rows] - self.y[options])
        misfit = np.abs(expected - delta[rows]).sum(axis=1)
        kinds[open_rows] = options[np.lexsort([misfit, rows])[starts]]
        return kinds

    def _fits(
        self, kinds: np.ndarray, predicted: np.ndarray, delta: np.ndarray, slope: float
    ) -> bool:
        scale = slope * self.weight[kinds, None]
        gap = np.abs(delta - scale * (predicted - self.y[kinds]))
        return bool((gap <= scale * (self._rounding + 64 * SINGLE * np.abs(predicted))).all())

    def _read_scaled(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray
    ) -> TargetsRead | None:
        scalings = list(usual_scalings(self.problem.targets, self._to_raw))
        for scaling in [*scalings[1:], *self._regressed(groups, predicted, delta)]:
            self._scale(scaling)
            if (batch := self._read(groups, predicted, delta)).slope and len(groups) > 1:
                return batch
        self._scale(scalings[0])
        return None

    def _regressed(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray
    ) -> list[Scaling]:
        """The scaling, if any, under which the rows of a single kind have their gradient."""
        kinds = self._first_kind[groups]
        plain = (self._n_kinds[groups] == 1) & (self.weight[kinds] > 0)
        if plain.sum() < _FEWEST_TO_FIT:
            return []
        y = self.problem.targets[self.row_of[kinds[plain]]]
        predicted, delta = predicted[plain], delta[plain] / self.weight[kinds[plain], None]
        columns = np.column_stack([predicted[:, 0], y[:, 0] - y[:, 0].mean(), np.ones(len(y))])
        slope = np.linalg.lstsq(columns, delta[:, 0], rcond=None)[0][0]
        if not slope > 0:
            return []
        total = self.weight[kinds].sum()
        slope = round_factor(slope * total, total, y.shape[1], 1e-3) / total
        return [self.scaling.refitted(y, predicted - delta / slope)]


def round_factor(factor: float, total_weight: float, n_outputs: int, within: float) -> float:
    """The nearest factor that a loss usually has, where rounding explains the difference."""
    for over_rows in (1, total_weight):
        for usual in (1, 2, 1 / n_outputs, 2 / n_outputs):
            if abs(factor / (over_rows * usual) - 1) < within:
                return over_rows * usual
    return factor
