"""Retraining cases and holding them against their goldens."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mlp_parity.harness.errors import CannotRunError, HarnessError
from mlp_parity.harness.families import family_of
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.store import GoldenError, Store
from mlp_parity.harness.goldens.suites import Suite, builtin_folder, select_suites
from mlp_parity.harness.goldens.traces import PREDICTIONS, Recording, Trace
from mlp_parity.harness.judging.metric import vacuous_outputs
from mlp_parity.harness.judging.parallel import Workers
from mlp_parity.harness.judging.subjects import EngineSubject, PortSubject, Subject
from mlp_parity.harness.judging.verdicts import Claim, Outcome, Status, Terms, Verdict


@dataclass(frozen=True)
class Trial:
    """One case for one subject. It carries its golden, so a worker needs no shared disk."""

    case: Case
    subject: Subject
    golden: Recording | GoldenError
    golden_path: Path
    where: str
    terms: Terms

    @classmethod
    def load(cls, store: Store, case: Case, subject: Subject, terms: Terms) -> "Trial":
        golden: Recording | GoldenError
        try:
            golden = store.read(case)
        except GoldenError as error:
            golden = error
        return cls(case, subject, golden, store.path(case), location_option(store.root), terms)

    def run(self) -> tuple[Verdict, Trace]:
        case, golden = self.case, self.golden
        verdict = Verdict(
            case.suite,
            case.name,
            self.subject.name,
            Status.ERROR,
            golden_path=str(self.golden_path),
        )
        if isinstance(golden, GoldenError):
            reason = f"the golden is {golden.kind}: {golden.reason}"
            return replace(verdict, reason=reason, next_command=self._repair(golden)), {}
        verdict = replace(verdict, recorded_with=golden.versions)
        terms = self.terms
        if case.metric_only and not terms.steps_only:
            terms = replace(terms, metric_only=True)
        try:
            verdict, trace = self.subject.judge(case, golden, terms, verdict)
        except CannotRunError as error:
            return replace(verdict, status=Status.SKIP, reason=str(error)), {}
        except HarnessError as error:
            return replace(verdict, reason=str(error)), {}
        except Exception as error:
            if isinstance(self.subject, PortSubject):
                raise  # A port's own errors arrive as a HarnessError, so this one is ours.
            reason = f"it raised {type(error).__name__}: {error}"
            verdict, trace = replace(verdict, status=Status.FAIL, reason=reason), {}
        if verdict.status is Status.FAIL:
            command = self.subject.after_failure(case, self.where, verdict)
            return replace(verdict, next_command=command), trace
        if verdict.proved is Claim.SIMILAR and (
            weak := vacuous_outputs(case, golden.trace[PREDICTIONS])
        ):
            reason = (
                f"The held-out error alone proves nothing here: on {', '.join(weak)}, predicting "
                "the training mean would pass too. Tighten the tolerance, or judge the steps."
            )
            return replace(verdict, status=Status.ERROR, reason=reason), trace
        return verdict, trace

    def verdict(self) -> Verdict:
        return self.run()[0]

    def _repair(self, error: GoldenError) -> str:
        if error.remedy:
            return error.remedy
        target = f"{self.case.id}{self.where}"
        return f"mlp-parity golden regen {target} && mlp-parity golden accept {target}"


def check(
    root: Path,
    selection: Sequence[str] = (),
    subjects: Sequence[Subject] = (),
    *,
    terms: Terms | None = None,
    workers: Workers | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
    on_suite: Callable[[Outcome], None] = lambda outcome: None,
) -> Outcome:
    """Judge each selected case for each subject; by default for every engine of its family.

    Of several suites, `on_suite` gets the outcome of each as it ends.
    """
    suites, store = select_suites(root, selection), Store(root)
    trials: list[Trial] = []
    for case in (case for suite in suites for case in suite.cases):
        first, *others = subjects or map(EngineSubject, family_of(case).engines)
        trial = Trial.load(store, case, first, terms or Terms())
        trials += [trial, *(replace(trial, subject=other) for other in others)]
    verdicts: list[Verdict] = []
    last_of_suite = {trial.case.suite: done for done, trial in enumerate(trials, start=1)}
    on_progress(0, len(trials))
    for verdict in (workers or Workers()).map(Trial.verdict, trials):
        verdicts.append(verdict)
        on_progress(len(verdicts), len(trials))
        if len(suites) > 1 and last_of_suite[verdict.suite] == len(verdicts):
            on_suite(Outcome(root, [each for each in verdicts if each.suite == verdict.suite]))
    problems = unclaimed_files(store, suites, everything=not selection)
    judged = {verdict.id for verdict in verdicts if verdict.status is not Status.SKIP}
    if selection and (left := [c.id for s in suites for c in s.cases if c.id not in judged]):
        problems.append(f"Selected, but not judged: {', '.join(left)}.")
    return Outcome(root, verdicts, problems, {s.name: s.description for s in suites})


def unclaimed_files(store: Store, suites: list[Suite], everything: bool) -> list[str]:
    """A file that no case uses most likely means that a case was lost, and with it a check."""
    prune = f"mlp-parity golden accept --prune{location_option(store.root)}"
    return [
        *(
            f"Orphaned golden {path}: no case uses it. Restore the case, or run: {prune}"
            for path in store.orphans(suites, everything)
        ),
        *(
            f"Orphaned data {path}: no case uses it. Restore the case, or delete the file."
            for suite in suites
            if suite.is_whole
            for path in sorted(suite.folder.glob("data/[!.]*.npz"))
            if path.stem not in suite.data_names
        ),
    ]


def location_option(root: Path) -> str:
    """What a suggested command needs in order to find the goldens in `root`."""
    if root.resolve() == Path("golden").resolve():
        return ""
    return " --builtin" if root == builtin_folder() else f" --golden {shlex.quote(str(root))}"
