"""One network's fit, judged pass by pass. It keeps a few numbers an epoch, and none a step."""

import hashlib
from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mlp_parity.harness.judging.steps.epochs import Ledger
from mlp_parity.harness.judging.steps.findings import (
    Fault,
    Finding,
    OutOfSight,
    Rule,
    Seen,
    Unverified,
)
from mlp_parity.harness.judging.steps.following import Follower
from mlp_parity.harness.judging.steps.predicting import Predictor
from mlp_parity.harness.judging.steps.problem import SINGLE, Problem
from mlp_parity.harness.judging.steps.reading import Reading, StepReader
from mlp_parity.harness.judging.steps.rows import RowFinder
from mlp_parity.harness.judging.steps.rules import RULES
from mlp_parity.harness.judging.steps.scores import (
    TRAINING_LOSS,
    LossMeter,
    Score,
    data_loss,
)
from mlp_parity.harness.judging.steps.stopping import Course
from mlp_parity.harness.judging.steps.targets import TargetFinder
from mlp_parity.harness.judging.steps.update import Frame, Step, Update
from mlp_parity.harness.ports.watching import TENSOR_FLOAT_BITS, Pass

# float64's own unit is 1e-16; this leaves room for libraries' differing tanh and exp.
_UNITS = {32: SINGLE, 64: 1e-14}
_STEPS_KEPT = 2
_TESTING = {
    when: [rule for rule in RULES.values() if getattr(rule, when) is not getattr(Rule, when)]
    for when in ("each_step", "each_epoch")
}


class Brief(NamedTuple):
    """The departures that are `allowed`, the epochs whose weights to keep, and whether a wrong
    update is worth the search that `explains` it."""

    allowed: Collection[str] = ()
    kept_epochs: Collection[int] = ()
    explains: bool = True


class Returned(NamedTuple):
    """The trained model's predictions for `X_new`, and the pass that made them, if it was seen."""

    predictions: np.ndarray
    seen: Pass | None


class WatchedFit:
    """It keeps the weights of the first steps, and of the best and the last epoch."""

    def __init__(self, problem: Problem, brief: Brief) -> None:
        self.problem, self.brief = problem, brief
        self.rows = RowFinder(problem.X, problem.raw and problem.raw[0])
        self.targets = TargetFinder(problem, self.rows.group_of)
        self.ledger = Ledger(problem, self.targets)
        self.course = Course(problem)
        self.first: Pass | None = None
        self.follower: Follower | None = None
        self.returned: Returned | None = None
        self.n_steps = 0
        self.is_followed = self.knows_scores = True
        self.losses: list[float] = []
        self.digests: list[bytes] = []
        self.after_step: list[np.ndarray] = []
        self.after_epoch: dict[int, np.ndarray] = {}
        self.last_is_inferred = False
        self._findings: dict[tuple[str, type], Finding] = {}
        self._same_weights: list[Pass] = []
        self._rows_waiting = 0
        self._pending: Step | None = None
        self._seen_after: np.ndarray | None = None
        self._reader = StepReader(problem, self.rows, self.targets, self.ledger)

    @property
    def findings(self) -> list[Finding]:
        return [*(self.follower.causes.values() if self.follower else ()), *self._findings.values()]

    @property
    def has_trained(self) -> bool:
        return self.first is not None or any(each.trained for each in self._same_weights)

    def see(self, seen: Pass) -> None:
        waiting = self._same_weights
        if waiting and (
            self._rows_waiting > 3 * len(self.problem.X) or not seen.has_weights_of(waiting[0])
        ):
            self.take_waiting()
        self._same_weights.append(seen)
        self._rows_waiting += len(seen.layers[0].input)

    def take_waiting(self) -> None:
        """Passes with the same weights are one step's, unless that step should not move them."""
        passes, self._same_weights, self._rows_waiting = self._same_weights, [], 0
        if not passes or not self.is_followed:
            return
        if self.first and not self.ledger.firsts:
            found = (self.rows.groups(each.layers[0].input) for each in passes if not each.trained)
            if scored := [groups for groups in found if groups is not None]:
                self.ledger.note_scored(np.concatenate(scored))
        if not (trained := [each for each in passes if each.trained]):
            if self._pending and self._seen_after is None and passes[0].units == self.network.units:
                self._seen_after = passes[0].weights
            return
        while len(trained) > 1 and self._would_stand_still(trained[0]):
            self._take_step([trained.pop(0)])
        # A closure may be evaluated twice on one batch.
        inputs = [each.layers[0].input for each in trained]
        is_repeat = len(trained) == 2 and np.array_equal(inputs[0], inputs[1])
        self._take_step(trained[:1] if is_repeat and len(inputs[0]) > 1 else trained)

    def finish(self, returned: Returned | None) -> None:
        """`returned` is None for a port that was cut short."""
        self.take_waiting()
        self.returned = returned
        if self._pending and self.follower and self.is_followed:
            last = self._last_weights(self._pending, self.follower)
            if returned:
                self._end_epoch(last)
        if self.follower:
            self.follower.flush()
        if self.is_followed and self.ledger.firsts:
            for rule in RULES.values():
                self._note(rule, rule.at_end(self), None, None)
        if self.follower and not (self.follower.is_sharp or self.follower.is_lost):
            reason = "they are too small to tell from the rounding of the weights"
            self._findings["steps", Unverified] = Unverified("the steps", reason)

    def _take_step(self, passes: list[Pass]) -> None:
        if not self.is_followed:
            return
        weights, reading = passes[0].weights, self._reader.read(passes)
        if self.first is None:
            self._begin(passes[0], reading)
        self._settle(weights if reading.network.units == self.network.units else None)
        starts_epoch = reading.kinds is not None and self.ledger.starts_epoch(reading.kinds)
        if starts_epoch:
            self._end_epoch(weights)
        self.n_steps += 1
        where = self.ledger.current.number, self.n_steps
        for rule in _TESTING["each_step"]:
            self._note(rule, rule.each_step(self, reading), *where)
        step = self._step(passes, reading, starts_epoch)
        if step is None or reading.kinds is None:
            self.is_followed = False
            lost = Unverified("the later steps", f"they cannot be followed from step {where[1]} on")
            self._findings["later", Unverified] = lost
            return
        self.ledger.add(reading.kinds)
        self._measure_loss(step, reading)
        self._pending, self._seen_after = step, None
        if self.follower is None:
            layout, problem = self.network.layout, self.problem
            is_matrix = np.arange(layout.n_weights) < layout.n_penalised
            beta = max(problem["beta_1"], problem["beta_2"])
            frame = Frame(is_matrix, self.unit, step, len(problem.X), layout.units[-1], beta)
            self.follower = Follower(
                Update.of(problem), frame, self.network, self.brief.allowed, self.brief.explains
            )

    def _begin(self, first: Pass, reading: Reading) -> None:
        if first.bits == TENSOR_FLOAT_BITS:
            raise OutOfSight(
                "its products are rounded to fewer bits than float32 has, which would hide any "
                'mistake; for the gate, leave torch.set_float32_matmul_precision at "highest"'
            )
        if first.bits not in _UNITS:
            raise OutOfSight("it computes in half precision, whose rounding would hide any mistake")
        if reading.kinds is None and first.units[-1] == self.problem.units[-1]:
            raise OutOfSight("its first batch is not made of rows of X, scaled or not")
        self.first, self.network, self.unit = first, reading.network, _UNITS[first.bits]
        self.predictor = Predictor(self.problem, self.network, self.rows, self.targets, self.ledger)
        self._meter = LossMeter(first.units[-1], self.unit, self.problem.classes)

    def _step(self, passes: list[Pass], reading: Reading, starts_epoch: bool) -> Step | None:
        if reading.network.units != self.network.units:
            return None
        if (gradient := self._reader.gradient(passes, reading, self.unit)) is None:
            return None
        return Step(
            number=self.n_steps,
            epoch=self.ledger.current.number,
            starts_epoch=starts_epoch,
            rows=len(reading.raw),
            total_weight=gradient.total_weight,
            factor=gradient.factor,
            rate=self.course.rates[0],
            weights=passes[0].weights,
            gradient=gradient.values,
            noise=gradient.noise,
            change=np.zeros(len(gradient.values)),
        )

    def _would_stand_still(self, seen: Pass) -> bool:
        if self.follower is None or self.problem["solver"] != "sgd":
            return False
        self._settle(seen.weights)
        step = self._step([seen], self._reader.read([seen]), starts_epoch=False)
        slowest = self.course.rates[-1] / (5 if self.problem["learning_rate"] == "adaptive" else 1)
        return step is not None and not self.follower.misses(replace(step, rate=slowest)).any()

    def _settle(self, weights: np.ndarray | None) -> None:
        """The pending step led to these weights."""
        step, self._pending = self._pending, None
        if step is None or weights is None or self.follower is None:
            return
        step = replace(step, change=weights - step.weights)
        if len(rates := self.course.rates) > 1:
            fitting = [r for r in rates if not self.follower.misses(replace(step, rate=r)).any()]
            self.course.keep_rates(fitting)
            step = replace(step, rate=self.course.rates[0])
        self.follower.add(step)
        if step.number <= _STEPS_KEPT:
            self.after_step.append(weights)

    def _last_weights(self, step: Step, follower: Follower) -> np.ndarray:
        """Where the last step led. What was returned may have been restored or changed since."""
        if not follower.is_on_track:
            follower.flush()
        inferred = step.weights + follower.expect(step).change[-1]
        seen, after = self.returned and self.returned.seen, self._seen_after
        if after is None and seen and seen.units == self.network.units:
            after = seen.weights
        if after is not None and digest(after) not in self.digests:
            misses = follower.misses(replace(step, change=after - step.weights))
            touched = [m.any() or b.any() for m, b in self.network.layers(misses)]
            was_changed = any(touched) and (not any(touched[:-1]) or self.predicts_from(inferred))
            if not (was_changed and follower.is_on_track and self.n_steps > 1):
                self._settle(after)
                return after
        self.last_is_inferred = True
        return inferred

    def predicts_from(self, weights: np.ndarray) -> bool:
        return self.returned is not None and self.predictor.gives(weights, *self.returned)

    @cached_property
    def epochs_returned(self) -> list[int]:
        """The epochs that ended on the returned weights, or else that predict as they do."""
        if seen := self.returned and self.returned.seen:
            own = digest(seen.weights)
            if same := [number for number, each in enumerate(self.digests, start=1) if each == own]:
                return same
        return [n for n, weights in self.after_epoch.items() if self.predicts_from(weights)]

    @property
    def final_weights(self) -> np.ndarray | None:
        """The weights that the model predicts from, if they are those of some epoch."""
        seen = self.returned and self.returned.seen
        if seen and digest(seen.weights) in self.digests:
            return seen.weights
        return self.after_epoch[self.epochs_returned[-1]] if self.epochs_returned else None

    def _measure_loss(self, step: Step, reading: Reading) -> None:
        assert reading.y is not None
        matrices = step.weights[: self.network.layout.n_penalised]
        penalty = self.problem["alpha"] * (matrices @ matrices) / (2 * step.total_weight)
        dtype = np.dtype(np.float32 if self.unit == SINGLE else np.float64)
        raw, y, weight = reading.raw, reading.y, self.targets.weight[reading.kinds]
        self._meter.add(step.rows, *data_loss(self.problem.output, raw, y, weight, dtype), penalty)

    def _end_epoch(self, weights: np.ndarray) -> None:
        ledger, epoch = self.ledger, self.ledger.end_epoch()
        if not ledger.samples_with_replacement:
            for rule in _TESTING["each_epoch"]:
                self._note(rule, rule.each_epoch(self, epoch), epoch.number, epoch.first_step)
        ledger.previous = epoch
        y_rounding = (
            4 * self.unit * np.abs(self.targets.y).max() * (self.problem.output == "identity")
        )
        score = self._meter.end_epoch(y_rounding)
        self.losses.append(-score.value)
        if self.problem["early_stopping"]:
            score = self._validate(weights, score.value)
        self.course.end_epoch(score, ledger.n_training_rows)
        self.digests.append(digest(weights))
        kept = {epoch.number, *self.brief.kept_epochs}
        if self.problem["early_stopping"]:
            kept |= set(self.course.best_epochs()[-16:])
        self.after_epoch[epoch.number] = weights
        self.after_epoch = {n: each for n, each in self.after_epoch.items() if n in kept}

    def _validate(self, weights: np.ndarray, training_score: float) -> Score:
        if (score := self.predictor.validation_score(weights, self.unit)) is None:
            self.knows_scores = False
            return Score(0.0, 0.0, 0.0, {})
        if self.last_is_inferred and self.follower and not self.follower.is_on_track:
            score = score._replace(low=-np.inf, high=np.inf)
        return score._replace(rivals=score.rivals | {TRAINING_LOSS: training_score})

    def _note(self, rule: Rule, seen: Seen, epoch: int | None, step: int | None) -> None:
        for each in seen:
            if isinstance(each, Fault):
                self._findings.setdefault(
                    (rule.id, Fault), rule.cause(each, each.epoch or epoch, step)
                )
            else:
                self._findings.setdefault((each.subject, Unverified), each)


def digest(weights: np.ndarray) -> bytes:
    return hashlib.sha1(weights.data, usedforsecurity=False).digest()[:8]
