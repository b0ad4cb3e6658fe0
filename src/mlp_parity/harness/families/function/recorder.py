"""Records a golden from the user's own function."""

from dataclasses import replace
from functools import cached_property
from importlib.metadata import version

import numpy as np

from mlp_parity.harness.families.function.tracer import at_horizon, length_of, traced
from mlp_parity.harness.families.nudging import raw_data_moved
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.differences import differences_between, relative_errors, scale_of
from mlp_parity.harness.goldens.tolerances import FLOAT32_EXACT
from mlp_parity.harness.goldens.traces import (
    N_ITER,
    PREDICTIONS,
    Recording,
    Trace,
    stage_of,
    targets_as_outputs,
)
from mlp_parity.harness.ports import load_port

# The reference has to stay this many times closer to itself than the tolerance.
_MARGIN = {"float64": 100, "float32": 10}
_FLOAT64_LADDER = (1e-9, 1e-8, 1e-7, 1e-6, 1e-5, FLOAT32_EXACT)
_FLOAT32_LADDER = (2e-6, 5e-6, 1e-5, 2e-5, 5e-5, FLOAT32_EXACT)
_PACKAGES = ("torch", "lightning", "scikit-learn", "numpy", "scipy")
_SHORT_FITS = (64, 16, 4, 1)


def record(case: Case) -> Recording:
    runs = _TwoRuns(case)
    if case.metric_only:
        return runs.predictions_alone()
    if (recording := runs.stable_part(case.tolerances.exact)) is None:
        raise ValueError(
            f"no part of its fit can be matched to {case.tolerances.exact:g}: with its rounding "
            "disturbed, it parts from itself. Seed it from params, or raise the exact tolerance, "
            "or set metric_only = true."
        )
    return recording


def record_tightest(case: Case) -> tuple[Recording, float | None]:
    """Also return the tightest exact tolerance that the function allows, if there is one."""
    runs = _TwoRuns(case)
    ladder: tuple[float, ...] = _FLOAT64_LADDER
    if runs.dtype == "float32":
        # Little lies between rounding and a real change here, so tighten only what costs no array.
        most = runs.stable(FLOAT32_EXACT).keys()
        ladder = tuple(each for each in _FLOAT32_LADDER if runs.stable(each).keys() == most)
    for exact in ladder:
        if recording := runs.stable_part(exact):
            return recording, exact
    return runs.predictions_alone(), None


def replay(case: Case, horizon: int) -> Trace:
    trace = traced(case, load_port(case.reference), horizon)
    return trace | _as_settled(trace)


def _as_settled(trace: Trace) -> Trace:
    """Final parameters in a stage that is judged whatever the horizon.

    A physical model may be fitted to the last digit beside a network that amplifies rounding.
    """
    return {
        f"settled/{name.partition('/')[2]}": array
        for name, array in trace.items()
        if stage_of(name) == "end" and name not in (N_ITER, PREDICTIONS)
    }


class _TwoRuns:
    """The function on the case's data, and on that data moved by one ulp of its own precision."""

    def __init__(self, case: Case) -> None:
        self.case, self.function = case, load_port(case.reference)
        self.trace = traced(case, self.function, 0)
        predictions, expected = (
            self.trace[PREDICTIONS],
            targets_as_outputs(case, case.data["y_test"]),
        )
        if predictions.shape != expected.shape:
            raise ValueError(f"it predicts shape {predictions.shape} for targets {expected.shape}.")
        if not np.isfinite(predictions).all():
            raise ValueError("its predictions are not finite.")
        is_single = any(array.dtype == np.float32 for array in self.trace.values())
        self.dtype = "float32" if is_single else "float64"
        self.moved = replace(case, data=raw_data_moved(case.data, self.dtype))
        packages = {name: version(name) for name in _PACKAGES}
        self.versions = {case.reference: "(your own code)"} | packages
        self._short: dict[int, tuple[Trace, Trace]] = {}

    @cached_property
    def nudged(self) -> Trace:
        return traced(self.moved, self.function, 0)

    def predictions_alone(self) -> Recording:
        return Recording({PREDICTIONS: self.trace[PREDICTIONS]}, 0, self.versions)

    def stable(self, exact: float) -> Trace:
        return _agreeing(self.trace, self.nudged, exact / _MARGIN[self.dtype])

    def stable_part(self, exact: float) -> Recording | None:
        """Only an unstable fit keeps its steps, so that a stable one may be rewritten freely."""
        stable = self.stable(exact)
        if PREDICTIONS in stable:
            return Recording(_of(stable, "curve", "end"), None, self.versions)
        steps = [*dict.fromkeys(stage_of(name) for name in self.trace if name.startswith("step_"))]
        unstable = {stage_of(name) for name in self.trace.keys() - stable.keys()}
        steps = steps[: next((i for i, step in enumerate(steps) if step in unstable), len(steps))]
        horizon, up_to_it = self._up_to_horizon(exact / _MARGIN[self.dtype])
        if not (steps or horizon):
            return None
        trace = _of(stable, *steps[:1], *steps[-1:]) | up_to_it | _as_settled(stable)
        ends = {name: self.trace[name] for name in (N_ITER, PREDICTIONS) if name in self.trace}
        return Recording(trace | ends, horizon, self.versions)

    def _up_to_horizon(self, strict: float) -> tuple[int, Trace]:
        """The curves as far as they agree, and the longest shortened fit that agrees too."""
        reach = {
            name: n_epochs
            for name, curve in _of(self.trace, "curve").items()
            if (n_epochs := _n_agreeing(curve, self.nudged.get(name, curve[:0]), strict))
        }
        curves, most = {name: self.trace[name] for name in reach}, min(reach.values(), default=0)
        if length := length_of(self.case):
            longest = min(most or length[1], length[1] - 1)
            for epochs in (n for n in (most, *_SHORT_FITS) if 0 < n <= longest):
                if "horizon/predictions" in (short := _agreeing(*self._shortened(epochs), strict)):
                    return epochs, curves | short
        return most, curves

    def _shortened(self, epochs: int) -> tuple[Trace, Trace]:
        if epochs not in self._short:
            first, second = (at_horizon(c, self.function, epochs) for c in (self.case, self.moved))
            self._short[epochs] = first, second
        return self._short[epochs]


def _agreeing(first: Trace, second: Trace, tolerance: float) -> Trace:
    holding = {each.array for each in differences_between(first, second, tolerance) if each.holds}
    return {name: array for name, array in first.items() if name in holding}


def _n_agreeing(first: np.ndarray, second: np.ndarray, tolerance: float) -> int:
    shared = min(len(first), len(second))
    errors = relative_errors(first[:shared], second[:shared], scale_of(first[:1]))
    return int(np.argmax(np.append(errors > tolerance, True)))


def _of(trace: Trace, *stages: str) -> Trace:
    return {name: array for name, array in trace.items() if stage_of(name) in stages}
