"""Where a fit should stop and which epoch was its best, by the port's own scores."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mlp_parity.harness.judging.steps.problem import SINGLE, Problem
from mlp_parity.harness.judging.steps.scores import Score
from mlp_parity.harness.ports import reference_defaults
from mlp_parity.mlp.rules.optimizer import Solver

Curves = dict[str, list[float]]
RIGHT = "scikit-learn's score"
_MOST_MISTAKES_NAMED = 3


class Course:
    """A fit's scores so far. A gain within rounding of `tol` can count either way, so it keeps
    every (stalled epochs, rate) that the port may rightly be in."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.curves: Curves = {}
        self.lows: list[float] = []
        self.highs: list[float] = []
        self.may_stop_now = False
        self.overdue_since: int | None = None
        self._solver = Solver.from_params({**reference_defaults(), **problem.params})
        self._states = {(0, self._solver.rate)}
        self._best_low = self._best_high = -math.inf
        self._rows_seen = 0

    @property
    def rates(self) -> list[float]:
        return sorted({rate for _, rate in self._states}, reverse=True)

    def keep_rates(self, rates: Sequence[float]) -> None:
        self._states = {state for state in self._states if state[1] in rates} or self._states

    def end_epoch(self, score: Score, n_rows: int) -> None:
        for name, value in {RIGHT: score.value, **score.rivals}.items():
            self.curves.setdefault(name, []).append(value)
        self.lows.append(score.low)
        self.highs.append(score.high)
        tol, self._rows_seen = self.problem["tol"], self._rows_seen + n_rows
        # Only an accuracy has no rounding of its own, but adding `tol` to it has.
        edge = 4 * SINGLE * (score.low == score.high and tol > 0)
        outcomes = {
            score.low < self._best_high + tol + edge,
            not score.high >= self._best_low + tol - edge,
        }
        self._best_low = max(self._best_low, score.low)
        self._best_high = max(self._best_high, score.high)
        self.may_stop_now, going = False, set()
        for (count, rate), stalled in ((s, o) for s in self._states for o in outcomes):
            solver = replace(self._solver, rate=rate)
            solver.end_epoch(self._rows_seen)
            if (count := count + 1 if stalled else 0) <= self.problem["n_iter_no_change"]:
                going.add((count, solver.rate))
            elif solver.on_plateau()[0]:
                self.may_stop_now = True
            else:
                going.add((0, solver.rate))
        if not going:
            self.overdue_since = self.overdue_since or len(self.lows)
        self._states = going or {(0, solver.rate)}

    @property
    def stopped_rightly(self) -> bool:
        last, limit = len(self.lows), self.problem["max_iter"]
        if last > limit or (self.overdue_since or last) < last:
            return False
        return self.may_stop_now or last == limit

    def best_epochs(self) -> list[int]:
        """Those that rounding allows. Of equal scores, the first is the best."""
        lows, highs = np.array(self.lows), np.array(self.highs)
        before = np.maximum.accumulate([-np.inf, *lows[:-1]])
        return (np.flatnonzero((highs > before) & (highs >= lows.max())) + 1).tolist()


@dataclass(frozen=True)
class StoppingVariant:
    """scikit-learn's rule by default. Each field is a way to depart from it."""

    score: str = RIGHT
    tol: float | None = None
    patience: int | None = None
    late_by: int = 0
    baseline: str = "the best epoch"
    resets: bool = True

    def stop(self, curves: Curves, tol: float, patience: int) -> int | None:
        """The epoch after which training stops, or None if it goes on past the curve."""
        tol = tol if self.tol is None else self.tol
        patience = patience if self.patience is None else self.patience
        best, count = -math.inf, 0
        for epoch, score in enumerate(curves[self.score], start=1):
            gained = score >= best + tol
            count = count + 1 if not gained else 0 if self.resets else count
            if count > patience + self.late_by:
                return epoch
            if self.baseline == "the best epoch":
                best = max(best, score)
            elif gained or self.baseline == "the previous epoch":
                best = score
        return None

    def neighbours(self, curves: Curves) -> Iterator[tuple[StoppingVariant, str]]:
        """The rules one more mistake away, each with that mistake in words."""
        defaults = reference_defaults()
        yield replace(self, late_by=-1), "stops when the count reaches n_iter_no_change"
        yield replace(self, late_by=1), "waits one epoch too long"
        yield replace(self, tol=0.0), "ignores tol"
        yield replace(self, patience=10**9), "never stops before max_iter"
        yield replace(self, patience=defaults["n_iter_no_change"]), "ignores n_iter_no_change"
        yield replace(self, resets=False), "never resets its count"
        for baseline in ("the last epoch that gained tol", "the previous epoch"):
            yield replace(self, baseline=baseline), f"measures gains from {baseline}"
        for score in curves:
            if score != RIGHT:
                yield replace(self, score=score), f"watches {score}"

    def explains(self, course: Course) -> bool:
        problem, last = course.problem, len(course.lows)
        stop = self.stop(course.curves, problem["tol"], problem["n_iter_no_change"])
        return (stop or problem["max_iter"]) == last


def fewest_mistakes(courses: Sequence[Course]) -> list[str]:
    """The known mistakes that every simplest account of the stopping epochs needs."""
    shared = min((course.curves for course in courses), key=len)
    variants: dict[StoppingVariant, list[str]] = {StoppingVariant(): []}
    # One fit's stopping epoch can bear out one mistake, and no more.
    for _ in range(min(len(courses), _MOST_MISTAKES_NAMED)):
        added = {
            neighbour: [mistake, *mistakes]
            for variant, mistakes in variants.items()
            for neighbour, mistake in variant.neighbours(shared)
            if neighbour not in variants
        }
        variants |= added
        if fitting := [each for each in added if all(map(each.explains, courses))]:
            return [m for m in added[fitting[0]] if all(m in added[each] for each in fitting)]
    return []
