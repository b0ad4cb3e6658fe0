"""Verdicts in words, for the terminal and for pytest."""

import math
from collections.abc import Sequence
from itertools import groupby

from mlp_parity.harness.goldens.differences import Difference
from mlp_parity.harness.goldens.traces import stage_of
from mlp_parity.harness.judging.compare import Comparison
from mlp_parity.harness.judging.verdicts import Outcome, Status, Verdict

_CONCLUSIONS = ("Parity holds", "Parity does not hold", "Parity is not shown")
_STAGES = {
    "initial": "before the first step",
    "horizon": "at the horizon",
    "end": "at the end of the fit",
}


def report(outcome: Outcome) -> str:
    suites = [list(group) for _, group in groupby(outcome.verdicts, lambda each: each.suite)]
    sections = [
        f"{outcome.descriptions.get(verdicts[0].suite, '')}\n{_suite_table(verdicts)}".lstrip()
        for verdicts in suites
    ]
    sections += _skipped(outcome.verdicts)
    explained = set()
    for verdict in outcome.verdicts:
        # One broken golden is one problem, however many engines met it.
        key = (verdict.subject, verdict.id) if verdict.status is Status.FAIL else verdict.reason
        if verdict.status in (Status.FAIL, Status.ERROR) and key not in explained:
            explained.add(key)
            sections.append(explain(verdict))
    return "\n\n".join([*sections, *outcome.problems, summary(outcome)])


def summary(outcome: Outcome) -> str:
    words = ("passed", "failed", "skipped", "could not be compared")
    counts = [
        f"{outcome.count(s)} {w}" for s, w in zip(Status, words, strict=True) if outcome.count(s)
    ]
    if outcome.problems:
        counts.append(f"{len(outcome.problems)} other problem(s)")
    if not outcome.count(Status.PASS) + outcome.count(Status.FAIL):
        counts.append("nothing was compared")
    return f"{_CONCLUSIONS[outcome.exit_status]}: {', '.join(counts)}."


def explain(verdict: Verdict) -> str:
    lines = [f"{verdict.status.upper()} {verdict.id} [{verdict.subject}]"]
    if verdict.reason:
        lines.append(verdict.reason)
    if comparison := verdict.comparison:
        lines += findings(comparison)
        if comparison.not_observed:
            stages = dict.fromkeys(
                name if stage_of(name) == "end" else stage_of(name)
                for name in comparison.not_observed
            )
            lines.append(f"not observed: {', '.join(stages)}")
        lines.append(f"golden: {verdict.golden_path} ({versions(verdict.recorded_with)})")
    if verdict.next_command:
        lines.append(f"next: {verdict.next_command}")
    return "\n  ".join(lines)


def findings(comparison: Comparison) -> list[str]:
    lines = []
    if departure := comparison.first_departure:
        lines.append(f"the runs first part {describe(departure)}")
    for index, output in enumerate(comparison.outputs):
        lines.append(
            f"held-out RMSE of output {index}: {output.rmse:.6g} for the golden's "
            f"{output.golden_rmse:.6g}, a change of {output.change:+.2%}, "
            f"{'within' if output.holds else 'OUTSIDE'} the tolerance of {output.tolerance:.2%}"
        )
    return lines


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


def tier(comparison: Comparison) -> str:
    """How the case was judged."""
    if not comparison.differences:
        return "metric"
    if comparison.horizon is None:
        if comparison.not_observed:
            return "exact, on what it shows"
        return f"exact to the last epoch, {len(comparison.golden_loss)}"
    if comparison.horizon == 0:
        return "exact at the start, then metric"
    return f"exact to epoch {comparison.horizon} of {len(comparison.golden_loss)}, then metric"


def cell(verdict: Verdict) -> str:
    """The status, with the largest exact error or else the largest change in held-out RMSE."""
    word = "ok" if verdict.status is Status.PASS else verdict.status.upper().replace("SKIP", "skip")
    if (comparison := verdict.comparison) is None:
        return word
    error = comparison.worst_error
    if error is None or (not comparison.holds and not comparison.first_departure):
        return f"{word} {max((each.change for each in comparison.outputs), key=abs):+.1%}"
    return f"{word} {error:.0e}" if math.isfinite(error) else word


def versions(recorded_with: dict[str, str]) -> str:
    return ", ".join(f"{package} {version}" for package, version in recorded_with.items())


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def _suite_table(verdicts: list[Verdict]) -> str:
    subjects = list(dict.fromkeys(verdict.subject for verdict in verdicts))
    rows = [[verdicts[0].suite, *subjects, "judged"]]
    for case, group in groupby(verdicts, lambda verdict: verdict.case):
        by_subject = {verdict.subject: verdict for verdict in group}
        cells = [cell(by_subject[name]) if name in by_subject else "" for name in subjects]
        tiers = (tier(each.comparison) for each in by_subject.values() if each.comparison)
        rows.append([f"  {case}", *cells, next(tiers, "")])
    return table(rows)


def _skipped(verdicts: Sequence[Verdict]) -> list[str]:
    by_reason: dict[str, list[str]] = {}
    for verdict in verdicts:
        if verdict.status is Status.SKIP:
            by_reason.setdefault(verdict.reason, []).append(verdict.id)
    lines = [f"Skipped {len(ids)}: {reason}." for reason, ids in by_reason.items()]
    return ["\n".join(lines)] if lines else []
