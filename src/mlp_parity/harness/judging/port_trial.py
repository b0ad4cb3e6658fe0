"""Judging a user's port of scikit-learn's MLP, on each tier as far as it can see."""

from dataclasses import replace

from mlp_parity.harness.families.mlp.calls import reference_params
from mlp_parity.harness.families.mlp.port import PortCall
from mlp_parity.harness.families.mlp.wrappers import WholeModel, whole_model
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Recording, Trace
from mlp_parity.harness.judging.compare import compare
from mlp_parity.harness.judging.further_runs import (
    errors_on_another_seed,
    far_predictions,
    narrow_start,
    with_magnified,
)
from mlp_parity.harness.judging.shortened import shortened_fit
from mlp_parity.harness.judging.steps.fit import Brief
from mlp_parity.harness.judging.steps.watch import WatchedRun, watch
from mlp_parity.harness.judging.verdicts import Status, Terms, Verdict
from mlp_parity.harness.judging.watched import problems_of, steps_seen, trace_of
from mlp_parity.harness.ports import Port

_LBFGS = "L-BFGS takes no steps that could be judged one by one"


def judge_port(
    case: Case, golden: Recording, port: Port, terms: Terms, verdict: Verdict
) -> tuple[Verdict, Trace]:
    """A port gets the raw rows, and the parameters of the network inside the model."""
    call, model = PortCall.of(case, port), whole_model(case)
    call = replace(call, params=reference_params(model.networks[0]))
    if terms.metric_only:
        trace = call.run()
        return _concluded(
            replace(verdict, comparison=compare(case, golden, trace, exact=False))
        ), trace
    horizon = golden.horizon or 0
    if call.params.get("solver") == "lbfgs":
        trace = call.run()
        return _judge_unseen(call, golden, trace, terms, verdict, _LBFGS), trace
    run = watch(
        problems_of(call, model), call.train, call.predict, Brief(verdict.allowed, [horizon])
    )
    trace = {} if run.predictions is None else call.end_of(run.model, run.predictions)
    if not run.fits:
        return _judge_unseen(call, golden, trace, terms, verdict, run.why_unseen), trace
    trace |= trace_of(run, horizon)
    return _judge_seen(call, model, golden, run, trace, terms, verdict), trace


def _concluded(verdict: Verdict) -> Verdict:
    steps, status = verdict.steps, Status.PASS
    if not (verdict.comparison and verdict.comparison.holds) or (steps and steps.causes):
        status = Status.FAIL
    elif steps and steps.unverified:
        status = Status.ERROR
    return replace(verdict, status=status)


def _judge_seen(
    call: PortCall,
    model: WholeModel,
    golden: Recording,
    run: WatchedRun,
    trace: Trace,
    terms: Terms,
    verdict: Verdict,
) -> Verdict:
    if run.predictions is None:
        return _concluded(replace(verdict, steps=steps_seen(run, run.findings, verdict.allowed)))
    comparison = compare(call.case, golden, trace, partial=True, exact=not call.case.metric_only)
    findings = far_predictions(call, model, run)
    if comparison.is_same_model:
        # Nothing that the steps left open can matter then.
        steps = replace(steps_seen(run, run.findings + findings, verdict.allowed), unverified=())
        return _concluded(replace(verdict, comparison=comparison, steps=steps))
    findings = with_magnified(call, run, verdict.allowed) + narrow_start(call, run) + findings
    steps = steps_seen(run, findings, verdict.allowed)
    reason = ""
    if terms.steps_only:
        comparison = replace(comparison, differences=[], not_observed=[])
    elif comparison.first_departure and steps.holds:
        why = "its allowed departures" if steps.departures else "its own random stream or precision"
        reason = (
            f"Every step was right, but with {why} the port is not the golden's model. To prove "
            "the same algorithm instead, use --steps-only (in pytest, steps_only=True)."
        )
    is_scikit_learns = steps.holds and not (steps.departures or steps.own_scaling)
    may_be_luck = is_scikit_learns and not comparison.first_departure and not comparison.holds
    if may_be_luck and (other := errors_on_another_seed(call, golden, comparison.outputs)):
        worst = max(comparison.outputs, key=lambda each: each.share_used)
        reason = (
            f"every step was right, but by chance the held-out RMSE moved by {worst.cell}, past "
            f"{worst.allowance}; the figure shown is from random_state={other[0]}"
        )
        comparison = replace(comparison, outputs=other[1])
    return _concluded(replace(verdict, comparison=comparison, steps=steps, reason=reason))


def _judge_unseen(
    call: PortCall, golden: Recording, trace: Trace, terms: Terms, verdict: Verdict, why: str
) -> Verdict:
    unseen = f"The port cannot be watched: {why}."
    comparison = compare(call.case, golden, trace, partial=True, exact=not call.case.metric_only)
    if golden.horizon is not None and not call.case.metric_only:
        if short := shortened_fit(call, golden):
            comparison = replace(comparison, differences=short.differences)
            verdict = replace(verdict, shortened=short.words)
        else:
            unseen += " Nor does scikit-learn reproduce itself on any shortened fit."
    if terms.steps_only and comparison.first_departure:
        unseen += " It is not the golden's model either, and its own stream may be all the reason."
        comparison, verdict = replace(comparison, differences=[]), replace(verdict, shortened="")
    verdict = _concluded(replace(verdict, comparison=comparison))
    if verdict.status is Status.FAIL:
        return replace(verdict, reason=unseen)
    if not comparison.differences:
        reason = f"{unseen} That leaves the held-out error, which proves too little."
        return replace(verdict, status=Status.ERROR, reason=reason)
    return verdict
