"""Where a new case goes, and writing it there: all of it or none, and never over anything else."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from mlp_parity.common.files import write_atomically
from mlp_parity.harness.errors import CannotRunError, HarnessError
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import to_arrays
from mlp_parity.harness.goldens.store import GoldenError, Store
from mlp_parity.harness.goldens.suites import SUITE_FILE, checked_name
from mlp_parity.harness.goldens.traces import Recording
from mlp_parity.harness.intake.draft import NEW_SUITE
from mlp_parity.harness.intake.limits import IntakeError

_LOCK_SECONDS = 30
_ANOTHER_NAME = "give the new case another name (--case, or case= for freeze)"


@dataclass(frozen=True)
class Place:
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

    def occupant(self) -> str | None:
        """The case that is here. Letter case makes no difference, as on macOS and Windows."""
        with as_intake_error():
            checked_name(self.suite, "suite")
            checked_name(self.case, "case")
        for path in (self.suite_file, self.data_file, self.folder / "results"):
            if not path.resolve().is_relative_to(self.root.resolve()):
                raise IntakeError(f"A link leads {path} outside {self.root}.")
        for other in self.root.glob("*"):
            if other.name != self.suite and other.name.lower() == self.suite.lower():
                raise IntakeError(
                    f"{other} differs from {self.suite!r} only in letter case. Use that very "
                    "name, or another."
                )
        with as_intake_error(f"{self.suite_file}: "):
            cases = tomllib.loads(self.suite_text().decode("utf-8-sig")).get("cases", {})
            if not isinstance(cases, dict):
                raise ValueError(f"cases must be a table, got {cases!r}.")
        return next((name for name in cases if name.lower() == self.case.lower()), None)

    def refuse_unless_free(self) -> None:
        if name := self.occupant():
            raise IntakeError(
                f"The case {self.suite}/{name} already exists, and is never overwritten. Remove "
                f"it, or {_ANOTHER_NAME}."
            )

    def refuse_files_in_the_way(self, case: Case) -> None:
        """What a killed attempt left of this very case is not in the way."""
        named = re.compile(rf"{re.escape(self.case)}\.(json|(\w{{8}}\.)?npz)", re.IGNORECASE)
        files = (*self.data_file.parent.glob("*"), *self.folder.glob("results/*"))
        found = [path for path in files if named.fullmatch(path.name)]
        if found and not (self.data_file in found and self._holds_only(case)):
            raise IntakeError(
                f"{found[0]} already exists, and is never overwritten. The suite has no case of "
                "that name, so an attempt that was killed may have left it. Delete "
                f"{', '.join(map(str, found))}, or {_ANOTHER_NAME}."
            )

    def _holds_only(self, case: Case) -> bool:
        try:
            Store(self.root).read(case)
        except GoldenError as error:
            if error.kind != "missing":
                return False
        return self.data_file.read_bytes() == npz.to_bytes(to_arrays(case.data))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The lock is the operating system's, so it ends with a process that is killed."""
        path = self.root / ".adding.lock"
        with ExitStack() as undo:
            _make_folder(self.root, undo)
            try:
                with FileLock(path, timeout=_LOCK_SECONDS):
                    try:
                        yield
                    finally:
                        with suppress(OSError):  # Windows removes it on release
                            path.unlink()
            except Timeout:
                raise IntakeError(f"Another process is adding a case to {self.root}.") from None
            undo.pop_all()

    def write(self, suite_text: bytes, case: Case, recording: Recording) -> None:
        """The case exists from the moment that `suite.toml` names it, so that is written last."""
        store = Store(self.root)
        with ExitStack() as undo:
            try:
                _make_folder(self.data_file.parent, undo)
                if not self.data_file.exists():
                    undo.callback(self.data_file.unlink, missing_ok=True)
                    write_atomically(self.data_file, npz.to_bytes(to_arrays(case.data)))
                undo.callback(store.remove, case)
                store.write(case, recording)
                write_atomically(self.suite_file, suite_text)
            finally:
                if self.suite_text() == suite_text:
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
def as_intake_error(prefix: str = "") -> Iterator[None]:
    try:
        yield
    except (HarnessError, CannotRunError, ValueError, TypeError, OverflowError) as error:
        raise IntakeError(f"{prefix}{error}") from None
