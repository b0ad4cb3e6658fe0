"""The loss and the score of the validation rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import xlogy

from mlp_parity.mlp.rules.activations import activate


@dataclass(frozen=True)
class Validation:
    """The data loss, without the penalty, and R² or accuracy."""

    loss: float
    score: float


class Scorer:
    """Judges a network's raw outputs against fixed targets of shape (rows, outputs)."""

    def __init__(self, output: str, y: np.ndarray, weight: np.ndarray | None) -> None:
        self.output = output
        self.y = y.astype(np.float64)
        self.weight = np.ones(len(y)) if weight is None else weight.astype(np.float64)
        self.total_weight = self.weight.sum()
        if self.total_weight == 0:
            raise ValueError("Every validation row has a weight of zero, so none can be scored.")
        self.variance = self._mean((self.y - np.average(self.y, axis=0, weights=weight)) ** 2)

    def __call__(self, raw_outputs: np.ndarray) -> Validation:
        # What overflows here is reported as divergence, by the stopping rule.
        with np.errstate(all="ignore"):
            predicted = activate(self.output, raw_outputs.copy())
            if self.output in ("identity", "exp"):
                return self._regression(predicted)
            return self._classification(predicted)

    def _mean(self, by_row: np.ndarray) -> np.ndarray:
        return self.weight @ by_row / self.total_weight

    def _regression(self, predicted: np.ndarray) -> Validation:
        squared_error = self._mean((predicted - self.y) ** 2)
        # A constant target has R² 1 where it is hit exactly and 0 otherwise; NaN stays NaN.
        unexplained = np.where(
            self.variance > 0, squared_error / self.variance, np.sign(squared_error)
        )
        if self.output == "exp":
            loss = self._mean(xlogy(self.y, self.y / predicted) - self.y + predicted).sum()
        else:
            loss = squared_error.sum() / (2 * len(squared_error))
        return Validation(float(loss), float((1 - unexplained).sum() / len(unexplained)))

    def _classification(self, probability: np.ndarray) -> Validation:
        if self.output == "softmax":
            right = self.y[np.arange(len(self.y)), probability.argmax(axis=1)] > 0
            likelihood = np.einsum("ij,ij->i", self.y, probability)[:, None]
        else:
            right = ((probability > 0.5) == self.y).all(axis=1)
            likelihood = np.where(self.y > 0, probability, 1 - probability)
        tiny = np.finfo(probability.dtype).eps
        loss = -self._mean(np.log(likelihood.clip(tiny, 1 - tiny))).sum()
        # Summed as scikit-learn sums it, because two equal accuracies must tie to the last bit.
        accuracy = (right * self.weight).sum() / self.total_weight
        return Validation(float(loss), float(accuracy if np.isfinite(loss) else np.nan))
