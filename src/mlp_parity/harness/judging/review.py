"""Changing goldens: propose from the reference, review in numbers, accept."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from mlp_parity.harness.errors import CannotRunError, HarnessError
from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.store import GoldenError, Store
from mlp_parity.harness.goldens.traces import PREDICTIONS, Recording, stage_of
from mlp_parity.harness.judging.compare import Comparison, compare


@dataclass(frozen=True)
class Proposal:
    """`state` says why the golden has to change, and is empty if it only drifted."""

    case: Case
    recording: Recording
    state: str
    old: Recording | None = None
    comparison: Comparison | None = None


def record(case: Case) -> Recording:
    try:
        return family_of(case).recorder.record(case)
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise HarnessError(f"The reference cannot fit {case.id}: {error}") from error


def regenerate(
    store: Store, cases: Sequence[Case], on_progress: Callable[[int, int], None]
) -> dict[str, str]:
    """Propose a golden for each case, and return why any was left out.

    Nothing is written until every case has run, so an interrupted call records nothing.
    """
    recordings, left_out = [], {}
    for done, case in enumerate(cases):
        on_progress(done, len(cases))
        try:
            recordings.append((case, record(case)))
        except CannotRunError as error:
            left_out[case.id] = str(error)
    for case, recording in recordings:
        store.pending.write(case, recording)
    return left_out


def proposals(store: Store, cases: Sequence[Case]) -> list[Proposal]:
    return [_proposal(store, case) for case in cases if store.pending.path(case).exists()]


def accept(store: Store, proposal: Proposal, even_drift: bool) -> bool:
    """Return whether the golden changed. Drift within tolerance stays out of version control."""
    changes = bool(proposal.state) or even_drift
    if changes:
        store.write(proposal.case, proposal.recording)
    store.pending.remove(proposal.case)
    return changes


def _proposal(store: Store, case: Case) -> Proposal:
    try:
        new = store.pending.read(case)
    except GoldenError as error:
        raise HarnessError(
            f"The proposal for {case.id} is {error.kind}: {error.reason}. "
            "Run `mlp-parity golden regen` again."
        ) from None
    try:
        old, state = store.read(case), ""
    except GoldenError as error:
        if error.remedy:
            raise HarnessError(
                f"The golden of {case.id} is {error.kind}: {error.reason}. Next: {error.remedy}"
            ) from None
        if error.kind != "stale":
            return Proposal(case, new, "new" if error.kind == "missing" else "was damaged")
        old, state = store.read(case, allow_stale=True), "case changed"
    if old.trace[PREDICTIONS].shape != new.trace[PREDICTIONS].shape:
        return Proposal(case, new, state or "moved", old)
    comparison = compare(case, _at_shared_horizon(old, new), new.trace)
    return Proposal(case, new, state or ("" if comparison.holds else "moved"), old, comparison)


def _at_shared_horizon(old: Recording, new: Recording) -> Recording:
    """Weights kept at two different horizons cannot be compared, but the curves can."""
    if old.horizon in (None, new.horizon):
        return old
    trace = {name: array for name, array in old.trace.items() if stage_of(name) != "horizon"}
    return Recording(trace, old.horizon, old.versions)
