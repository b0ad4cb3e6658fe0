"""Apply every rule to what was seen of a port's runs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from mlp_parity.harness.diagnosis import batches, network, optimiser, penalty, randomness
from mlp_parity.harness.diagnosis.findings import RULES, Cause, Finding, Unverified
from mlp_parity.harness.diagnosis.probes import HOLD_OUT, PENALTY
from mlp_parity.harness.diagnosis.runs import Run
from mlp_parity.harness.diagnosis.stopping import check_stopping
from mlp_parity.harness.diagnosis.updates import read_updates

_NOT_SEEN = (
    "no training steps were seen. They show only where the rows of X go, unscaled, through torch "
    "matrix products in the calling thread, and the weights change and stay finite"
)
_FIXED_SETTINGS = Unverified(
    "fixed settings",
    "the port takes none of learning_rate_init, beta_1, beta_2, epsilon and batch_size. It was "
    "judged at scikit-learn's defaults for them, and is wrong for any other value",
)


def examine(runs: Sequence[Run]) -> tuple[list[Cause], list[Unverified]]:
    """One cause for each broken rule, in the order of the rules, and what stays unverified."""
    first: dict[str, Cause] = {}
    unverified: dict[str, Unverified] = {}
    for finding in _findings(runs):
        if isinstance(finding, Cause):
            first.setdefault(finding.id, finding)
        else:
            unverified.setdefault(finding.subject, finding)
    if "init" in first:
        # A sample too small to show the wrong distribution would pass for another stream.
        unverified.pop("random stream", None)
    causes = [first[rule] for rule in RULES if rule in first]
    return causes, [each for subject, each in unverified.items() if subject not in first]


def _findings(runs: Sequence[Run]) -> list[Finding]:
    findings: list[Finding] = []
    for run in runs:
        findings += network.check_architecture(run)
        findings += network.check_dtype(run)
    seen = [run for run in runs if run.observed]
    if not seen:
        return [*findings, Unverified("every rule of training", _NOT_SEEN)]
    if unseen := len(runs) - len(seen):
        findings.append(Unverified(f"{unseen} of {len(runs)} probes", _NOT_SEEN))

    updates = read_updates({run.probe: run for run in seen})
    fixed = updates.keeps_default_settings and batches.always_batches_automatically(seen)
    findings += [_FIXED_SETTINGS] if fixed else optimiser.check_settings(updates)
    findings += optimiser.check_epsilon(updates, at_default=fixed)
    findings += optimiser.check_loss(updates)
    findings += penalty.check_penalty(updates)
    findings += optimiser.check_explained(updates)
    for run in seen:
        findings += randomness.check_init(run)
    if any(map(batches.samples_with_replacement, seen)):
        return [
            *findings,
            Cause("shuffle", "batches are sampled with replacement"),
            Unverified(
                "batch-size, drop-last, validation-split, stopping-rule, best-weights",
                "batches sampled with replacement make no epochs to judge",
            ),
        ]
    for run in seen:
        findings += _check_rows(run, fixed)
    causes = {finding.id for finding in findings if isinstance(finding, Cause)}
    return [*findings, *check_stopping(seen, causes)]


def _check_rows(run: Run, fixed: bool) -> Iterator[Finding]:
    if not fixed:
        yield from batches.check_batch_size(run)
    yield from batches.check_drop_last(run)
    wrong_split = list(batches.check_split(run))
    yield from wrong_split
    if (
        run.probe is PENALTY
        or (run.probe is HOLD_OUT and not wrong_split)
        or not run.probe["shuffle"]
    ):
        yield from randomness.check_shuffle(run)
