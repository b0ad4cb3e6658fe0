"""The one comparison behind every verdict, for the command and for pytest alike."""

import math
from dataclasses import dataclass, field

import numpy as np

from mlp_parity.harness.cases import Case
from mlp_parity.harness.traces import (
    LOSS_CURVE,
    N_ITER,
    PREDICTIONS,
    Recording,
    Trace,
    held_out_error,
    stage_of,
)


@dataclass(frozen=True)
class Difference:
    """How far one array is from its golden. `problem` is set where no number can say it."""

    array: str
    error: float
    tolerance: float
    epoch: int | None = None
    problem: str = ""

    @property
    def holds(self) -> bool:
        return self.error <= self.tolerance


@dataclass(frozen=True)
class OutputError:
    """The metric tier's view of one output."""

    rmse: float
    golden_rmse: float
    tolerance: float

    @property
    def change(self) -> float:
        if self.rmse == self.golden_rmse:
            return 0.0
        return self.rmse / self.golden_rmse - 1 if self.golden_rmse else math.inf

    @property
    def holds(self) -> bool:
        return abs(self.change) <= self.tolerance


@dataclass(frozen=True)
class Comparison:
    """`differences` are the exact tier's, in the order of the fit; `outputs` the metric tier's."""

    differences: list[Difference]
    outputs: list[OutputError]
    horizon: int | None
    n_iter: int
    not_observed: list[str] = field(default_factory=list)
    golden_loss: list[float] = field(default_factory=list)
    loss: list[float] = field(default_factory=list)

    @property
    def first_departure(self) -> Difference | None:
        return next((each for each in self.differences if not each.holds), None)

    @property
    def worst_error(self) -> float | None:
        return max((each.error for each in self.differences), default=None)

    @property
    def holds(self) -> bool:
        metric_holds = bool(self.outputs) and all(output.holds for output in self.outputs)
        return metric_holds and self.first_departure is None


def exact_part(trace: Trace, horizon: int | None) -> Trace:
    """What the exact tier judges: all of a stable fit, and otherwise all up to the horizon."""
    if horizon is None:
        return trace
    past = ("end",) if horizon else ("end", "curve")
    return {
        name: array[:horizon] if stage_of(name) == "curve" else array
        for name, array in trace.items()
        if stage_of(name) not in past
    }


def compare(
    case: Case, golden: Recording, result: Trace, *, partial: bool = False, exact: bool = True
) -> Comparison:
    """With `partial`, as for a port, an array that `result` lacks is noted and is no failure."""
    expected = exact_part(golden.trace, golden.horizon) if exact else {}
    obtained = exact_part(result, golden.horizon)
    unseen = [name for name in expected if name not in obtained] if partial else []
    differences = [
        _difference(name, array, obtained.get(name), case.tolerances.exact)
        for name, array in expected.items()
        if name not in unseen
    ]
    # Curves run side by side, so among them the earliest epoch comes first.
    curves = [i for i, each in enumerate(differences) if stage_of(each.array) == "curve"]
    by_epoch = sorted((differences[i] for i in curves), key=lambda each: each.epoch or math.inf)
    for position, difference in zip(curves, by_epoch, strict=True):
        differences[position] = difference
    return Comparison(
        differences,
        _outputs(case, golden.trace[PREDICTIONS], result[PREDICTIONS]),
        golden.horizon,
        int(golden.trace[N_ITER]),
        unseen,
        golden.trace[LOSS_CURVE].tolist(),
        result[LOSS_CURVE].tolist() if LOSS_CURVE in result else [],
    )


def scale_of(expected: np.ndarray) -> float:
    return float(np.abs(expected).max(initial=0))


def relative_errors(expected: np.ndarray, obtained: np.ndarray, scale: float) -> np.ndarray:
    """NaN counts as infinitely far from everything, even from NaN."""
    with np.errstate(all="ignore"):
        errors = np.abs(obtained.astype(np.float64) - expected) / (scale or math.ulp(0))
    return np.where(np.isnan(errors), math.inf, errors)


def _difference(
    name: str, expected: np.ndarray, obtained: np.ndarray | None, tolerance: float
) -> Difference:
    def mismatch(problem: str, epoch: int | None = None) -> Difference:
        return Difference(name, math.inf, tolerance, epoch, problem)

    if obtained is None:
        return mismatch("the run did not produce it")
    if obtained.dtype != expected.dtype:
        return mismatch(f"it is {obtained.dtype}, and the golden is {expected.dtype}")
    if name == N_ITER and obtained != expected:
        return mismatch(f"it stopped at epoch {obtained}, and the golden at {expected}")
    if stage_of(name) == "curve":
        shared = min(len(expected), len(obtained))
        errors = relative_errors(expected[:shared], obtained[:shared], scale_of(expected))
        if (parted := np.flatnonzero(errors > tolerance)).size:
            return Difference(name, float(errors[parted[0]]), tolerance, int(parted[0]) + 1)
        if len(obtained) != len(expected):
            ran = f"it ran {len(obtained)} epochs, and the golden {len(expected)}"
            return mismatch(ran, shared + 1)
    if obtained.shape != expected.shape:
        return mismatch(f"its shape is {obtained.shape}, and the golden's {expected.shape}")
    error = relative_errors(expected, obtained, scale_of(expected)).max(initial=0)
    return Difference(name, float(error), tolerance)


def _outputs(case: Case, expected: np.ndarray, obtained: np.ndarray) -> list[OutputError]:
    golden = held_out_error(case, expected)
    same_shape = obtained.shape == expected.shape
    ours = held_out_error(case, obtained) if same_shape else np.full_like(golden, np.nan)
    return [
        OutputError(float(rmse), float(golden_rmse), case.tolerances.metric)
        for rmse, golden_rmse in zip(ours, golden, strict=True)
    ]
