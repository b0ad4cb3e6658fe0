"""Following a fit's steps as they come, with a short past to look back on when one goes wrong."""

from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from mlp_parity.harness.judging.steps.findings import UNEXPLAINED, Cause, Fault
from mlp_parity.harness.judging.steps.network import SeenNetwork
from mlp_parity.harness.judging.steps.search import broken_rules, explain
from mlp_parity.harness.judging.steps.update import (
    Frame,
    Memory,
    Prediction,
    Step,
    Steps,
    Update,
    predict,
)

# In weights times steps: what is judged at once, and what is kept on each side of a failure.
_BLOCK, _KEPT = 2**17, 2**21
_MOST_SEARCHES = 12
_MOST_POINTS = 256


@dataclass
class StepErrors:
    """The worst error over its tolerance, in each `stride` steps. The stride grows with the fit."""

    worst: list[float] = field(default_factory=list)
    stride: int = 1
    n_steps: int = 0

    def add(self, error: float) -> None:
        if len(self.worst) * self.stride == self.n_steps:
            if len(self.worst) == _MOST_POINTS:
                self.worst = list(map(max, self.worst[::2], self.worst[1::2]))
                self.stride *= 2
            self.worst.append(error)
        self.worst[-1] = max(self.worst[-1], error)
        self.n_steps += 1


class Departure(NamedTuple):
    """An update that explains `steps`. `step` is the first to show a rule broken, at `rate`."""

    update: Update
    right: Update
    steps: Steps
    step: Step
    rate: float


class Follower:
    """Takes on departures that are `allowed`. After any other it only measures the error."""

    def __init__(
        self,
        right: Update,
        frame: Frame,
        network: SeenNetwork,
        allowed: Collection[str],
        explains: bool,
    ) -> None:
        self.right = self.update = right
        self.frame, self.network, self.allowed = frame, network, allowed
        self.causes: dict[str, Cause] = {}
        self.errors = StepErrors()
        self.is_lost = False
        self.is_sharp = self.sees_penalty = False
        self._memory = Memory.at_rest(len(frame.is_matrix))
        self._block = int(np.clip(_BLOCK // len(frame.is_matrix), 1, 16))
        self._reach = int(np.clip(_KEPT // len(frame.is_matrix), 3, 14))
        self._past: deque[tuple[Memory, list[Step]]] = deque(maxlen=1 + self._reach // self._block)
        self._waiting: list[Step] = []
        self._wait_until = 0
        self._searches_left = _MOST_SEARCHES * explains
        self._next_survey = 1

    def add(self, step: Step) -> None:
        self._waiting.append(step)
        if len(self._waiting) >= max(self._block, self._wait_until):
            self.flush(can_wait=True)

    def expect(self, step: Step) -> Prediction:
        """What `step` should do if it came next, in the last row."""
        self.flush(can_wait=True)
        return predict(self.update, self._memory, Steps([*self._waiting, step], self.frame))

    def misses(self, step: Step) -> np.ndarray:
        return ~(self.expect(step).misfit[-1] <= 1)

    @property
    def is_on_track(self) -> bool:
        self.flush(can_wait=True)
        return not (self.is_lost or self._wait_until)

    def flush(self, can_wait: bool = False) -> None:
        if not self._waiting:
            return
        steps = Steps(self._waiting, self.frame)
        predicted = predict(self.update, self._memory, steps)
        worst = predicted.worst
        if worst.max() > 1 and not self.is_lost:
            # One step says little of its cause, so a failure waits for some more.
            self._wait_until = int(np.argmax(worst > 1)) + self._reach
            if can_wait and len(self._waiting) < self._wait_until:
                return
            if self._take_on_departures(steps, predicted):
                predicted = predict(self.update, self._memory, steps)
                worst = predicted.worst
            else:
                self.is_lost = True
        elif not self.is_lost and steps.number[-1] >= self._next_survey:
            self._survey(steps, predicted)
        for error in worst.tolist():
            self.errors.add(error)
        self._past.append((self._memory, self._waiting))
        self._memory, self._waiting, self._wait_until = predicted.memory, [], 0

    def _survey(self, steps: Steps, predicted: Prediction) -> None:
        """Ask now and then whether the steps stand out of their rounding, and the penalty too."""
        self._next_survey = 2 * int(steps.number[-1])
        self.is_sharp |= bool((np.abs(predicted.change) > 20 * predicted.tolerance).mean() > 0.01)
        if not self.sees_penalty:
            without = predict(replace(self.update, alpha=0.0), self._memory, steps)
            self.sees_penalty = bool(without.worst.max() > 4)

    def _take_on_departures(self, failed: Steps, predicted: Prediction) -> bool:
        memory = self._past[0][0] if self._past else self._memory
        past = [step for _, block in self._past for step in block]
        bad = int(np.argmax(predicted.worst > 1))
        finite = [step for step in self._waiting if np.isfinite(step.change + step.gradient).all()]
        self._searches_left -= 1
        update = None
        if len(finite) > bad and self._searches_left >= 0:
            steps = Steps([*past, *finite], self.frame)
            update = explain(self.update, self.right, memory, steps, self.allowed)
        if update is None:
            self.causes[UNEXPLAINED] = self._unexplained(failed, predicted, bad)
            return False
        for cause in self._causes(update, memory, steps, self._waiting[bad]):
            self.causes.setdefault(cause.id, cause)
        if not self.causes.keys() <= {*self.allowed}:
            return False
        self.update = update
        if past:
            self._memory = predict(update, memory, Steps(past, self.frame)).memory
        self._past.clear()
        self._survey(failed, predict(update, self._memory, failed))
        return True

    def _causes(self, update: Update, memory: Memory, steps: Steps, bad: Step) -> Iterator[Cause]:
        rates = predict(update, memory, steps).rates
        for rule in broken_rules(update, self.right):
            mended = replace(update, **{name: getattr(self.right, name) for name in rule.fields})
            shown = np.flatnonzero(predict(mended, memory, steps).worst > 1)
            at = int(shown[0]) if shown.size else bad.number - steps.each[0].number
            step = steps.each[at]
            if words := rule.describe(Departure(update, self.right, steps, step, rates[at])):
                yield rule.cause(Fault(words), step.epoch, step.number)

    def _unexplained(self, steps: Steps, predicted: Prediction, at: int) -> Cause:
        misfit = np.nan_to_num(predicted.misfit[at], nan=np.inf, posinf=np.inf)
        index, step = int(misfit.argmax()), steps.each[at]
        return Cause(
            UNEXPLAINED,
            f"{np.sum(misfit > 1)} of {len(misfit)} weights move as no known rule explains; one of "
            f"{self.network.name_of(index)} moves by {step.change[index]:.6g} where it should by "
            f"{predicted.change[at, index]:.6g}",
            f"scikit-learn takes a plain step of {self.right.solver} on the loss and its penalty",
            "look for another optimiser or a variant of it, another penalty, a frozen layer, "
            "noise, gradients that are not zeroed, or code that changes the weights",
            step.epoch,
            step.number,
            unless=("architecture", "loss-function"),
        )
