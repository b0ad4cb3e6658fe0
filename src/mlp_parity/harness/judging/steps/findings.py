"""What a rule is, and what it can find."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mlp_parity.harness.judging.steps.epochs import Epoch
    from mlp_parity.harness.judging.steps.fit import WatchedFit
    from mlp_parity.harness.judging.steps.following import Departure
    from mlp_parity.harness.judging.steps.reading import Reading
    from mlp_parity.harness.judging.steps.update import Steps, Update

UNEXPLAINED = "unexplained"


class OutOfSight(Exception):
    """The fit cannot be followed, for the reason given."""


@dataclass(frozen=True)
class Fault:
    """What a rule's test saw. It may be a mere consequence of the causes in `unless`."""

    found: str
    epoch: int | None = None
    unless: Collection[str] = ()


@dataclass(frozen=True)
class Unverified:
    """Something that could not be observed or explained. It never counts as a pass."""

    subject: str
    reason: str


@dataclass(frozen=True)
class Cause:
    """A rule that the port was seen to break. Epochs and steps count from 1, through the fit."""

    id: str
    found: str
    expected: str
    fix: str
    epoch: int | None = None
    step: int | None = None
    unless: Collection[str] = ()


Seen = Iterable[Fault | Unverified]
Finding = Cause | Unverified


def _nothing(*_: Any) -> Iterator[Any]:
    yield from ()


@dataclass(frozen=True)
class Rule:
    """One of scikit-learn's rules: its id, its words, and its test.

    A test looks at each step, at each epoch, or at the end of a fit. A rule of the update names
    instead the `fields` of `Update` that break it, the `variants` of them that are worth trying,
    and how to `describe` one that turned out to explain the port's steps.
    """

    id: str
    expected: str
    fix: str
    each_step: Callable[[WatchedFit, Reading], Seen] = _nothing
    each_epoch: Callable[[WatchedFit, Epoch], Seen] = _nothing
    at_end: Callable[[WatchedFit], Seen] = _nothing
    fields: tuple[str, ...] = ()
    variants: Callable[[Update, Update, Steps], Iterable[dict[str, Any]]] = _nothing
    describe: Callable[[Departure], str] = lambda departure: ""
    unless: tuple[str, ...] = ()

    def cause(self, fault: Fault, epoch: int | None, step: int | None) -> Cause:
        expected = f"scikit-learn {self.expected}"
        unless = (*self.unless, *fault.unless)
        return Cause(self.id, fault.found, expected, self.fix, epoch, step, unless)


def settled(findings: Iterable[Finding]) -> tuple[list[Cause], list[Unverified]]:
    """One cause for each id, and what stays unverified, such as what another cause may explain."""
    findings = list(findings)
    ids = {each.id for each in findings if isinstance(each, Cause)}
    causes: dict[str, Cause] = {}
    unverified: dict[str, Unverified] = {}
    for each in findings:
        if isinstance(each, Cause) and (blamed := sorted(ids.intersection(each.unless))):
            each = Unverified(each.id, f"{each.found}, which may follow from {', '.join(blamed)}")
        if isinstance(each, Cause):
            causes.setdefault(each.id, each)
        else:
            unverified.setdefault(each.subject, each)
    return list(causes.values()), [each for name, each in unverified.items() if name not in causes]
