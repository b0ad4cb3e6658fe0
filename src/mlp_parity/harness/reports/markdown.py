"""Verdicts for a pull request's comment or a job's summary."""

from itertools import groupby
from textwrap import TextWrapper

from mlp_parity.harness.judging.verdicts import Outcome
from mlp_parity.harness.reports import markup, text

_COLUMNS = 100


def report(outcome: Outcome, command: str = "check") -> str:
    """What went wrong comes first, then each suite's table."""
    sections = [markup.block(_wrapped(trouble)) for trouble in text.troubles(outcome)]
    sections += [markup.literal(proved)] if (proved := text.proved(outcome)) else []
    for _, group in groupby(outcome.verdicts, lambda verdict: verdict.suite):
        rows = text.suite_rows(list(group))
        sections.append(markup.table([[cell.strip() for cell in row] for row in rows]))
    sections += [markup.block(_wrapped(note)) for note in text.notes(outcome)]
    return markup.page(command, text.summary(outcome), sections)


def _wrapped(block: str) -> str:
    """GitHub scrolls a code block sideways, which would hide the end of each fix."""
    wrapper = TextWrapper(_COLUMNS, break_long_words=False, break_on_hyphens=False)
    lines = []
    for line in block.splitlines():
        wrapper.subsequent_indent = " " * (len(line) - len(line.lstrip()) + 4)
        lines.append(line if line.startswith("  next: ") else wrapper.fill(line))
    return "\n".join(lines)
