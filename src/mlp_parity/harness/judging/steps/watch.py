"""Running a port under watch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mlp_parity.common.threads import one_blas_thread
from mlp_parity.harness.judging.steps.findings import Finding, OutOfSight
from mlp_parity.harness.judging.steps.fit import Brief, Returned, WatchedFit
from mlp_parity.harness.judging.steps.problem import Problem
from mlp_parity.harness.ports import PortError
from mlp_parity.harness.ports.watching import Pass, Watcher

_NOT_SEEN = (
    "no training step was seen. Steps show only where the rows of X go through torch's matrix "
    "products in the calling thread, and not in NumPy, TorchScript or compiled code"
)
# How far past max_iter a port may train before it is stopped.
_OVERRUN_EPOCHS, _OVERRUN_STEPS = 2, 300
_MOST_QUEUED, _BYTES_QUEUED = 32, 2**23


class _Overrun(BaseException):
    """Stops a port that trains far too long. No `except Exception` in the port catches it."""


@dataclass
class WatchedRun:
    """`fits` is empty if the run could not be watched, and then `why_unseen` says why.

    `model` and `predictions` are None if the port was cut short.
    """

    model: Any
    predictions: np.ndarray | None
    fits: list[WatchedFit] = field(default_factory=list)
    why_unseen: str = ""
    permutations: list[np.ndarray] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        return [finding for fit in self.fits for finding in fit.findings]


class _Audience:
    """Hands each pass to its network's fit. A model may have a network for each output."""

    def __init__(self, fits: list[WatchedFit]) -> None:
        self.fits = fits
        self.why_unseen = ""
        self.crash: Exception | None = None
        self._homes: dict[int, tuple[Any, WatchedFit]] = {}
        self._queue: list[Pass] = []
        self.watcher = _watcher_for(fits[0].problem, self._take)

    def _take(self, seen: Pass) -> None:
        """Passes are judged in bursts, or the port and the gate would empty each other's caches
        at every step. The first step is not kept waiting, since it tunes the watcher."""
        self._queue.append(seen)
        room = min(_MOST_QUEUED, _BYTES_QUEUED // (1 + seen.n_bytes))
        if len(self._queue) >= room or not any(fit.first for fit in self.fits):
            self.catch_up()

    def catch_up(self) -> None:
        queue, self._queue = self._queue, []
        with np.errstate(all="ignore"):
            for seen in queue:
                self._see(seen)

    def _see(self, seen: Pass) -> None:
        if self.why_unseen or self.crash:
            return
        try:
            fit = self._fit_of(seen)
            fit.see(seen)
        except OutOfSight as reason:
            self.why_unseen = str(reason)
            return
        except Exception as error:
            # Raised from here, it would pass for the port's own.
            self.crash = error
            return
        if fit.first:
            is_shallow = len(fit.network.units) < len(fit.problem.units)
            self.watcher.every_gradient = is_shallow or None in fit.network.activations
            if _is_far_past_max_iter(fit, len(fit.first.layers[0].input)):
                raise _Overrun

    def _fit_of(self, seen: Pass) -> WatchedFit:
        if len(self.fits) == 1:
            return self.fits[0]
        if (address := seen.home.data_ptr()) not in self._homes:
            untaken = (fit for fit in self.fits if not fit.has_trained)
            self._homes[address] = seen.home, next(untaken, self.fits[-1])
        return self._homes[address][1]


def _is_far_past_max_iter(fit: WatchedFit, batch_size: int) -> bool:
    if "stopping-rule" in fit.brief.allowed or fit.n_steps <= _OVERRUN_STEPS:
        return False
    # Sampling with replacement cuts epochs short, so the rows are counted too.
    epochs = min(len(fit.losses), fit.n_steps * batch_size / len(fit.problem.X))
    return epochs > fit.problem["max_iter"] + _OVERRUN_EPOCHS


def _watcher_for(problem: Problem, on_pass: Callable[[Pass], object]) -> Watcher:
    return Watcher(problem.units[0], len(problem.units) - 1, on_pass)


def watch(
    problems: Sequence[Problem],
    train: Callable[..., Any],
    predict: Callable[[Any], np.ndarray],
    brief: Brief,
) -> WatchedRun:
    """`train(around=…)` returns the model, and `predict(model)` its predictions for `X_new`.

    A port that fails under watch is run once more without, in case the watching was to blame.
    """
    audiences: list[_Audience] = []

    def around() -> Watcher:
        audiences[:] = [_Audience([WatchedFit(each, brief) for each in problems])]
        return audiences[0].watcher

    with one_blas_thread():
        try:
            model = train(around=around)
            audiences[0].catch_up()
        except _Overrun:
            model = None
        except PortError:
            audiences.clear()
        if not audiences:
            model = train()
            return WatchedRun(model, predict(model), why_unseen="it fails when it is watched")
        (audience,) = audiences
        if audience.crash:
            raise audience.crash
        predictions = None if model is None else predict(model)
        returned = _returned(problems, predictions, lambda: predict(model))
        try:
            if audience.why_unseen:
                raise OutOfSight(audience.why_unseen)
            with np.errstate(all="ignore"):
                for fit, each in zip(audience.fits, returned, strict=True):
                    fit.finish(each)
            if not audience.fits[0].first:
                raise OutOfSight(_NOT_SEEN)
            if model is not None and not all(fit.first for fit in audience.fits):
                raise OutOfSight(f"it does not train the reference's {len(problems)} networks")
        except OutOfSight as reason:
            return WatchedRun(model, predictions, why_unseen=str(reason))
    fits = [fit for fit in audience.fits if fit.first]
    return WatchedRun(model, predictions, fits, "", audience.watcher.permutations)


def _returned(
    problems: Sequence[Problem], predictions: np.ndarray | None, predict: Callable[[], object]
) -> list[Returned | None]:
    if predictions is None:
        return [None] * len(problems)
    passes: list[Pass] = []
    try:
        with _watcher_for(problems[0], passes.append):
            predict()
    except PortError:
        passes = []
    # Predicting in chunks, or asking twice, repeats a network's pass.
    distinct = list({each.weights.tobytes(): each for each in reversed(passes)}.values())[::-1]
    seen: Sequence[Pass | None] = (
        distinct if len(distinct) == len(problems) else [None] * len(problems)
    )
    if len(problems) == 1:
        return [Returned(predictions, seen[0])]
    return [Returned(predictions[:, i : i + 1], each) for i, each in enumerate(seen)]
