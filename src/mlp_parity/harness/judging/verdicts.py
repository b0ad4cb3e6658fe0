"""What is asked of a case, its outcome, and the exit status of a run."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.judging.compare import Comparison

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.findings import Cause, Unverified
    from mlp_parity.harness.judging.steps.following import StepErrors


@dataclass(frozen=True)
class Terms:
    """`allow` holds cause ids, in addition to the case's own."""

    steps_only: bool = False
    metric_only: bool = False
    allow: tuple[str, ...] = ()

    @classmethod
    def asked(
        cls,
        of_a_port: bool,
        steps_only: bool = False,
        metric_only: bool = False,
        allow: str | Iterable[str] = (),
    ) -> "Terms":
        """From a user's options. Several ids may stand in one string, parted by commas."""
        joined = allow if isinstance(allow, str) else ",".join(allow)
        ids = tuple(joined.replace(",", " ").split())
        if steps_only and metric_only:
            raise HarnessError("Ask for the steps only or for the metric only, not for both.")
        if (steps_only or ids) and not of_a_port:
            raise HarnessError("--steps-only and --allow are for judging a port: name one.")
        return cls(steps_only, metric_only, ids)


class Status(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    SKIP = "skip"  # this engine or reference cannot run the case
    ERROR = "error"  # nothing could be compared, or too little


class Claim(StrEnum):
    """What a pass proves, strongest first."""

    MODEL = "the same model"
    ALGORITHM = "the same algorithm"
    START = "the same model up to the horizon"
    SIMILAR = "a similar error only"


@dataclass(frozen=True)
class StepsSeen:
    """The step tier's evidence. `departures` are the causes that were allowed."""

    n_steps: int
    n_epochs: int
    errors: "StepErrors"
    causes: Sequence["Cause"] = ()
    departures: Sequence["Cause"] = ()
    unverified: Sequence["Unverified"] = ()
    own_scaling: Sequence[str] = ()

    @property
    def holds(self) -> bool:
        return not (self.causes or self.unverified)


@dataclass(frozen=True)
class Verdict:
    """`subject` is what ran: an engine, a port or the reference.

    `shortened` describes the fit that stood in for the case's own in the exact tier.
    """

    suite: str
    case: str
    subject: str
    status: Status
    comparison: Comparison | None = None
    reason: str = ""
    next_command: str = ""
    golden_path: str = ""
    recorded_with: dict[str, str] = field(default_factory=dict)
    steps: StepsSeen | None = None
    allowed: tuple[str, ...] = ()
    shortened: str = ""

    @property
    def id(self) -> str:
        return f"{self.suite}/{self.case}"

    @property
    def causes(self) -> Sequence["Cause"]:
        return self.steps.causes if self.steps else ()

    @property
    def proved(self) -> Claim | None:
        if self.status is not Status.PASS or self.comparison is None:
            return None
        if self.comparison.is_same_model:
            return Claim.MODEL
        if self.steps:
            return Claim.ALGORITHM
        return Claim.START if self.comparison.differences else Claim.SIMILAR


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
