"""Verdicts in words, for the terminal and for pytest."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

from mlp_parity.harness.goldens.differences import Difference
from mlp_parity.harness.goldens.traces import stage_of
from mlp_parity.harness.judging.compare import Comparison
from mlp_parity.harness.judging.verdicts import Claim, Outcome, Status, Verdict
from mlp_parity.harness.reports import CONCLUSIONS

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.findings import Cause

_STAGES = {
    "initial": "before the first step",
    "horizon": "at the horizon",
    "end": "at the end of the fit",
    "settled": "at the end of the fit",
}


def report(outcome: Outcome) -> str:
    suites = [list(group) for _, group in groupby(outcome.verdicts, lambda each: each.suite)]
    sections = [
        f"{outcome.descriptions.get(verdicts[0].suite, '')}\n{table(suite_rows(verdicts))}".lstrip()
        for verdicts in suites
    ]
    closing = f"{proved(outcome)}\n{summary(outcome)}".lstrip()
    return "\n\n".join([*sections, *notes(outcome), *troubles(outcome), closing])


def notes(outcome: Outcome) -> list[str]:
    """What was skipped, and what a pass rests on, once for all the cases that share it."""
    skipped = Counter(each.reason for each in outcome.verdicts if each.status is Status.SKIP)
    cases: dict[str, list[str]] = {}
    for verdict in outcome.verdicts:
        for note in terms_of(verdict) if verdict.status is Status.PASS else ():
            cases.setdefault(note, []).append(verdict.id)
    lines = [f"Skipped {count}: {reason}." for reason, count in skipped.items()]
    lines += [f"{', '.join(ids)}: {note}" for note, ids in cases.items()]
    return ["\n".join(lines)] if lines else []


def troubles(outcome: Outcome) -> list[str]:
    explained: dict[object, str] = {}
    for verdict in outcome.verdicts:
        # One broken golden is one problem, however many engines met it.
        is_own = verdict.status is Status.FAIL or verdict.comparison
        if verdict.status in (Status.FAIL, Status.ERROR):
            explained.setdefault(
                (verdict.subject, verdict.id) if is_own else verdict.reason, explain(verdict)
            )
    return [*explained.values(), *outcome.problems]


def summary(outcome: Outcome) -> str:
    return f"{CONCLUSIONS[outcome.exit_status]}: {counts(outcome)}."


def proved(outcome: Outcome) -> str:
    """What the passes proved, or "" if there were none."""
    claims = Counter(verdict.proved for verdict in outcome.verdicts)
    parts = [f"{claim} ({claims[claim]})" for claim in Claim if claims[claim]]
    return f"Proved: {', '.join(parts)}." if parts else ""


def counts(outcome: Outcome) -> str:
    words = ("passed", "failed", "skipped", "could not be compared")
    parts = [
        f"{outcome.count(s)} {w}" for s, w in zip(Status, words, strict=True) if outcome.count(s)
    ]
    if outcome.problems:
        parts.append(f"{len(outcome.problems)} other problem(s)")
    if not outcome.count(Status.FAIL) and not any(each.comparison for each in outcome.verdicts):
        parts.append("nothing was compared")
    return ", ".join(parts)


def explain(verdict: Verdict) -> str:
    """The broken rules come first, since they say what to do."""
    lines = [f"{verdict.status.upper()} {verdict.id} [{verdict.subject}]"]
    for cause in verdict.causes:
        lines += [
            f"{cause.id}{place(cause)}: {cause.found}",
            f"  {cause.expected}",
            f"  fix: {cause.fix}",
        ]
    lines += reasons(verdict)
    if verdict.comparison:
        if verdict.comparison.not_observed and not verdict.steps:
            stages = dict.fromkeys(
                name if stage_of(name) == "end" else stage_of(name)
                for name in verdict.comparison.not_observed
            )
            lines.append(f"not observed: {', '.join(stages)}")
        lines.append(f"golden: {verdict.golden_path} ({versions(verdict.recorded_with)})")
    if verdict.next_command:
        lines.append(f"next: {verdict.next_command}")
    return "\n  ".join(lines)


def reasons(verdict: Verdict) -> list[str]:
    """Why it did not pass, besides the rules that it broke."""
    lines = []
    for each in verdict.steps.unverified if verdict.steps else ():
        lines.append(f"not verified, {each.subject}: {each.reason}")
    if verdict.reason and verdict.status is not Status.PASS:
        lines.append(verdict.reason)
    if verdict.shortened:
        lines.append(f"judged exactly on {verdict.shortened}")
    lines += findings(verdict.comparison) if verdict.comparison else ()
    if any(cause.id != "unexplained" for cause in verdict.causes):
        lines.append("to keep a departure on purpose, name it: --allow ID (in pytest, allow=)")
    return lines + terms_of(verdict)


def place(cause: "Cause") -> str:
    parts = [f"{word} {n}" for word, n in (("epoch", cause.epoch), ("step", cause.step)) if n]
    return f" at {', '.join(parts)}" if parts else ""


def terms_of(verdict: Verdict) -> list[str]:
    """What a reader must know besides the status."""
    lines = [verdict.reason] if verdict.reason and verdict.status is Status.PASS else []
    if verdict.allowed:
        seen = {cause.id for cause in verdict.steps.departures} if verdict.steps else set()
        lines.append(
            f"allowed: {', '.join(each + ' (seen)' * (each in seen) for each in verdict.allowed)}"
        )
    if verdict.steps and verdict.steps.own_scaling and verdict.steps.holds:
        scaled = " and ".join(verdict.steps.own_scaling)
        lines.append(f"the port scales {scaled} in its own way, and its steps were judged on that")
    if verdict.status is Status.PASS and ":" in (source := next(iter(verdict.recorded_with), "")):
        lines.append(f"the golden is from {source} {verdict.recorded_with[source]}")
    return lines


def findings(comparison: Comparison) -> list[str]:
    lines = []
    if departure := comparison.first_departure:
        lines.append(f"the runs first part {describe(departure)}")
    return lines + [output.describe() for output in comparison.outputs]


def describe(difference: Difference) -> str:
    stage = stage_of(difference.array)
    kind, _, step = stage.partition("_")
    when = {
        "gradient": f"in the gradient of step {step}",
        "step": f"after step {step}",
        "curve": f"at epoch {difference.epoch or 1}",
    }.get(kind, _STAGES.get(stage, f"at {stage}"))
    size = f"error {difference.error:.2e} of its scale, tolerance {difference.tolerance:g}"
    return f"{when}, in {difference.array}: {difference.problem or size}"


def tier(verdict: Verdict) -> str:
    """How the case was judged."""
    comparison, steps = verdict.comparison, verdict.steps
    rest = f"{steps.n_steps} steps" if steps else "metric"
    if comparison is None or not comparison.differences:
        return rest if steps or comparison else ""
    if verdict.shortened:
        return f"exact on {verdict.shortened}, then metric"
    epochs = len(comparison.golden_loss)
    if comparison.horizon is None:
        if steps:
            return f"exact to the last epoch, {epochs}, and {rest}"
        if comparison.not_observed:
            return "exact, on what it shows"
        return f"exact to the last epoch, {epochs}" if epochs else "exact"
    if comparison.horizon == 0:
        return f"exact at the start, then {rest}"
    return f"exact to epoch {comparison.horizon} of {epochs}, then {rest}"


def claim(verdicts: Iterable[Verdict]) -> str:
    """The least that a case's subjects proved, and how; unless all passed, what was required."""
    judged = [each for each in verdicts if tier(each)]
    passed = [each for each in judged if each.proved]
    if len(passed) < len(judged) or not judged:
        return f"required: {tier(judged[0])}" if judged else ""
    weakest = max(passed, key=lambda each: list(Claim).index(each.proved or Claim.SIMILAR))
    return f"{weakest.proved}: {tier(weakest)}"


def cell(verdict: Verdict) -> str:
    """The status, with the broken rule, the largest exact error or the change in held-out RMSE."""
    word = "ok" if verdict.status is Status.PASS else verdict.status.upper().replace("SKIP", "skip")
    if verdict.causes:
        return f"{word} {verdict.causes[0].id}"
    if (comparison := verdict.comparison) is None:
        return word
    error = comparison.worst_error
    if error is None or (not comparison.holds and not comparison.first_departure):
        return f"{word} {max(comparison.outputs, key=lambda each: each.share_used).cell}"
    return f"{word} {error:.0e}" if math.isfinite(error) else word


def versions(recorded_with: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in recorded_with.items())


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def suite_rows(verdicts: Sequence[Verdict]) -> list[list[str]]:
    subjects = list(dict.fromkeys(verdict.subject for verdict in verdicts))
    rows = [[verdicts[0].suite, *subjects, "judged"]]
    for case, group in groupby(verdicts, lambda verdict: verdict.case):
        by_subject = {verdict.subject: verdict for verdict in group}
        cells = [cell(by_subject[name]) if name in by_subject else "" for name in subjects]
        rows.append([f"  {case}", *cells, claim(by_subject.values())])
    return rows
