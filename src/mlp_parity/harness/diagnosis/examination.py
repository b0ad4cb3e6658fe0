"""Putting together what the probes showed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from mlp_parity.harness.diagnosis import stream
from mlp_parity.harness.diagnosis.offers import Offer
from mlp_parity.harness.diagnosis.runs import TOLERANCE, ProbeRun
from mlp_parity.harness.judging.steps.findings import (
    UNEXPLAINED,
    Cause,
    Fault,
    Finding,
    Unverified,
    settled,
)
from mlp_parity.harness.judging.steps.rules import RULES
from mlp_parity.harness.judging.steps.rules.ending import describe_stop, needs_no_score
from mlp_parity.harness.judging.steps.search import UPDATE_RULES


@dataclass(frozen=True)
class Diagnosis:
    """`differences` has, for each probe that the port finished, the largest gap between its
    predictions and scikit-learn's over their scale. `errors` has its tracebacks on the others.

    `not_offered` is what a port need not offer, and `scales` which of X and y it scales inside.
    """

    port: str
    causes: list[Cause]
    unverified: list[Unverified]
    differences: dict[str, float]
    errors: list[str]
    exit_status: int
    not_offered: list[Unverified] = field(default_factory=list)
    scales: list[str] = field(default_factory=list)


def conclude(port: str, runs: list[ProbeRun], offer: Offer) -> Diagnosis:
    if offer.has_fixed_settings:
        # The first probe ran before that was known.
        runs = [offer.run(runs[0].probe) or runs[0], *runs[1:]]
    differences = {run.probe.name: run.match[0] for run in runs}
    name, worst = max(differences.items(), key=lambda each: each[1], default=("", 0))
    causes, unverified = examine(runs) if worst > TOLERANCE else ([], [])
    if worst > TOLERANCE and not causes and not unverified:
        reason = (
            f"no rule was seen broken, yet on the probe with {name} the predictions differ from "
            f"scikit-learn's by {worst:.1e} of their scale"
        )
        unverified.append(Unverified("unexplained difference", reason))
    status = 1 if worst > TOLERANCE or offer.has_fixed_settings else 2 if offer.lacking else 0
    scales = sorted({name for run in runs if run.fit or not status for name in run.match[1]})
    unverified += offer.lacking
    return Diagnosis(
        port, causes, unverified, differences, offer.errors, status, offer.left_out, scales
    )


def examine(runs: Sequence[ProbeRun]) -> tuple[list[Cause], list[Unverified]]:
    """One cause for each broken rule, in the order of the rules, and what stays unverified."""
    causes, unverified = settled(_findings(runs))
    found = {cause.id: cause for cause in causes}
    if "init" in found:
        # A sample too small to show the wrong distribution would pass for another stream.
        unverified = [each for each in unverified if each.subject != "random stream"]
    if unexplained := found.get(UNEXPLAINED):
        words = f"at step {unexplained.step}, {unexplained.found}. To mend it, {unexplained.fix}"
        unverified.insert(0, Unverified("unexplained steps", words))
    return [found[rule] for rule in RULES if rule in found], unverified


def _findings(runs: Sequence[ProbeRun]) -> Iterator[Finding]:
    if {run.probe.problem["random_state"] for run in runs if run.match[0] > TOLERANCE} == {0}:
        found = "only random_state=0 gives another model, as `random_state or 42` would"
        yield RULES["init"].cause(Fault(found), None, None)
    seen = [(run, run.fit) for run in runs if run.fit]
    if unseen := [run for run in runs if not run.fit]:
        subject = f"{len(unseen)} of {len(runs)} probes" if seen else "every rule of training"
        yield Unverified(subject, unseen[0].watched.why_unseen)
    of_the_update = {UNEXPLAINED, *(rule.id for rule in UPDATE_RULES)}
    is_told = any(run.update_causes for run in runs if run.probe.shows_update)
    for run, fit in seen:
        for each in fit.findings:
            if isinstance(each, Unverified):
                yield each
            elif each.id == "stopping-rule" and not fit.course.stopped_rightly:
                yield replace(each, found=_stop_in_words(run, runs))
            elif each.id not in of_the_update or run.probe.shows_update or not is_told:
                yield each
        yield from stream.findings(fit, run.watched.permutations, run.probe.shows_stream)
    yield from stream.precision_of_predictions(run.watched.predictions for run in runs)
    fits = [fit for _, fit in seen if fit.ledger.firsts]
    if fits and all(len({*fit.ledger.firsts[0].sizes}) == 1 for fit in fits):
        yield Unverified("penalty-last-batch", "the port never trained on a short batch")
    early = [fit for fit in fits if fit.problem["early_stopping"] and fit.knows_scores]
    if fits and all(len(fit.losses) in fit.course.best_epochs() for fit in early):
        yield Unverified("best-weights", "no run was seen to end after its best epoch")


def _stop_in_words(run: ProbeRun, runs: Sequence[ProbeRun]) -> str:
    """Together, the stopping epochs of all the probes of its kind tell which mistake it is."""
    assert run.fit is not None
    early = run.fit.problem["early_stopping"]
    fits = [each.fit for each in runs if each.fit and each.fit.losses]
    alike = [
        f
        for f in fits
        if f.problem["early_stopping"] == early and (f.knows_scores or needs_no_score(f.course))
    ]
    return describe_stop(run.fit.course, [fit.course for fit in alike])
