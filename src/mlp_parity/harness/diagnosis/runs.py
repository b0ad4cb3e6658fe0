"""Running a port on one probe, and holding its predictions against scikit-learn's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any

import numpy as np

from mlp_parity.harness.diagnosis.probes import Probe
from mlp_parity.harness.judging.steps.findings import Cause
from mlp_parity.harness.judging.steps.fit import Brief, WatchedFit
from mlp_parity.harness.judging.steps.rows import Scaling
from mlp_parity.harness.judging.steps.search import UPDATE_RULES
from mlp_parity.harness.judging.steps.watch import WatchedRun, watch
from mlp_parity.harness.ports import Port, port_outputs

TOLERANCE = 1e-9
# The follow-up probes make this epoch the best.
PEAK_EPOCH = 3


@dataclass(eq=False)
class ProbeRun:
    probe: Probe
    watched: WatchedRun

    @property
    def fit(self) -> WatchedFit | None:
        return self.watched.fits[0] if self.watched.fits else None

    @property
    def update_causes(self) -> list[Cause]:
        return list(self.fit.follower.causes.values()) if self.fit and self.fit.follower else []

    @cached_property
    def match(self) -> tuple[float, list[str]]:
        """The largest gap to scikit-learn's predictions over their scale, and what is scaled."""
        gaps = []
        for X_scaling, y_scaling in self._scalings():
            problem = self.probe.problem
            scaled = {"X": X_scaling.distance(problem.X), "y": y_scaling.distance(problem.targets)}
            gaps.append(
                (self._gap(X_scaling, y_scaling), [n for n, d in scaled.items() if d.max() > 1e-5])
            )
            if gaps[-1][0] <= TOLERANCE:
                break
        return min(gaps)

    def _scalings(self) -> Iterator[tuple[Scaling, Scaling]]:
        """The port's own, or if it was not seen, with and without standardising."""
        if self.fit:
            yield self.fit.rows.scaling, self.fit.targets.scaling
            return
        problem = self.probe.problem
        X, y = (
            [Scaling.none(a.shape[1]), Scaling.of(a.mean(axis=0), a.std(axis=0))]
            for a in (problem.X, problem.targets)
        )
        yield from product(X, y[:1] if problem.classes else y)

    def _gap(self, X_scaling: Scaling, y_scaling: Scaling) -> float:
        problem, obtained = self.probe.problem, self.watched.predictions
        X = X_scaling.apply(problem.X)
        if problem.classes:
            expected = self.probe.reference(X, problem.y).predict_proba(X)
        else:
            fitted = self.probe.reference(X, y_scaling.apply(problem.y))
            expected = y_scaling.undo(fitted.predict(X).reshape(problem.y.shape))
        if obtained is None or obtained.shape != expected.shape:
            return np.inf
        gap = np.abs(obtained - expected).max() / np.abs(expected).max()
        return float(gap) if np.isfinite(gap) else np.inf


def run_probe(port: Port, probe: Probe, explains: bool = True) -> ProbeRun:
    problem = probe.problem

    def train(**options: Any) -> Any:
        return port.train(problem.X, problem.y, probe.params, classes=problem.classes, **options)

    def predict(model: Any) -> np.ndarray:
        return port_outputs(model, problem.X, problem.classes, problem.y)

    # Every departure is taken on, so that one does not hide the next.
    brief = Brief([rule.id for rule in UPDATE_RULES], (PEAK_EPOCH, PEAK_EPOCH + 1), explains)
    return ProbeRun(probe, watch([problem], train, predict, brief))
