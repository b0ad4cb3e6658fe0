"""What the gate can judge: one of our engines, a user's port, or the reference itself.

Each `judge` takes a verdict that names the case, and returns it with its evidence and status.
"""

import shlex
from dataclasses import dataclass, replace
from typing import ClassVar

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.errors import CannotRunError, HarnessError
from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import Recording, Trace
from mlp_parity.harness.judging.compare import compare
from mlp_parity.harness.judging.verdicts import Claim, Status, Terms, Verdict
from mlp_parity.harness.ports import Port, load_port

Judged = tuple[Verdict, Trace]


def _by_trace(
    case: Case,
    golden: Recording,
    trace: Trace,
    terms: Terms,
    verdict: Verdict,
    partial: bool = False,
) -> Judged:
    comparison = compare(case, golden, trace, partial=partial, exact=not terms.metric_only)
    status = Status.PASS if comparison.holds else Status.FAIL
    return replace(verdict, status=status, comparison=comparison), trace


def _review(case: Case, where: str) -> str:
    return f"mlp-parity golden regen {case.id}{where} && mlp-parity golden diff{where}"


@dataclass(frozen=True)
class EngineSubject:
    name: str

    def judge(self, case: Case, golden: Recording, terms: Terms, verdict: Verdict) -> Judged:
        family = family_of(case)
        engine = family.engines[0] if self.name == "auto" else self.name
        if engine not in family.engines:
            raise CannotRunError(f"{case.reference or case.estimator} has no engine {self.name!r}")
        trace = family.runner.run(case, engine, golden.horizon or 0)
        return _by_trace(case, golden, trace, terms, verdict)

    def after_failure(self, case: Case, where: str, verdict: Verdict) -> str:
        if case.reference:
            return _review(case, where)
        return (
            f"mlp-parity golden verify {case.id}{where}  "
            "# passes if we changed, fails if the reference did"
        )


@dataclass(frozen=True)
class PortSubject:
    """A port given by name is imported where it runs, which may be another process."""

    port: Port | str

    @property
    def name(self) -> str:
        return self.port if isinstance(self.port, str) else self.port.name

    def judge(self, case: Case, golden: Recording, terms: Terms, verdict: Verdict) -> Judged:
        from mlp_parity.harness.judging.port_trial import judge_port

        port = load_port(self.port) if isinstance(self.port, str) else self.port
        verdict = replace(verdict, allowed=known_causes((*case.allow, *terms.allow)))
        try:
            if case.reference:
                return self._against_function(case, golden, port, terms, verdict)
            return judge_port(case, golden, port, terms, verdict)
        except CannotRunError as error:
            raise HarnessError(f"{error}. Name the suites that the port is for.") from None

    def _against_function(
        self, case: Case, golden: Recording, port: Port, terms: Terms, verdict: Verdict
    ) -> Judged:
        from mlp_parity.harness.families.function.runner import run_port

        if terms.steps_only:
            raise CannotRunError(
                f"steps are judged by scikit-learn's rules, and this golden is {case.reference}'s"
            )
        trace = run_port(case, port, golden.horizon or 0)
        verdict, trace = _by_trace(case, golden, trace, terms, verdict, partial=True)
        if verdict.proved is Claim.SIMILAR and not terms.metric_only:
            raise HarnessError("only the held-out error could be compared, which proves too little")
        return verdict, trace

    def after_failure(self, case: Case, where: str, verdict: Verdict) -> str:
        """A watched port's failure is explained already."""
        if verdict.steps or case.reference:
            return ""
        option = " --classifier" if case.is_classification else ""
        return f"mlp-parity diagnose {shlex.quote(self.name)}{option}"


@dataclass(frozen=True)
class ReferenceSubject:
    name: ClassVar = "reference"

    def judge(self, case: Case, golden: Recording, terms: Terms, verdict: Verdict) -> Judged:
        trace = family_of(case).recorder.replay(case, golden.horizon or 0)
        return _by_trace(case, golden, trace, terms, verdict)

    def after_failure(self, case: Case, where: str, verdict: Verdict) -> str:
        return _review(case, where)


Subject = EngineSubject | PortSubject | ReferenceSubject


def known_causes(ids: tuple[str, ...]) -> tuple[str, ...]:
    """Each id once, in the order of the rules."""
    from mlp_parity.harness.judging.steps.rules import RULES

    try:
        refuse_unknown(ids, RULES, "cause id")
    except ValueError as error:
        raise HarnessError(f"Nothing can be allowed by that name. {error}") from None
    return tuple(rule for rule in RULES if rule in ids)
