"""Verdicts for a pull request's comment or a job's summary."""

from itertools import groupby

from mlp_parity.harness.judging.verdicts import Outcome
from mlp_parity.harness.reports import markup, text


def report(outcome: Outcome, command: str = "check") -> str:
    """What went wrong comes first, then each suite's table."""
    sections = [*map(markup.block, filter(None, [*text.troubles(outcome), text.proved(outcome)]))]
    for _, group in groupby(outcome.verdicts, lambda verdict: verdict.suite):
        rows = text.suite_rows(list(group))
        sections.append(markup.table([[cell.strip() for cell in row] for row in rows]))
    sections += map(markup.block, text.notes(outcome))
    return markup.page(command, text.summary(outcome), sections)
