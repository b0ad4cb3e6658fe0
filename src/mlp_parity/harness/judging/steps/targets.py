"""Which targets a batch was trained towards, read off the gradient at the network's output.

Under each of scikit-learn's losses that gradient is weight · (prediction − y), up to one factor
for the batch. So it also tells apart equal rows of `X`, and shows a scaler on `y`.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from mlp_parity.harness.judging.steps.findings import OutOfSight
from mlp_parity.harness.judging.steps.problem import SINGLE, Problem
from mlp_parity.harness.judging.steps.rows import Scaling, scaling_to_raw, usual_scalings
from mlp_parity.harness.judging.steps.target_scaling import (
    FEWEST_TO_FIT,
    from_known_targets,
    from_possible_targets,
    usual_factors,
)

_MOST_SLOPES = 64
_NEIGHBOURS = 8


class TargetsRead(NamedTuple):
    """`slope` is the gradient over weight · (prediction − y), or None if that is no constant."""

    kinds: np.ndarray
    y: np.ndarray
    slope: float | None = None
    misfit: float = np.inf


class TargetFinder:
    """A group's distinct pairs of targets and weight are its *options*. Those that rounding cannot
    tell apart are one *kind* of row, of which there are `copies`."""

    def __init__(self, problem: Problem, group_of: np.ndarray) -> None:
        self.problem = problem
        targets, n_rows = problem.targets, len(group_of)
        weight = np.ones(n_rows) if problem.weight is None else problem.weight.astype(np.float64)
        self._to_raw = scaling_to_raw(targets, problem.raw and problem.raw[1])
        offset = np.abs(self._to_raw.shift / self._to_raw.scale)
        self._largest = np.abs(targets).max(axis=0) + offset
        self._direction = np.random.default_rng(0).uniform(1, 2, len(offset))
        self._direction /= np.where(self._largest > 0, self._largest, 1)
        keys = targets @ self._direction
        order = np.lexsort([keys, weight, group_of])
        gaps = np.abs(np.diff(targets[order], axis=0))
        apart = (np.diff(group_of[order]) != 0) | (np.diff(weight[order]) != 0)
        starts_kind = np.append(True, apart | (gaps > 16 * SINGLE * self._largest).any(axis=1))
        starts_option = np.append(True, apart | gaps.any(axis=1))
        self.row_of, self._rows = order[starts_kind], order[starts_option]
        self.copies = np.diff(np.flatnonzero(starts_kind), append=n_rows)
        self.group_of, self.weight = group_of[self.row_of], weight[self.row_of]
        self._kind, self._weight = np.cumsum(starts_kind)[starts_option] - 1, weight[self._rows]
        self._n_kinds, self._n_options = map(np.bincount, (self.group_of, group_of[self._rows]))
        self._first = np.cumsum(self._n_options) - self._n_options
        # Complex numbers sort by their real part first, so one bisection serves all groups.
        self._keys = None if np.ptp(weight) else (group_of + 1j * keys)[self._rows]
        self._slope = 1.0
        self._is_settled = False
        self._scale(Scaling.none(targets.shape[1]))

    def _scale(self, scaling: Scaling) -> None:
        self.scaling = scaling
        self.y, self._y = (
            scaling.apply(self.problem.targets[r]) for r in (self.row_of, self._rows)
        )
        self._rounding = 64 * SINGLE * (self._largest * scaling.scale + np.abs(scaling.shift))

    def is_ambiguous(self, groups: np.ndarray) -> bool:
        return bool((self._n_kinds[groups] > 1).any())

    def read(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray | None
    ) -> TargetsRead:
        if delta is None:
            return self._unread(groups)
        batch = self._read(groups, predicted, delta)
        if batch.slope is None and not self._is_settled and self.problem.output == "identity":
            batch = self._read_scaled(groups, predicted, delta)
        self._is_settled = True
        self._slope = batch.slope * len(groups) if batch.slope else self._slope
        return batch

    def _unread(self, groups: np.ndarray) -> TargetsRead:
        return TargetsRead(self._kind[self._first[groups]], self._y[self._first[groups]])

    def _read(self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray) -> TargetsRead:
        """Try the last batch's slope, then each that one telling row allows."""
        for slope, options in self._guesses(groups, predicted, delta):
            y, scale = self._y[options], slope * self._weight[options, None]
            gap = np.abs(delta - scale * (predicted - y))
            allowed = scale * (self._rounding + 64 * SINGLE * np.abs(predicted))
            if (gap <= allowed).all():
                return TargetsRead(self._kind[options], y, slope, gap.sum() / slope)
        return self._unread(groups)

    def _guesses(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray
    ) -> Iterator[tuple[float, np.ndarray]]:
        last = self._slope / len(groups)
        yield last, self._assign(groups, predicted, delta, last)
        size, choices = np.abs(delta).max(axis=1), self._n_options[groups]
        row = int(np.argmax(size / choices**2))
        column = int(np.abs(delta[row]).argmax())
        own = self._first[groups[row]] + np.arange(choices[row])
        errors = self._weight[own] * (predicted[row, column] - self._y[own, column])
        slopes = delta[row, column] / errors
        slopes = slopes[np.isfinite(slopes) & (slopes > 0)]
        slopes = slopes[np.argsort(np.abs(np.log(slopes / last)))]
        if choices[row] > _MOST_SLOPES:
            total = self._weight[self._first[groups]].sum()
            slopes = np.append(np.divide(usual_factors(total, delta.shape[1]), total), slopes)
        for slope in slopes[:_MOST_SLOPES]:
            for _ in range(2):
                options = self._assign(groups, predicted, delta, slope)
                errors = self._weight[options, None] * (predicted - self._y[options])
                slope = float(np.vdot(delta, errors) / np.vdot(errors, errors))
            if slope > 0:
                yield slope, options

    def _assign(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray, slope: float
    ) -> np.ndarray:
        """For each row, the option in its group that comes nearest to its gradient."""
        if len(self._first) == len(self._rows):
            return groups
        firsts, counts = self._first[groups], self._n_options[groups]
        if self._keys is not None and counts.max() > 2 * _NEIGHBOURS:
            implied = self.scaling.undo(predicted - delta / (slope * self._weight[0]))
            places = np.searchsorted(self._keys, groups + 1j * (implied @ self._direction))
            ends, counts = firsts + counts, np.minimum(counts, 2 * _NEIGHBOURS)
            firsts = np.clip(places - _NEIGHBOURS, firsts, ends - counts)
        starts, rows = np.cumsum(counts) - counts, np.repeat(np.arange(len(groups)), counts)
        options = np.arange(len(rows)) + (firsts - starts)[rows]
        expected = slope * self._weight[options, None] * (predicted[rows] - self._y[options])
        misfit = np.abs(expected - delta[rows]).sum(axis=1)
        best = np.flatnonzero(~(misfit > np.minimum.reduceat(misfit, starts)[rows]))
        return options[best[np.searchsorted(best, starts)]]

    def _read_scaled(
        self, groups: np.ndarray, predicted: np.ndarray, delta: np.ndarray
    ) -> TargetsRead:
        """Try the usual scalers, and then one that was fitted on only some of the rows."""
        usual = list(usual_scalings(self.problem.targets, self._to_raw))
        y, firsts = self.problem.targets[self._rows], self._first[groups]
        weight = self._weight[firsts]
        plain = (self._n_kinds[groups] == 1) & (weight > 0)
        is_open = plain.sum() < FEWEST_TO_FIT <= len(groups)
        fitted: Iterable[Scaling] = ()
        if plain.sum() >= FEWEST_TO_FIT:
            per_weight = delta[plain] / weight[plain, None]
            fitted = from_known_targets(
                y[firsts[plain]], predicted[plain], per_weight, weight.sum()
            )
        elif is_open and self._keys is not None:
            by_group = np.split(y, self._first[1:])
            fitted = from_possible_targets([by_group[g] for g in groups], predicted, delta, usual)
        fitting: list[tuple[TargetsRead, Scaling]] = []
        for scaling in chain(usual[1:], fitted):
            self._scale(scaling)
            if (batch := self._read(groups, predicted, delta)).slope and len(groups) > 1:
                # Among many options, a scaler that is nearly the port's may fit too.
                if not is_open:
                    return batch
                fitting.append((batch, scaling))
        if fitting:
            batch, scaling = min(fitting, key=lambda each: each[0].misfit)
            sizes = np.abs(batch.y) + np.abs(predicted) + np.abs(scaling.shift)
            if batch.misfit <= 64 * SINGLE * sizes.sum():
                self._scale(scaling)
                return batch
        if fitting or (is_open and self._keys is None):
            raise OutOfSight("X has equal rows, whose targets cannot be told apart as it scales y")
        self._scale(usual[0])
        return self._unread(groups)
