"""Verdicts as JSON."""

import json
import math
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from mlp_parity.harness.judging.verdicts import Outcome, StepsSeen, Verdict
from mlp_parity.harness.reports.text import summary, tier

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.findings import Cause

FORMAT_VERSION = 1


def report(outcome: Outcome) -> str:
    return document(
        outcome.exit_status,
        summary(outcome),
        problems=list(outcome.problems),
        verdicts=[_verdict(verdict) for verdict in outcome.verdicts],
    )


def document(exit_status: int, in_words: str, **content: Any) -> str:
    head = {"format_version": FORMAT_VERSION, "exit_status": exit_status, "summary": in_words}
    return json.dumps(_strict(head | content), indent=2) + "\n"


def _verdict(verdict: Verdict) -> dict[str, Any]:
    entry = {name: value for name, value in vars(verdict).items() if name != "comparison"}
    entry |= {"proved": verdict.proved, "steps": verdict.steps and _steps(verdict.steps)}
    if comparison := verdict.comparison:
        departure = comparison.first_departure
        entry |= {
            "judged": tier(verdict),
            "horizon": comparison.horizon,
            "worst_error": comparison.worst_error,
            "first_departure": departure and asdict(departure),
            "outputs": [asdict(each) | {"change": each.change} for each in comparison.outputs],
            "not_observed": comparison.not_observed,
        }
    return entry


def _steps(steps: StepsSeen) -> dict[str, Any]:
    return {
        "n_steps": steps.n_steps,
        "n_epochs": steps.n_epochs,
        "worst_share_of_tolerance": max(steps.errors.worst, default=None),
        "causes": [cause_entry(each) for each in steps.causes],
        "departures": [cause_entry(each) for each in steps.departures],
        "unverified": [asdict(each) for each in steps.unverified],
        "own_scaling": steps.own_scaling,
    }


def cause_entry(cause: "Cause") -> dict[str, Any]:
    return {name: value for name, value in vars(cause).items() if name != "unless"}


def _strict(value: Any) -> Any:
    """JSON has no infinity or NaN, so they become null."""
    if isinstance(value, dict):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
