"""Probes made to measure, from the curves that the port itself produced.

A fixed `tol` tells stopping rules apart on one curve only, and any other mistake changes the
curve. So a first run goes to max_iter, and later ones get the settings that are telling for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from mlp_parity.harness.diagnosis.curves import (
    RIGHT,
    Curves,
    StoppingRule,
    reference_curves,
    score_curves,
    validation_predictions,
)
from mlp_parity.harness.diagnosis.probes import SURVEYS, Probe
from mlp_parity.harness.diagnosis.runs import Run

_MOST_SETTINGS = 3
_PEAK_EPOCH = 3


def follow_ups(survey: Run) -> Iterator[Probe]:
    probe = survey.probe
    curves = (survey.observed and score_curves(survey)) or reference_curves(probe)
    for tol, patience in _telling_settings(curves):
        name = f"{probe.name} with tol={tol:g} and n_iter_no_change={patience}"
        yield probe.varied(name, tol=tol, n_iter_no_change=patience)
    if probe is SURVEYS[0]:
        yield from _early_peaks(survey)
    else:
        # Ending on the worst setback tells the last weights from the best.
        setbacks = np.maximum.accumulate(curves[RIGHT]) - curves[RIGHT]
        if setbacks.any():
            epoch = int(setbacks.argmax()) + 1
            yield probe.varied(f"{probe.name} cut at epoch {epoch}", max_iter=epoch)


def _telling_settings(curves: Curves) -> Iterator[tuple[float, int]]:
    """The (tol, patience) under which the most mistaken rules stop at another epoch."""
    right = StoppingRule()
    largest = np.abs(np.diff(curves[RIGHT])).max(initial=1e-9)
    tols = [float(f"{tol:.2g}") for tol in largest * np.geomspace(1e-3, 1.5, 120)]
    rivals = [rule for rule, _ in right.neighbours(curves)]

    def last_epoch(rule: StoppingRule, tol: float, patience: int) -> int:
        return rule.stop(curves, tol, patience) or len(curves[RIGHT])

    exposed = {}
    for tol, patience in product(tols, range(1, 7)):
        due = last_epoch(right, tol, patience)
        # A setting on the edge would let rounding decide.
        if all(last_epoch(right, tol * nudge, patience) == due for nudge in (0.97, 1.03)):
            exposed[tol, patience] = {r for r in rivals if last_epoch(r, tol, patience) != due}
    for _ in range(min(_MOST_SETTINGS, len(exposed))):
        chosen = max(exposed, key=lambda setting: len(exposed[setting]))
        if not (caught := exposed.pop(chosen)):
            return
        yield chosen
        exposed = {setting: rules - caught for setting, rules in exposed.items()}


def _early_peaks(survey: Run) -> Iterator[Probe]:
    """Make an early epoch the best, by taking its predictions as the held-out targets."""
    if (validation := _predictions_around_peak(survey)) is None:
        return
    rows, peak, later = validation
    y = survey.probe.y.copy()
    y[rows] = peak
    peaked = replace(survey.probe, y=y)
    yield peaked.varied("an early best epoch", n_iter_no_change=2, max_iter=_PEAK_EPOCH + 6)
    yield peaked.varied("an early best epoch, then max_iter", max_iter=_PEAK_EPOCH + 2)
    # Targets far along one output's path keep the squared error falling, but hardly move R².
    y = y.copy()
    y[rows, 0] += 1e3 * (later - peak)[:, 0]
    disputed = replace(survey.probe, y=y)
    yield disputed.varied("outputs that disagree", n_iter_no_change=1, max_iter=_PEAK_EPOCH + 6)


def _predictions_around_peak(survey: Run) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The held-out rows, and their predictions at the peak and an epoch later."""
    probe, epochs = survey.probe, (_PEAK_EPOCH, _PEAK_EPOCH + 1)
    if survey.observed:
        validation = validation_predictions(survey)
        if validation is None or not len(survey.held_out) or len(survey.epochs) < epochs[1]:
            return None
        rows, predictions = validation
        return rows, predictions[epochs[0] - 1], predictions[epochs[1] - 1]
    rng = probe.stream()
    rng.uniform(size=sum(a.size for a in probe.reference.coefs_ + probe.reference.intercepts_))
    rows = rng.permutation(len(probe.X))[: probe.n_held_out]
    peak, later = (probe.varied("", max_iter=n).reference.predict(probe.X[rows]) for n in epochs)
    return rows, peak, later
