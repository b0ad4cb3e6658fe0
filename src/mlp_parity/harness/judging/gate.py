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
from mlp_parity.harness.goldens.traces import Recording, Trace
from mlp_parity.harness.judging.compare import compare
from mlp_parity.harness.judging.parallel import Workers
from mlp_parity.harness.judging.subjects import EngineSubject, Subject
from mlp_parity.harness.judging.verdicts import Outcome, Status, Verdict


@dataclass(frozen=True)
class Trial:
    """One case for one subject. It carries its golden, so a worker needs no shared disk."""

    case: Case
    subject: Subject
    golden: Recording | GoldenError
    golden_path: Path
    where: str
    exact: bool = True

    @classmethod
    def load(cls, store: Store, case: Case, subject: Subject, exact: bool = True) -> "Trial":
        golden: Recording | GoldenError
        try:
            golden = store.read(case)
        except GoldenError as error:
            golden = error
        return cls(case, subject, golden, store.path(case), location_option(store.root), exact)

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
        next_command = self.subject.after_failure(case, self.where)
        try:
            trace = self.subject.run(case, golden.horizon or 0)
        except CannotRunError as error:
            return replace(verdict, status=Status.SKIP, reason=str(error)), {}
        except HarnessError as error:
            return replace(verdict, reason=str(error)), {}
        except Exception as error:
            reason = f"it raised {type(error).__name__}: {error}"
            return replace(
                verdict, status=Status.FAIL, reason=reason, next_command=next_command
            ), {}
        partial = not self.subject.shows_everything
        comparison = compare(case, golden, trace, partial=partial, exact=self.exact)
        verdict = replace(verdict, status=Status.PASS, comparison=comparison)
        if not comparison.holds:
            verdict = replace(verdict, status=Status.FAIL, next_command=next_command)
        return verdict, trace

    def verdict(self) -> Verdict:
        return self.run()[0]

    def _repair(self, error: GoldenError) -> str:
        if error.kind == "too new":
            return "upgrade mlp-parity"
        target = f"{self.case.id}{self.where}"
        return f"mlp-parity golden regen {target} && mlp-parity golden accept {target}"


def check(
    root: Path,
    selection: Sequence[str] = (),
    subjects: Sequence[Subject] = (),
    *,
    exact: bool = True,
    workers: Workers | None = None,
    on_progress: Callable[[int, int], None] = lambda done, total: None,
) -> Outcome:
    """Judge each selected case for each subject; by default for every engine of its family."""
    suites, store = select_suites(root, selection), Store(root)
    trials = [
        Trial.load(store, case, subject, exact)
        for suite in suites
        for case in suite.cases
        for subject in subjects or map(EngineSubject, family_of(case).engines)
    ]
    verdicts = (workers or Workers()).map(Trial.verdict, trials, on_progress)
    problems = unclaimed_files(store, suites, everything=not selection)
    ran = {verdict.suite for verdict in verdicts if verdict.status is not Status.SKIP}
    if selection:
        problems += [f"Nothing in {s.name} could be run." for s in suites if s.name not in ran]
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
