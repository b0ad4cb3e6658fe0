"""What `golden diff` prints."""

from collections.abc import Sequence

from mlp_parity.harness.goldens.traces import N_ITER, Recording
from mlp_parity.harness.judging.review import Proposal
from mlp_parity.harness.reports.text import findings, versions


def report(proposals: Sequence[Proposal]) -> str:
    changes = sum(bool(proposal.state) for proposal in proposals)
    closing = f"{changes} golden(s) would change; {len(proposals) - changes} are within tolerance."
    return "\n".join([*map(_describe, proposals), "", closing])


def _describe(proposal: Proposal) -> str:
    comparison = proposal.comparison
    if not proposal.state and comparison:
        drift = comparison.worst_error or 0
        return f"{proposal.case.id}: within tolerance, largest drift {drift:.1e}"
    lines = [f"{proposal.case.id}: {proposal.state}"]
    if proposal.old:
        lines.append(f"was: {_outline(proposal.old)}")
    lines.append(f"now: {_outline(proposal.recording)}")
    return "\n  ".join(lines + (findings(comparison) if comparison else []))


def _outline(recording: Recording) -> str:
    reach = "the end" if recording.horizon is None else f"epoch {recording.horizon}"
    return f"{recording.trace[N_ITER]} epochs, exact to {reach} ({versions(recording.versions)})"
