"""Verdicts for a pull request's comment or a job's summary."""

from mlp_parity.harness.judging.verdicts import Outcome, Status
from mlp_parity.harness.reports import markup, text


def report(outcome: Outcome, command: str = "check") -> str:
    """What went wrong comes first, then each suite's table."""
    troubles = (each for each in outcome.verdicts if each.status in (Status.FAIL, Status.ERROR))
    sections = [*map(markup.block, [*map(text.explain, troubles), *outcome.problems])]
    for suite in dict.fromkeys(verdict.suite for verdict in outcome.verdicts):
        rows = [["case", "ran", "result", "judged"]]
        for verdict in (each for each in outcome.verdicts if each.suite == suite):
            judged = text.tier(verdict.comparison) if verdict.comparison else verdict.reason
            rows.append([verdict.id, verdict.subject, text.cell(verdict), judged])
        sections.append(markup.table(rows))
    return markup.page(command, text.summary(outcome), sections)
