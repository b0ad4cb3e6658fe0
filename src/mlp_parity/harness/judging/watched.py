"""The step tier on a case: what to hold a port against, and what its watched run shows."""

import math
from collections.abc import Collection, Iterator

import numpy as np

from mlp_parity.harness.families.mlp.calls import reference_params
from mlp_parity.harness.families.mlp.port import PortCall, dense_rows
from mlp_parity.harness.families.mlp.tracer import named_layers
from mlp_parity.harness.families.mlp.wrappers import WholeModel, side_by_side
from mlp_parity.harness.goldens.traces import LOSS_CURVE, N_ITER, Trace
from mlp_parity.harness.judging.steps.findings import Finding, settled
from mlp_parity.harness.judging.steps.fit import WatchedFit
from mlp_parity.harness.judging.steps.following import StepErrors
from mlp_parity.harness.judging.steps.problem import Problem
from mlp_parity.harness.judging.steps.rules.network import own_scalings
from mlp_parity.harness.judging.steps.stopping import RIGHT
from mlp_parity.harness.judging.steps.watch import WatchedRun
from mlp_parity.harness.judging.verdicts import StepsSeen


def problems_of(call: PortCall, model: WholeModel) -> list[Problem]:
    case, count, problems = call.case, len(model.networks), []
    for index, network in enumerate(model.networks):
        own = slice(index, index + 1) if count > 1 else slice(None)
        y = case.data["y_train"]
        problems.append(
            Problem(
                dense_rows(network, "X_train"),
                network.data["y_train"],
                reference_params(network),
                dense_rows(network, "X_test"),
                case.is_classification,
                network.data.get("sample_weight"),
                (call.rows("X_train"), y.reshape(len(y), -1)[:, own]) if case.model else None,
                lambda outputs, own=own: model.in_units([outputs] * count)[:, own],  # type: ignore[misc]
            )
        )
    return problems


def trace_of(run: WatchedRun, horizon: int) -> Trace:
    """What the exact tier can compare, other than the predictions."""
    return side_by_side([dict(_arrays(fit, horizon)) for fit in run.fits])


def _arrays(fit: WatchedFit, horizon: int) -> Iterator[tuple[str, np.ndarray]]:
    assert fit.first is not None
    dtype = fit.first.layers[0].weights.dtype
    stages = {"initial": fit.first.weights}
    stages |= {f"step_{n}": weights for n, weights in enumerate(fit.after_step, start=1)}
    is_inferred = fit.last_is_inferred and horizon == len(fit.losses)
    if horizon in fit.after_epoch and not is_inferred:
        stages["horizon"] = fit.after_epoch[horizon]
    if fit.is_followed:
        yield LOSS_CURVE, np.array(fit.losses)
        yield N_ITER, np.array(len(fit.losses), np.int64)
        if fit.problem["early_stopping"] and fit.knows_scores and fit.losses:
            yield "curve/validation_score", np.array(fit.course.curves[RIGHT])
        if (final := fit.final_weights) is not None:
            stages["end"] = final
    for stage, weights in stages.items():
        yield from named_layers(stage, fit.network.layers(weights.astype(dtype))).items()


def steps_seen(run: WatchedRun, findings: list[Finding], allowed: Collection[str]) -> StepsSeen:
    causes, unverified = settled(findings)
    causes.sort(key=lambda cause: (cause.epoch or math.inf, cause.step or math.inf))
    errors = [fit.follower.errors for fit in run.fits if fit.follower]
    return StepsSeen(
        sum(fit.n_steps for fit in run.fits),
        max(len(fit.losses) for fit in run.fits),
        max(errors, key=lambda each: max(each.worst, default=0), default=StepErrors()),
        [cause for cause in causes if cause.id not in allowed],
        [cause for cause in causes if cause.id in allowed],
        [each for each in unverified if each.subject not in allowed],
        list({name: None for fit in run.fits for name in own_scalings(fit)}),
    )
