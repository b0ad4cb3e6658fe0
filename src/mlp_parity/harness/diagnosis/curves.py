"""Score a run's epochs as scikit-learn would, and as mistaken ports do. Higher is better."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mlp_parity.harness.diagnosis.network import output_activation, predictions_at
from mlp_parity.harness.diagnosis.probes import Probe
from mlp_parity.harness.diagnosis.runs import Run
from mlp_parity.harness.ports import reference_defaults

Curves = dict[str, np.ndarray]
RIGHT = "scikit-learn's score"


def validation_predictions(run: Run) -> tuple[np.ndarray, np.ndarray] | None:
    """The held-out rows (all rows if there are none), and their predictions after each epoch."""
    rows = run.held_out if len(run.held_out) > 1 else np.arange(len(run.probe.X))
    ends = [epoch[-1].afterwards or epoch[-1].passes for epoch in run.epochs]
    made = [predictions_at(run, passes, rows) for passes in ends]
    return None if any(each is None for each in made) else (rows, np.array(made))


def score_curves(run: Run) -> Curves | None:
    losses = _loss_curves(run)
    if not run.probe["early_stopping"] or losses is None:
        return losses
    if (validation := validation_predictions(run)) is None:
        return None
    rows, predictions = validation
    y = run.probe.y[rows]
    errors = np.mean((predictions - y) ** 2, axis=1)
    variances = np.maximum(y.var(axis=0), 1e-300)
    return {
        RIGHT: 1 - (errors / variances).mean(axis=1),
        "the validation loss": -errors.mean(axis=1) / 2,
        "the validation MSE": -errors.mean(axis=1),
        "R2 pooled over the outputs": 1 - errors.sum(axis=1) / variances.sum(),
        "the training loss": losses[RIGHT],
    }


def _loss_curves(run: Run) -> Curves | None:
    if (last := output_activation(run)) is None:
        return None
    epochs = []
    for epoch in run.epochs:
        passes = [each for step in epoch for each in step.passes]
        rows = np.array([len(each.rows) for each in passes])
        errors = [last.apply(p.layers[-1].output) - run.probe.y[p.rows] for p in passes]
        data = np.array([np.mean(error**2) / 2 for error in errors])
        norms = np.array([sum(np.sum(layer.weights**2) for layer in p.layers) for p in passes])
        norms *= np.array([len(p.rows) / len(step.rows) for step in epoch for p in step.passes])
        penalty = run.probe["alpha"] * norms / (2 * rows)
        share = rows / rows.sum()
        epochs.append(
            {
                RIGHT: share @ (data + penalty),
                "a loss without the penalty": share @ data,
                "a loss summed over the outputs": share @ (data * run.probe.y.shape[1] + penalty),
                "a loss without the half": share @ (2 * data + penalty),
                "a loss that weighs all batches alike": np.mean(data + penalty),
                "the last batch's loss": data[-1] + penalty[-1],
            }
        )
    return {name: -np.array([epoch[name] for epoch in epochs]) for name in epochs[0]}


def reference_curves(probe: Probe) -> Curves:
    """scikit-learn's own curve and multiples of it, for a port whose epochs cannot be seen."""
    fitted = probe.reference
    scores = np.array(fitted.validation_scores_ or [-loss for loss in fitted.loss_curve_])
    return {RIGHT: scores} | {f"{k} times": k * scores for k in (0.5, 0.8, 1.25, 2)}


@dataclass(frozen=True)
class StoppingRule:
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
        best, count = -np.inf, 0
        for epoch, score in enumerate(curves[self.score].tolist(), start=1):
            gained = score >= best + tol
            count = count + 1 if not gained else 0 if self.resets else count
            if count > patience + self.late_by:
                return epoch
            if self.baseline == "the best epoch":
                best = max(best, score)
            elif gained or self.baseline == "the previous epoch":
                best = score
        return None

    def neighbours(self, curves: Curves) -> Iterator[tuple[StoppingRule, str]]:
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
