"""The matrix's table, as Markdown and as JSON."""

import json
from collections import Counter
from collections.abc import Sequence

from mlp_parity.harness.matrix.runs import (
    CHECK,
    TESTS,
    VERIFY,
    VERSIONS,
    EnvironmentRun,
    exit_status,
)
from mlp_parity.harness.reports import CONCLUSIONS, markup

FORMAT_VERSION = 1
_CELLS = {0: "ok", 1: "FAIL", None: "not run"}
_LAST_LINES = 40


def summary(runs: Sequence[EnvironmentRun]) -> str:
    counts = Counter(run.conclusion[1] for run in runs)
    passed = counts.pop("parity holds", 0)
    parts = [f"{passed} of {len(runs)} environment(s) passed"]
    parts += [f"{words} in {count}" for words, count in counts.items()]
    return f"{CONCLUSIONS[exit_status(runs)]}: {'; '.join(parts)}."


def table(runs: Sequence[EnvironmentRun]) -> str:
    steps = [VERSIONS, VERIFY, CHECK]
    if any(run.status_of(TESTS) is not None for run in runs):
        steps.append(TESTS)
    rows = [
        [run.name, *(_CELLS.get(run.status_of(step), "ERROR") for step in steps), run.conclusion[1]]
        for run in runs
    ]
    return markup.table([["environment", *steps, "conclusion"], *rows])


def as_markdown(runs: Sequence[EnvironmentRun]) -> str:
    failures = [
        "\n".join([f"{run.name}: {step.name}", *step.output.splitlines()[-_LAST_LINES:]])
        for run in runs
        for step in run.steps
        if step.status
    ]
    return markup.page("matrix", summary(runs), [table(runs), *map(markup.block, failures)])


def as_json(runs: Sequence[EnvironmentRun]) -> str:
    document = {
        "format_version": FORMAT_VERSION,
        "exit_status": exit_status(runs),
        "summary": summary(runs),
        "environments": [
            {
                "name": run.name,
                "exit_status": run.conclusion[0],
                "conclusion": run.conclusion[1],
                "steps": [{"name": step.name, "exit_status": step.status} for step in run.steps],
            }
            for run in runs
        ],
    }
    return json.dumps(document, indent=2) + "\n"
