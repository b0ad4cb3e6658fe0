"""Adding a case to a suite: all of it or none of it, and never over anything else."""

import re
import tempfile
import tomllib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import SoftFileLock, Timeout

from mlp_parity.common.files import write_atomically
from mlp_parity.harness.errors import CannotRunError, HarnessError
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.store import Store
from mlp_parity.harness.goldens.suites import SUITE_FILE, checked_name, load_suite
from mlp_parity.harness.goldens.traces import Recording
from mlp_parity.harness.intake.draft import NEW_SUITE, Draft
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.receipt import Receipt
from mlp_parity.harness.judging import review
from mlp_parity.harness.judging.spread import metric_tolerance

_RECORDING_FITS, _SEEDS = 2, 10
_LOCK_SECONDS = 30


@dataclass(frozen=True)
class Place:
    """Where a new case goes."""

    root: Path
    suite: str
    case: str

    @property
    def folder(self) -> Path:
        return self.root / self.suite

    @property
    def suite_file(self) -> Path:
        return self.folder / SUITE_FILE

    @property
    def data_file(self) -> Path:
        return self.folder / "data" / f"{self.case}.npz"

    def suite_text(self) -> bytes:
        return self.suite_file.read_bytes() if self.suite_file.exists() else NEW_SUITE

    def refuse_unless_free(self) -> None:
        """Names that differ only in letter case clash, as they do on macOS and Windows."""
        with _as_intake_error():
            checked_name(self.suite, "suite")
            checked_name(self.case, "case")
        results = self.folder / "results"
        for path in (self.suite_file, self.data_file, results):
            if not path.resolve().is_relative_to(self.root.resolve()):
                raise IntakeError(f"A link leads {path} outside {self.root}.")
        for other in self.root.glob("*"):
            if other.name != self.suite and other.name.lower() == self.suite.lower():
                raise IntakeError(
                    f"{other} differs from {self.suite!r} only in letter case. Use that very "
                    "name, or another."
                )
        with _as_intake_error(f"{self.suite_file}: "):
            cases = tomllib.loads(self.suite_text().decode("utf-8-sig")).get("cases", {})
            if not isinstance(cases, dict):
                raise ValueError(f"cases must be a table, got {cases!r}.")
        taken = [f"The case {self.suite}/{n}" for n in cases if n.lower() == self.case.lower()]
        ours = re.compile(rf"{re.escape(self.case)}\.(json|(\w{{8}}\.)?npz)", re.IGNORECASE)
        files = (*self.data_file.parent.glob("*"), *results.glob("*"))
        taken += [str(path) for path in files if ours.fullmatch(path.name)]
        if taken:
            raise IntakeError(
                f"{taken[0]} already exists, and is never overwritten. Give the new case "
                "another name (--case, or case= for freeze)."
            )


def add_case(
    place: Place, draft: Draft, on_progress: Callable[[int, int], None] = lambda done, total: None
) -> Receipt:
    """Every fit runs before the first write, so that an interruption finds nothing to undo."""
    place.refuse_unless_free()
    draft.refuse_past_limits()
    _, case = _rehearse(place, draft, metric=0)
    with _as_intake_error():
        on_progress(0, _RECORDING_FITS + _SEEDS)
        recording = review.record(case)
    with _as_intake_error(f"With another seed, the reference cannot fit {case.id}: "):
        metric = metric_tolerance(
            case, _SEEDS, lambda done: on_progress(_RECORDING_FITS + done, _RECORDING_FITS + _SEEDS)
        )

    with ExitStack() as undo:
        _make_folder(place.root, undo)
        with _locked(place.root):
            # Someone may have edited the suite, or added to it, while the fits ran.
            place.refuse_unless_free()
            text, final = _rehearse(place, draft, metric)
            if final.meaning != case.meaning:
                raise IntakeError(f"{place.suite_file} changed meanwhile. Try again.")
            _write(place, text, final, recording)
        undo.pop_all()
    return Receipt(place.root, final, recording)


def _rehearse(place: Place, draft: Draft, metric: float) -> tuple[bytes, Case]:
    """Return the new text of the suite, and the case just as `check` will read it from there."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Place(Path(scratch), place.suite, place.case)
        copy.data_file.parent.mkdir(parents=True)
        copy.data_file.write_bytes(npz.to_bytes(draft.data))
        try:
            text = draft.appended_to(place.suite_text(), place.case, metric)
            copy.suite_file.write_bytes(text)
            return text, load_suite(copy.folder, [place.case]).cases[0]
        except (HarnessError, ValueError) as error:
            reason = str(error).removeprefix(f"{copy.suite_file}: ")
            raise IntakeError(f"Cannot add the case to {place.suite_file}: {reason}") from None


def _write(place: Place, suite_text: bytes, case: Case, recording: Recording) -> None:
    """The case exists from the moment that `suite.toml` names it, so that is written last."""
    store = Store(place.root)
    with ExitStack() as undo:
        try:
            _make_folder(place.data_file.parent, undo)
            undo.callback(place.data_file.unlink, missing_ok=True)
            write_atomically(place.data_file, npz.to_bytes(case.data))
            undo.callback(store.remove, case)
            store.write(case, recording)
            write_atomically(place.suite_file, suite_text)
        finally:
            if place.suite_text() == suite_text:
                undo.pop_all()


def _make_folder(folder: Path, undo: ExitStack) -> None:
    def remove_if_empty(made: Path) -> None:
        with suppress(OSError):
            made.rmdir()

    for each in reversed((folder, *folder.parents)):
        if not each.is_dir():
            undo.callback(remove_if_empty, each)
            each.mkdir(exist_ok=True)


@contextmanager
def _locked(root: Path) -> Iterator[None]:
    path = root / ".adding.lock"
    try:
        with SoftFileLock(path, timeout=_LOCK_SECONDS):
            yield
    except Timeout:
        raise IntakeError(f"Another process is adding a case. If none is, delete {path}.") from None


@contextmanager
def _as_intake_error(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (HarnessError, CannotRunError, ValueError, OverflowError) as error:
        raise IntakeError(f"{prefix}{error}") from None
