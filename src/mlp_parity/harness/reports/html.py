"""Verdicts as one page that needs no network and no script."""

import platform
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from importlib.metadata import version

import jinja2

from mlp_parity import __version__
from mlp_parity.harness.goldens.traces import stage_of
from mlp_parity.harness.judging.compare import Comparison
from mlp_parity.harness.judging.verdicts import Outcome, Status, StepsSeen, Verdict
from mlp_parity.harness.reports import CONCLUSIONS, charts, text

_PACKAGES = ("torch", "lightning", "numba", "scikit-learn", "numpy")
_PARTS = {
    "initial": "initial weights",
    "gradient": "first gradients",
    "step": "first steps",
    "curve/loss": "loss curve",
    "curve/validation_score": "validation scores",
    "curve": "other curves",
    "horizon": "weights at the horizon",
    "end/n_iter": "stopping epoch",
    "end/predictions": "held-out predictions",
    "end": "final weights",
    "settled": "final weights",
}
Cell = tuple[str, str]  # its text, and its class in the style sheet


@dataclass(frozen=True)
class _CaseView:
    """All that one case's subjects showed."""

    number: int
    suite: str
    name: str
    verdicts: dict[str, Verdict]

    @cached_property
    def runs(self) -> dict[str, Comparison]:
        return {name: each.comparison for name, each in self.verdicts.items() if each.comparison}

    @cached_property
    def steps(self) -> dict[str, StepsSeen]:
        return {name: each.steps for name, each in self.verdicts.items() if each.steps}

    @property
    def trouble(self) -> Status | None:
        statuses = {verdict.status for verdict in self.verdicts.values()}
        return next((each for each in (Status.FAIL, Status.ERROR) if each in statuses), None)

    @property
    def any_verdict(self) -> Verdict:
        return next(iter(self.verdicts.values()))

    def explanations(self) -> list[tuple[Status, list[str], Sequence[str]]]:
        """Why subjects did not pass, or on what terms they did, once for all that are alike."""
        alike: dict[tuple[Status, tuple[str, ...]], list[str]] = {}
        for name, verdict in self.verdicts.items():
            if verdict.status is not Status.PASS:
                alike.setdefault((verdict.status, tuple(text.reasons(verdict))), []).append(name)
            elif terms := text.terms_of(verdict):
                alike.setdefault((verdict.status, tuple(terms)), []).append(name)
        return [(status, names, lines) for (status, lines), names in alike.items()]

    def next_commands(self) -> list[str]:
        return [*filter(None, dict.fromkeys(v.next_command for v in self.verdicts.values()))]

    def parts(self) -> dict[str, dict[str, Cell]]:
        """For each part of the fit, how far each subject is from the golden."""
        rows: dict[str, dict[str, Cell]] = {}
        for name, run in self.runs.items():
            for array in run.not_observed:
                rows.setdefault(_part(array), {})[name] = ("not observed", "skip")
            for part in dict.fromkeys(_part(each.array) for each in run.differences):
                worst = max(
                    (each for each in run.differences if _part(each.array) == part),
                    key=lambda each: each.error,
                )
                size = f"{worst.error:.0e}" if worst.error else "same"
                cell = ("differs" if worst.problem else size, "" if worst.holds else "fail")
                rows.setdefault(part, {})[name] = cell
        for name, run in self.runs.items():
            output = max(run.outputs, key=lambda each: each.share_used)
            label = f"RMSE ({output.allowance} allowed)"
            cell = (output.cell, "" if output.holds else "fail")
            rows.setdefault(label, {})[name] = cell
        return rows


def report(outcome: Outcome) -> str:
    grouped: dict[tuple[str, str], dict[str, Verdict]] = {}
    for verdict in outcome.verdicts:
        grouped.setdefault((verdict.suite, verdict.case), {})[verdict.subject] = verdict
    cases = [_CaseView(n, *key, verdicts) for n, (key, verdicts) in enumerate(grouped.items())]
    suites: dict[str, list[_CaseView]] = {}
    for case in cases:
        suites.setdefault(case.suite, []).append(case)
    recorded = (text.versions(case.any_verdict.recorded_with) for case in cases)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        charts=charts,
        text=text,
        subjects=list(dict.fromkeys(verdict.subject for verdict in outcome.verdicts)),
    )
    return environment.get_template("report.html").render(
        outcome=outcome,
        conclusion=CONCLUSIONS[outcome.exit_status],
        counts=f"{text.counts(outcome)}. {text.proved(outcome)}",
        troubled=[c for each in (Status.FAIL, Status.ERROR) for c in cases if c.trouble is each],
        suites=suites,
        example=next((case for case in cases if case.runs), None),
        recorded_with=Counter(filter(None, recorded)),
        checked_with=text.versions(
            {"mlp-parity": __version__} | {package: version(package) for package in _PACKAGES}
        ),
        machine=f"Python {platform.python_version()}, {platform.system()} {platform.machine()}",
        now=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )


def _part(array: str) -> str:
    stage = stage_of(array)
    return _PARTS.get(array.partition("@")[0]) or _PARTS.get(
        stage.partition("_")[0], stage.replace("_", " ")
    )
