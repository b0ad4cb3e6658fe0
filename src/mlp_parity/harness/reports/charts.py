"""The geometry of the report's charts. The template draws it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mlp_parity.harness.goldens.differences import relative_errors, scale_of
from mlp_parity.harness.judging.compare import Comparison
from mlp_parity.harness.judging.verdicts import StepsSeen

WIDTH, HEIGHT = 440, 160
_BUCKETS = 55
# Below any error that float64 can show, so an error of zero is drawn here.
_ZERO = -18
_LARGEST_ERROR = 6
Ticks = list[tuple[int, str]]


@dataclass(frozen=True)
class Chart:
    """Positions are in pixels from the plot's top left; `curves` are SVG paths by subject."""

    x_ticks: Ticks
    y_ticks: Ticks
    curves: dict[str, str]
    horizon: int | None
    golden: str = ""
    tolerance: tuple[int, str] | None = None
    departures: list[tuple[int, int]] = field(default_factory=list)


@dataclass(frozen=True)
class _Axis:
    start: float
    end: float
    pixels: int

    def at(self, values: np.ndarray | Sequence[float]) -> np.ndarray:
        share = (np.asarray(values) - self.start) / (self.end - self.start)
        return np.rint(np.clip(share, 0, 1) * self.pixels)

    def pixel(self, value: float) -> int:
        return int(self.at([value])[0])


def loss_chart(runs: Mapping[str, Comparison]) -> Chart:
    """On a log scale, unless a loss is not positive or the losses span less than a decade."""
    first = next(iter(runs.values()))
    golden = np.array(first.golden_loss)
    losses = {name: np.array(run.loss) for name, run in runs.items() if run.loss}
    seen = np.concatenate([golden, *losses.values()])
    # A run that explodes must not flatten the golden's curve.
    seen = seen[np.abs(seen) <= 1e3 * scale_of(golden)]
    low, high = float(seen.min()), float(seen.max())
    if low > 0 and high > 10 * low:
        with np.errstate(all="ignore"):
            golden, losses = np.log10(golden), {n: np.log10(v) for n, v in losses.items()}
        y = _Axis(math.log10(high), math.log10(low), HEIGHT)
        decades = range(math.ceil(y.end), math.floor(y.start) + 1)
        values = [10.0**power for power in decades[:: 1 + len(decades) // 6]]
        if len(decades) < 3:
            steps = (m * 10.0**p for p in range(decades[0] - 1, decades[-1] + 1) for m in (1, 3))
            values = [value for value in steps if low <= value <= high]
        y_ticks = [(y.pixel(math.log10(value)), f"{value:g}") for value in values]
    else:
        margin = 0.05 * (high - low if high - low > 1e-3 * abs(high) else abs(high) or 1)
        y = _Axis(high + margin, low - margin, HEIGHT)
        y_ticks = [(y.pixel(value), f"{value:.5g}") for value in _round_values(y.end, y.start)]
    x, x_ticks, horizon = _epochs(runs)
    curves = {name: _path(values, x, y) for name, values in losses.items()}
    return Chart(x_ticks, y_ticks, curves, horizon, golden=_path(golden, x, y))


def error_chart(runs: Mapping[str, Comparison]) -> Chart | None:
    """Each epoch's error in the loss, as the exact tier measures it. None if no run shows one."""
    errors = {name: _log_errors(run) for name, run in runs.items() if run.loss and run.golden_loss}
    if not errors:
        return None
    tolerance = next((each.tolerance for run in runs.values() for each in run.differences), None)
    allowed = math.log10(max(tolerance or 0, 10.0**_ZERO))
    highest = max(allowed + 1, _ZERO + 9, *(values.max() for values in errors.values()))
    top = 3 * math.ceil(highest / 3)
    y = _Axis(top, _ZERO, HEIGHT)
    y_ticks = [
        (y.pixel(p), {_ZERO: "0", 0: "1"}.get(p, f"1e{p}")) for p in range(_ZERO, top + 1, 3)
    ]
    x, x_ticks, horizon = _epochs(runs)
    if tolerance is None:
        return Chart(x_ticks, y_ticks, {n: _path(e, x, y) for n, e in errors.items()}, None)
    departures = [
        (x.pixel(epoch + 1), y.pixel(values[epoch]))
        for name, values in errors.items()
        for epoch in np.flatnonzero(values[: runs[name].horizon] > allowed)[:1]
    ]
    curves = {name: _path(values, x, y) for name, values in errors.items()}
    line = (y.pixel(allowed), f"{tolerance:g}")
    return Chart(x_ticks, y_ticks, curves, horizon, tolerance=line, departures=departures)


def step_chart(runs: Mapping[str, StepsSeen]) -> Chart | None:
    """Each step's error as a multiple of its tolerance. None if no run shows one."""
    shown = {name: run.errors for name, run in runs.items() if run.errors.worst}
    if not shown:
        return None
    logs = {name: np.log10(np.clip(each.worst, 1e-6, 1e12)) for name, each in shown.items()}
    top = 2 * math.ceil(max(1, *(values.max() for values in logs.values())) / 2)
    y, last = _Axis(top, -6, HEIGHT), max(each.n_steps for each in shown.values())
    x = _Axis(0, last, WIDTH)
    y_ticks = [(y.pixel(p), f"1e{p}" if p else "1") for p in range(-6, top + 1, 2)]
    x_ticks = [(x.pixel(step), f"{step:.0f}") for step in _round_values(0, last) if step % 1 == 0]
    axes = {name: _Axis(0, last / each.stride, WIDTH) for name, each in shown.items()}
    curves = {name: _path(values, axes[name], y) for name, values in logs.items()}
    departures = [
        (axes[name].pixel(index + 1), y.pixel(values[index]))
        for name, values in logs.items()
        for index in np.flatnonzero(values > 0)[:1]
    ]
    return Chart(x_ticks, y_ticks, curves, None, tolerance=(y.pixel(0), "1"), departures=departures)


def _log_errors(run: Comparison) -> np.ndarray:
    golden, shared = np.array(run.golden_loss), min(len(run.golden_loss), len(run.loss))
    scale = scale_of(golden[: run.horizon or None])
    errors = relative_errors(golden[:shared], np.array(run.loss[:shared]), scale)
    return np.log10(np.clip(errors, 10.0**_ZERO, 10.0**_LARGEST_ERROR))


def _epochs(runs: Mapping[str, Comparison]) -> tuple[_Axis, Ticks, int | None]:
    last = max(len(curve) for run in runs.values() for curve in (run.golden_loss, run.loss))
    x = _Axis(0, last, WIDTH)
    ticks = [(x.pixel(epoch), f"{epoch:.0f}") for epoch in _round_values(0, last) if epoch % 1 == 0]
    horizon = next((run.horizon for run in runs.values() if run.differences), None)
    return x, ticks, None if horizon is None else x.pixel(horizon)


def _round_values(low: float, high: float) -> list[float]:
    rough = (high - low) / 6
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * m for m in (1, 2, 5, 10) if unit * m >= rough)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _path(values: np.ndarray, x: _Axis, y: _Axis) -> str:
    """A long curve keeps the extremes of each stretch, so that no spike is lost. NaN ends it."""
    values = values[: next(iter(np.flatnonzero(np.isnan(values))), None)]
    if not len(values):
        return ""
    stretches = np.array_split(np.arange(len(values)), min(len(values), _BUCKETS))
    extremes = (each[pick(values[each])] for each in stretches for pick in (np.argmin, np.argmax))
    kept = np.unique([0, *extremes, len(values) - 1])
    points = np.column_stack([x.at(kept + 1), y.at(values[kept])]).astype(int)
    # The first step has no length, which shows a curve of one epoch as a dot.
    steps = np.diff(points, axis=0, prepend=points[:1])
    return f"M{points[0, 0]} {points[0, 1]}l{' '.join(map(str, steps.flat))}".replace(" -", "-")
