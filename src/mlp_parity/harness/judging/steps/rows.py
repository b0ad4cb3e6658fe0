"""Knowing the rows of `X` again in a batch, also after a cast or a scaler of the port's own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.metrics import pairwise_distances_argmin_min

from mlp_parity.harness.judging.steps.problem import SINGLE

_NEIGHBOURS = np.arange(-8, 9)
# Any few rows fit some scaler.
_FEWEST_TO_FIT, _MOST_TO_FIT = 6, 64
_MOST_FAILED_FITS = 12


class Scaling(NamedTuple):
    """What a port does to each column: value · scale + shift."""

    scale: np.ndarray
    shift: np.ndarray

    @classmethod
    def none(cls, columns: int) -> "Scaling":
        return cls(np.ones(columns), np.zeros(columns))

    @classmethod
    def of(cls, centre: Any, spread: np.ndarray) -> "Scaling":
        spread = np.where(spread > 1e-12 * np.abs(centre), spread, 1)
        return cls(1 / spread, -centre / spread)

    def apply(self, values: np.ndarray) -> np.ndarray:
        return values * self.scale + self.shift

    def undo(self, values: np.ndarray) -> np.ndarray:
        return (values - self.shift) / self.scale

    def refitted(self, values: np.ndarray, seen: np.ndarray) -> "Scaling":
        """By least squares. A column that does not vary here keeps its scale."""
        centred = values - values.mean(axis=0)
        varies = np.ptp(values, axis=0) > 0
        slope = (centred * seen).sum(axis=0) / np.where(varies, (centred**2).sum(axis=0), 1)
        scale = np.where(varies & (slope > 0), slope, self.scale)
        return Scaling(scale, (seen - values * scale).mean(axis=0))

    def distance(self, values: np.ndarray) -> np.ndarray:
        """How far each column moves, in its standard deviations."""
        mean, spread = values.mean(axis=0), values.std(axis=0)
        varies = spread > 1e-12 * np.abs(mean)
        moved = np.abs(self.apply(mean) - mean) / np.where(varies, spread, 1)
        return moved + np.abs(self.scale - 1) * varies


def usual_scalings(values: np.ndarray, to_raw: Scaling) -> Iterator[Scaling]:
    yield Scaling.none(values.shape[1])
    yield to_raw
    mean, low, high = values.mean(axis=0), values.min(axis=0), values.max(axis=0)
    yield Scaling.of(mean, values.std(axis=0))
    yield Scaling.of(mean, values.std(axis=0, ddof=1))
    yield Scaling.of(low, high - low)
    yield Scaling.of((low + high) / 2, (high - low) / 2)
    first, median, third = np.quantile(values, [0.25, 0.5, 0.75], axis=0)
    yield Scaling.of(median, third - first)
    yield Scaling.of(0 * mean, np.maximum(high, -low))
    yield Scaling.of(0 * mean, values.std(axis=0))
    yield Scaling.of(mean, 1 + 0 * mean)


def scaling_to_raw(values: np.ndarray, raw: Any) -> Scaling:
    """The way back through the reference's transforms, as far as that is a scaling."""
    none = Scaling.none(values.shape[1])
    if not isinstance(raw, np.ndarray) or raw.size != values.size or not np.isfinite(raw).all():
        return none
    return none.refitted(values, raw.reshape(values.shape).astype(np.float64))


class RowFinder:
    """Rows that rounding cannot tell apart form one *group*; `group_of` numbers them."""

    def __init__(self, X: np.ndarray, raw: Any) -> None:
        self.X = X.astype(np.float64, copy=False)
        self.scaling = Scaling.none(X.shape[1])
        self._to_raw = scaling_to_raw(self.X, raw)
        spread = self.X.std(axis=0)
        self._spread = np.where(spread > 0, spread, 1)
        self._largest = np.abs(self.X).max(axis=0) + np.abs(self._to_raw.shift / self._to_raw.scale)
        # Sorted along a random direction, a row is found by bisection.
        self._direction = np.random.default_rng(0).normal(size=X.shape[1]) / self._spread
        keys = self.X @ self._direction
        self._order = np.argsort(keys)
        keys = keys[self._order]
        self._midpoints = (keys[1:] + keys[:-1]) / 2
        close = self.rounding(self.scaling)
        near = np.flatnonzero(np.diff(keys) <= close @ np.abs(self._direction))
        starts = np.ones(len(X), bool)
        gaps = np.abs(self.X[self._order[near + 1]] - self.X[self._order[near]])
        starts[near + 1] = (gaps > close).any(axis=1)
        self.group_of = np.empty(len(X), np.int64)
        self.group_of[self._order] = np.cumsum(starts) - 1
        self._known = np.empty((0, X.shape[1]))
        self._failed_fits = 0
        # X and its keys in the port's own scale and precision, for the usual, quick look-up.
        self._as_seen: tuple[np.ndarray, ...] | None = None

    def rounding(self, scaling: Scaling) -> np.ndarray:
        """How far float32 can move each column on its way through `scaling`, in units of `X`."""
        return 16 * SINGLE * (self._largest + np.abs(scaling.shift / scaling.scale))

    def groups(self, seen: np.ndarray) -> np.ndarray | None:
        """Each row's group, or None if any is not a row of `X`."""
        if self._as_seen is not None:
            table, direction, midpoints, close = self._as_seen
            rows = self._order[np.searchsorted(midpoints, seen @ direction)]
            gaps = table.take(rows, axis=0)
            gaps -= seen
            if (np.abs(gaps, out=gaps) <= close).all():
                return self.group_of[rows]
        if not np.isfinite(seen).all():
            return None
        starts = []
        for scaling in [self.scaling] if self._as_seen else usual_scalings(self.X, self._to_raw):
            starts.append(scaling)
            rows = self._look_up(seen, scaling)
            if rows.min() >= 0:
                break
        else:
            if (fitted := self._fit_scaling(seen, rows < 0, starts)) is None:
                return None
            scaling, rows = fitted, self._look_up(seen, fitted)
        if scaling is not self.scaling:
            self.scaling = scaling
            self._known = np.vstack([self._known, _extremes(seen)])
            direction = self._direction / scaling.scale
            table, close = scaling.apply(self.X), self.rounding(scaling) * scaling.scale
            midpoints = self._midpoints + scaling.shift @ direction
            self._as_seen = table.astype(seen.dtype), direction, midpoints, close.astype(seen.dtype)
        return self.group_of[rows]

    def _look_up(self, seen: np.ndarray, scaling: Scaling) -> np.ndarray:
        """Row numbers, with -1 for a row that is not there."""
        values, close = scaling.undo(seen), self.rounding(scaling)
        places = np.searchsorted(self._midpoints, values @ self._direction)
        rows = self._order[places]
        missed = np.flatnonzero((np.abs(self.X[rows] - values) > close).any(axis=1))
        if missed.size:
            around = self._order[(places[missed, None] + _NEIGHBOURS).clip(0, len(self.X) - 1)]
            fits = (np.abs(self.X[around] - values[missed, None]) <= close).all(axis=2)
            best = around[np.arange(len(missed)), fits.argmax(axis=1)]
            rows[missed] = np.where(fits.any(axis=1), best, -1)
        return rows

    def _fit_scaling(
        self, seen: np.ndarray, missed: np.ndarray, starts: list[Scaling]
    ) -> Scaling | None:
        """A scaler fitted on some of the rows is near a usual one. Match, refit, and repeat."""
        pool = np.vstack([self._known, seen])
        if len(pool) < _FEWEST_TO_FIT or self._failed_fits >= _MOST_FAILED_FITS:
            return None
        sample = np.vstack([self._known, _extremes(seen), seen[missed][:_MOST_TO_FIT]])
        table = self.X / self._spread

        def nearest(scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
            return pairwise_distances_argmin_min(scaling.undo(sample) / self._spread, table)

        for scaling in sorted(starts, key=lambda each: np.median(nearest(each)[1]))[:3]:
            for share in (0.6, 0.6, 0.9, 1, 1):
                rows, distances = nearest(scaling)
                kept = distances <= np.quantile(distances, share)
                scaling = scaling.refitted(self.X[rows[kept]], sample[kept].astype(np.float64))
                if self._look_up(pool, scaling).min() >= 0:
                    return scaling
        self._failed_fits += 1
        return None


def _extremes(seen: np.ndarray) -> np.ndarray:
    """The rows that pin down a scaling best."""
    return seen[np.unique([*seen.argmin(axis=0), *seen.argmax(axis=0), *range(min(len(seen), 8))])]
