"""What a set of weights predicts behind the port's own scalers, and within what rounding."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlp_parity.harness.judging.steps.epochs import Ledger
from mlp_parity.harness.judging.steps.network import SeenNetwork
from mlp_parity.harness.judging.steps.problem import SINGLE, Problem
from mlp_parity.harness.judging.steps.rows import RowFinder
from mlp_parity.harness.judging.steps.scores import Score, Validator
from mlp_parity.harness.judging.steps.targets import TargetFinder
from mlp_parity.harness.ports.watching import Pass
from mlp_parity.mlp.rules.activations import activate


@dataclass(eq=False)
class Predictor:
    problem: Problem
    network: SeenNetwork
    rows: RowFinder
    targets: TargetFinder
    ledger: Ledger

    def predictions(
        self, weights: np.ndarray, seen: Pass | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """For `X_new` in the user's units, and their tolerance. Any port may predict in float32.

        The network's own rounding drops out where its output for these rows was `seen`.
        """
        raw, error = self._outputs(weights, self.problem.X_new, SINGLE)
        own = seen.layers[-1].output if seen else None
        if own is not None and own.shape == raw.shape and (np.abs(own - raw) <= 2 * error).all():
            raw, error = own.astype(np.float64), 4 * SINGLE * np.abs(raw)
        values, moved = self._in_units(raw), self._in_units(raw + 2 * error)
        if self.problem.output == "softmax":
            moved = values * np.exp(4 * error.max(axis=1, keepdims=True).clip(max=50))
        size = 1 if self.problem.classes else np.abs(values).max(axis=0)
        return values, np.abs(moved - values) + 128 * SINGLE * size

    def gives(self, weights: np.ndarray, obtained: np.ndarray, seen: Pass | None = None) -> bool:
        if None in self.network.activations:
            return False
        expected, tolerance = self.predictions(weights, seen)
        if obtained.shape != expected.shape:
            return False
        return bool((np.abs(obtained - expected) <= tolerance).all())

    def validation_score(self, weights: np.ndarray, unit: float) -> Score | None:
        """None if the held-out rows, or what the network makes of them, are unknown."""
        if self._validation is None:
            return None
        X, validator = self._validation
        return validator.score(*self._outputs(weights, X, unit), unit)

    @cached_property
    def _validation(self) -> tuple[np.ndarray, Validator] | None:
        kinds, targets = self.ledger.held_out, self.targets
        if kinds is None or len(kinds) < 2 or None in self.network.activations:
            return None
        validator = Validator(self.problem.output, targets.y[kinds], targets.weight[kinds])
        return self.rows.X[targets.row_of[kinds]], validator

    def _outputs(
        self, weights: np.ndarray, X: np.ndarray, unit: float
    ) -> tuple[np.ndarray, np.ndarray]:
        scaling = self.rows.scaling
        error = self.rows.rounding(scaling) * scaling.scale * (unit / SINGLE / 4)
        return self.network.outputs(weights, scaling.apply(X), error, unit)

    def _in_units(self, raw: np.ndarray) -> np.ndarray:
        values = self.targets.scaling.undo(activate(self.problem.output, raw.copy()))
        both = np.hstack([1 - values, values]) if self.problem.is_binary else values
        return self.problem.in_units(both)
