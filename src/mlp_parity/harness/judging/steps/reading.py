"""What the passes of one step show: the network, the batch, and scikit-learn's gradient there."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mlp_parity.harness.judging.steps.epochs import Ledger
from mlp_parity.harness.judging.steps.findings import OutOfSight
from mlp_parity.harness.judging.steps.network import SeenNetwork, column_norms
from mlp_parity.harness.judging.steps.problem import Problem
from mlp_parity.harness.judging.steps.rows import RowFinder
from mlp_parity.harness.judging.steps.target_scaling import round_factor
from mlp_parity.harness.judging.steps.targets import TargetFinder
from mlp_parity.harness.ports.watching import Pass
from mlp_parity.mlp.rules.activations import activate

_THOROUGH_EVERY = 32


class Reading(NamedTuple):
    """`kinds` and `y` are None for rows that cannot be placed. `raw` is the last layer's output,
    `delta` the gradient seen there, and `slope` is as in `TargetsRead`."""

    network: SeenNetwork
    kinds: np.ndarray | None
    raw: np.ndarray
    delta: np.ndarray | None = None
    slope: float | None = None
    y: np.ndarray | None = None


class DataGradient(NamedTuple):
    """`noise` bounds its rounding, and `factor` is the multiple of it that the loss sent back."""

    values: np.ndarray
    noise: np.ndarray
    total_weight: float
    factor: float


class StepReader:
    def __init__(
        self, problem: Problem, rows: RowFinder, targets: TargetFinder, ledger: Ledger
    ) -> None:
        self.problem, self.rows, self.targets, self.ledger = problem, rows, targets, ledger
        self._count = 0
        self._factor = 1.0

    def read(self, passes: list[Pass]) -> Reading:
        thorough, self._count = self._count % _THOROUGH_EVERY == 0, self._count + 1
        network = SeenNetwork.of(passes[0], self.problem["activation"], thorough)
        raw = _stacked([each.layers[-1].output for each in passes]).astype(np.float64)
        groups = self.rows.groups(_stacked([each.layers[0].input for each in passes]))
        if groups is None or raw.shape[1] != self.problem.units[-1]:
            return Reading(network, None, raw)
        deltas = [delta for each in passes if (delta := each.layers[-1].delta) is not None]
        delta = _stacked(deltas).astype(np.float64) if len(deltas) == len(passes) else None
        predicted = activate(self.problem.output, raw.copy())
        kinds, y, slope, _ = self.targets.read(groups, predicted, delta)
        if slope is None and (delta is None or passes[0].by_hand):
            # Without autograd, what looked like the gradient may have been something else.
            if self.targets.is_ambiguous(groups):
                raise OutOfSight("X has equal rows, and no gradient shows which of them is which")
            delta = None
        elif slope is None:
            kinds = self.ledger.deal(groups)
            y = self.targets.y[kinds]
        return Reading(network, kinds, raw, delta, slope, y)

    def gradient(self, passes: list[Pass], reading: Reading, unit: float) -> DataGradient | None:
        """None where the rows are unknown, or a foreign layer hides the way back."""
        if reading.kinds is None or reading.y is None:
            return None
        weight, y = self.targets.weight[reading.kinds], reading.y
        total = float(weight.sum())
        if reading.slope:
            self._factor = round_factor(reading.slope * total, total, y.shape[1], 1e-4)
        if reading.delta is not None:
            # It has been held against the loss, and it is free of the outputs' rounding.
            terms = delta = reading.delta / self._factor
        else:
            predicted = activate(self.problem.output, reading.raw.copy())
            share = weight[:, None] / total
            terms, delta = share * (np.abs(predicted) + np.abs(y)), share * (predicted - y)
        # A sum's rounding grows with the root of its length.
        sizes = column_norms(terms) * unit * (8 + 2 * np.sqrt(len(y)))
        parts, start = [], 0
        for each in passes:
            own = delta[start : (start := start + len(each.layers[0].input))]
            if (part := reading.network.gradient(each, own, sizes, self._factor)) is None:
                return None
            parts.append(part)
        values, noise = parts[0] if len(parts) == 1 else np.sum(parts, axis=0)
        return DataGradient(values, noise, total, self._factor)


def _stacked(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
