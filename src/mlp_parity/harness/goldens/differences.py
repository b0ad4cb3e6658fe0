"""How far one trace is from another, array by array."""

import math
from dataclasses import dataclass

import numpy as np

from mlp_parity.harness.goldens.traces import N_ITER, Trace, folded, is_folded, stage_of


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


def differences_between(expected: Trace, obtained: Trace, tolerance: float) -> list[Difference]:
    """One for each expected array, in the order of the fit."""
    differences = [
        _difference(name, array, obtained.get(name), tolerance) for name, array in expected.items()
    ]
    # Curves run side by side, so among them the earliest epoch comes first.
    curves = [i for i, each in enumerate(differences) if stage_of(each.array) == "curve"]
    by_epoch = sorted((differences[i] for i in curves), key=lambda each: each.epoch or math.inf)
    for position, difference in zip(curves, by_epoch, strict=True):
        differences[position] = difference
    return differences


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
    if is_folded(expected) != is_folded(obtained):
        expected, obtained = folded(name, expected), folded(name, obtained)
    if obtained.shape != expected.shape:
        return mismatch(f"its shape is {obtained.shape}, and the golden's {expected.shape}")
    error = relative_errors(expected, obtained, scale_of(expected)).max(initial=0)
    return Difference(name, float(error), tolerance)
