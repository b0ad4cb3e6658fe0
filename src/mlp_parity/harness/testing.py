"""What the `parity_case` fixture gives to a test."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.store import Store
from mlp_parity.harness.goldens.suites import builtin_folder, select_suites
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.harness.judging.gate import Trial, unclaimed_files
from mlp_parity.harness.judging.subjects import EngineSubject, PortSubject, Subject
from mlp_parity.harness.judging.verdicts import Status, Terms, Verdict
from mlp_parity.harness.ports import Port
from mlp_parity.harness.reports.text import explain

PortArgument = Callable[..., Any] | str | None


@dataclass(frozen=True)
class ParityCase:
    store: Store
    case: Case
    engine: str
    _test_properties: list[tuple[str, object]] = field(default_factory=list, repr=False)

    def reporting_to(self, properties: list[tuple[str, object]]) -> "ParityCase":
        return replace(self, _test_properties=properties)

    def check(
        self,
        port: PortArgument = None,
        *,
        steps_only: bool = False,
        metric_only: bool = False,
        allow: str | Iterable[str] = (),
    ) -> None:
        """Fail unless `port`, or without one our own engine, holds against the golden.

        The keywords are the options of `mlp-parity check`.
        """
        __tracebackhide__ = True
        verdict, _ = self.run(port, steps_only=steps_only, metric_only=metric_only, allow=allow)
        if verdict.status is not Status.PASS:
            pytest.fail(explain(verdict), pytrace=False)

    def run(self, port: PortArgument = None, **options: Any) -> tuple[Verdict, Trace]:
        """Return the verdict and the arrays behind it. A case that our engine lacks is skipped."""
        terms = Terms.asked(port is not None, **options)
        subject: Subject = EngineSubject(self.engine)
        if callable(port):
            name = f"{port.__module__}:{getattr(port, '__qualname__', 'port')}"
            subject = PortSubject(Port(port, name))
        elif port is not None:
            subject = PortSubject(port)
        verdict, trace = Trial.load(self.store, self.case, subject, terms).run()
        if verdict.status is Status.SKIP:
            pytest.skip(verdict.reason)
        self._test_properties.append(("parity_case", "judged"))
        self._test_properties.append(("parity_proved", str(verdict.proved or "nothing")))
        return verdict, trace


@dataclass(frozen=True)
class _Problem:
    """Takes a case's place, since pytest would pass a test that has no cases by skipping it."""

    message: str

    def reporting_to(self, properties: object) -> None:
        pytest.fail(self.message, pytrace=False)


def collect(
    rootdir: Path,
    *selection: str,
    golden: str | Path = "golden",
    builtin: bool = False,
    engines: bool = False,
) -> dict[str, ParityCase | _Problem]:
    """Return the cases by test id. `golden` is relative to pytest's root directory."""
    store = Store(builtin_folder() if builtin else rootdir / golden)
    try:
        suites = select_suites(store.root, selection)
    except HarnessError as error:
        return {"suites": _Problem(str(error))}
    items: dict[str, ParityCase | _Problem] = {}
    for case in (case for suite in suites for case in suite.cases):
        for engine in family_of(case).engines if engines else family_of(case).engines[:1]:
            items[f"{case.id}/{engine}" if engines else case.id] = ParityCase(store, case, engine)
    if problems := unclaimed_files(store, suites, everything=not selection):
        items["orphans"] = _Problem("\n".join(problems))
    return items
