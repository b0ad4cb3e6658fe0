"""The outcome of a case, and the exit status of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from mlp_parity.harness.judging.compare import Comparison


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"  # this engine, port or reference cannot run the case
    ERROR = "error"  # nothing could be compared, though it should have been


@dataclass(frozen=True)
class Verdict:
    """`subject` is what ran: an engine, a port or the reference."""

    suite: str
    case: str
    subject: str
    status: Status
    comparison: Comparison | None = None
    reason: str = ""
    next_command: str = ""
    golden_path: str = ""
    recorded_with: dict[str, str] = field(default_factory=dict)

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.case}"


@dataclass(frozen=True)
class Outcome:
    """A whole run. `problems` are those of no single case, such as orphaned goldens."""

    root: Path
    verdicts: Sequence[Verdict]
    problems: Sequence[str] = ()
    descriptions: dict[str, str] = field(default_factory=dict)

    def count(self, status: Status) -> int:
        return sum(verdict.status is status for verdict in self.verdicts)

    @property
    def exit_status(self) -> int:
        """0 parity holds, 1 it does not, 2 something or everything could not be compared."""
        if self.count(Status.FAIL):
            return 1
        complete = self.count(Status.PASS) and not self.count(Status.ERROR) and not self.problems
        return 0 if complete else 2
