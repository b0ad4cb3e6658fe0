"""What `golden diff` says: as text, as Markdown and as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from mlp_parity.harness.goldens.traces import N_ITER, Recording
from mlp_parity.harness.judging.review import Proposal
from mlp_parity.harness.reports import machine, markup
from mlp_parity.harness.reports.text import findings, versions

_UNCHANGED = "within tolerance"


def report(proposals: Sequence[Proposal]) -> str:
    return "\n".join([*map(_describe, proposals), "", _summary(proposals)])


def as_markdown(proposals: Sequence[Proposal]) -> str:
    rows = [[each.case.id, each.state or _UNCHANGED, _drift(each)] for each in proposals]
    changes = [markup.block(_describe(each)) for each in proposals if each.state]
    table = markup.table([["case", "golden", "largest drift"], *rows])
    return markup.page("golden diff", _summary(proposals), [table, *changes])


def as_json(proposals: Sequence[Proposal]) -> str:
    entries = [_entry(proposal) for proposal in proposals]
    return machine.document(0, _summary(proposals), proposals=entries)


def _summary(proposals: Sequence[Proposal]) -> str:
    changes = sum(bool(proposal.state) for proposal in proposals)
    return f"{changes} golden(s) would change; {len(proposals) - changes} are {_UNCHANGED}."


def _entry(proposal: Proposal) -> dict[str, Any]:
    comparison = proposal.comparison
    departure = comparison and comparison.first_departure
    outputs = comparison.outputs if comparison else ()
    return {
        "suite": proposal.case.suite,
        "case": proposal.case.name,
        "state": proposal.state or _UNCHANGED,
        "was": proposal.old and _facts(proposal.old),
        "now": _facts(proposal.recording),
        "worst_error": comparison and comparison.worst_error,
        "first_departure": departure and asdict(departure),
        "outputs": [asdict(each) | {"change": each.change} for each in outputs],
    }


def _facts(recording: Recording) -> dict[str, Any]:
    epochs = recording.trace.get(N_ITER)
    return {
        "epochs": None if epochs is None else int(epochs),
        "horizon": recording.horizon,
        "recorded_with": recording.versions,
    }


def _drift(proposal: Proposal) -> str:
    error = proposal.comparison and proposal.comparison.worst_error
    return "" if error is None else f"{error:.1e}"


def _describe(proposal: Proposal) -> str:
    if not proposal.state:
        drift = _drift(proposal)
        return f"{proposal.case.id}: {_UNCHANGED}{drift and f', largest drift {drift}'}"
    lines = [f"{proposal.case.id}: {proposal.state}"]
    if proposal.old:
        lines.append(f"was: {_outline(proposal.old)}")
    lines.append(f"now: {_outline(proposal.recording)}")
    return "\n  ".join(lines + (findings(proposal.comparison) if proposal.comparison else []))


def _outline(recording: Recording) -> str:
    length = f"{recording.trace[N_ITER]} epochs, " if N_ITER in recording.trace else ""
    reach = "the end" if recording.horizon is None else f"epoch {recording.horizon}"
    return f"{length}exact to {reach} ({versions(recording.versions)})"
