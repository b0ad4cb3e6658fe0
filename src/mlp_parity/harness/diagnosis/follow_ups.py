"""Probes made to measure, from the curves that the port itself produced.

A fixed `tol` tells stopping rules apart on one curve only, and any other mistake changes the
curve. So a first run goes to max_iter, and later ones get the settings that are telling for it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import product

import numpy as np

from mlp_parity.harness.diagnosis.probes import SMOOTH, Probe
from mlp_parity.harness.diagnosis.runs import PEAK_EPOCH, ProbeRun
from mlp_parity.harness.judging.steps.stopping import RIGHT, Curves, StoppingVariant

_MOST_SETTINGS = 3


def follow_ups(survey: ProbeRun) -> Iterator[Probe]:
    probe, fit = survey.probe, survey.fit
    curves = (fit and fit.knows_scores and fit.course.curves) or _reference_curves(probe)
    for tol, patience in _telling_settings(curves):
        name = f"{probe.name} with tol={tol:g} and n_iter_no_change={patience}"
        yield probe.varied(name, tol=tol, n_iter_no_change=patience)
    if probe.name == SMOOTH:
        yield from _early_peaks(survey)
    else:
        # Ending on the worst setback tells the last weights from the best.
        setbacks = np.maximum.accumulate(curves[RIGHT]) - curves[RIGHT]
        if setbacks.any():
            epoch = int(setbacks.argmax()) + 1
            yield probe.varied(f"{probe.name} cut at epoch {epoch}", max_iter=epoch)


def _reference_curves(probe: Probe) -> Curves:
    """scikit-learn's own curve and multiples of it, for a port whose epochs cannot be seen."""
    fitted = probe.reference(probe.problem.X, probe.problem.y)
    scores = fitted.validation_scores_ or [-loss for loss in fitted.loss_curve_]
    return {RIGHT: scores} | {f"{k} times": [k * s for s in scores] for k in (0.5, 0.8, 1.25, 2)}


def _telling_settings(curves: Curves) -> Iterator[tuple[float, int]]:
    """The (tol, patience) under which the most mistaken rules stop at another epoch."""
    right = StoppingVariant()
    largest = np.abs(np.diff(curves[RIGHT])).max(initial=1e-9)
    tols = [float(f"{tol:.2g}") for tol in largest * np.geomspace(1e-3, 1.5, 120)]
    rivals = [rule for rule, _ in right.neighbours(curves)]

    def last_epoch(rule: StoppingVariant, tol: float, patience: int) -> int:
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


def _early_peaks(survey: ProbeRun) -> Iterator[Probe]:
    """Make an early epoch the best, by taking its predictions as the held-out targets."""
    if (validation := _predictions_around_peak(survey)) is None:
        return
    rows, peak, later = validation
    y, classes = survey.probe.problem.y.copy(), survey.probe.task.classes
    y[rows] = peak if not classes else peak.argmax(axis=1) if y.ndim == 1 else peak > 0.5
    peaked = replace(survey.probe, given_y=y)
    yield peaked.varied("an early best epoch", n_iter_no_change=2, max_iter=PEAK_EPOCH + 6)
    yield peaked.varied("an early best epoch, then max_iter", max_iter=PEAK_EPOCH + 2)
    if not classes:
        # Targets far along one output's path keep the squared error falling, but hardly move R².
        y = y.copy()
        y[rows, 0] += 1e3 * (later - peak)[:, 0]
        disputed = replace(survey.probe, given_y=y)
        yield disputed.varied("outputs that disagree", n_iter_no_change=1, max_iter=PEAK_EPOCH + 6)


def _predictions_around_peak(survey: ProbeRun) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The held-out rows, and their predictions at the peak and an epoch later."""
    problem, epochs = survey.probe.problem, (PEAK_EPOCH, PEAK_EPOCH + 1)
    if fit := survey.fit:
        if not (fit.knows_scores and epochs[1] in fit.after_epoch and fit.ledger.n_held_out):
            return None
        rows = fit.targets.row_of[fit.ledger.held_out]
        peak, later = (fit.predictor.predictions(fit.after_epoch[n])[0][rows] for n in epochs)
        return rows, peak, later
    fits = [survey.probe.varied("", max_iter=n).reference(problem.X, problem.y) for n in epochs]
    rng = np.random.RandomState(problem["random_state"])
    rng.uniform(size=sum(a.size for a in fits[0].coefs_ + fits[0].intercepts_))
    if not len(rows := rng.permutation(len(problem.X))[: problem.n_held_out]):
        return None
    method = "predict_proba" if problem.classes else "predict"
    peak, later = (getattr(each, method)(problem.X[rows]).reshape(len(rows), -1) for each in fits)
    return rows, peak, later
