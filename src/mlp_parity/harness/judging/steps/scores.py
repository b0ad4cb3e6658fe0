"""An epoch's score as scikit-learn works it out, and as mistaken ports do. Higher is better."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, xlogy

from mlp_parity.mlp.rules.activations import activate
from mlp_parity.mlp.rules.scores import Scorer

TRAINING_LOSS = "the training loss"


class Score(NamedTuple):
    """The port's own figure lies between `low` and `high`. `rivals` are other things to watch."""

    value: float
    low: float
    high: float
    rivals: dict[str, float]


def data_loss(
    output: str, raw: np.ndarray, y: np.ndarray, weight: np.ndarray, dtype: np.dtype
) -> tuple[float, float]:
    """A batch's loss as scikit-learn reports it, and without its clipping of probabilities."""
    if output == "identity":
        by_row = np.square(raw - y) @ np.full(y.shape[1], 0.5 / y.shape[1])
    elif output == "exp":
        by_row = (xlogy(y, y) - y * raw - y + np.exp(raw)).sum(axis=1)
    else:
        probability = activate(output, raw.astype(dtype))
        if output == "softmax":
            likelihood = (y * probability).sum(axis=1, keepdims=True)
            terms = (logsumexp(raw, axis=1) - (y * raw).sum(axis=1))[:, None]
        else:
            likelihood = np.where(y > 0, probability, 1 - probability)
            terms = np.logaddexp(0, np.where(y > 0, -raw, raw))
        tiny = np.finfo(dtype).eps
        clipped = -np.log(likelihood.clip(tiny, 1 - tiny), dtype=np.float64).sum(axis=1)
        return weight @ clipped / weight.sum(), weight @ terms.sum(axis=1) / weight.sum()
    loss = weight @ by_row / weight.sum()
    return loss, loss


class LossMeter:
    """Adds up each epoch's training loss."""

    def __init__(self, n_outputs: int, unit: float, has_classes: bool) -> None:
        self.n_outputs, self.unit, self.has_classes = n_outputs, unit, has_classes
        self._sums: dict[str, float] = defaultdict(float)
        self._last = 0.0

    def add(self, rows: int, data: float, unclipped: float, penalty: float) -> None:
        for name, value in (("data", data), ("unclipped", unclipped), ("penalty", penalty)):
            self._sums[name] += rows * value
        self._last = data + penalty
        self._sums["rows"] += rows
        self._sums["batches"] += 1
        self._sums["alike"] += self._last

    def end_epoch(self, y_rounding: float) -> Score:
        """`y_rounding` is how far the port's targets may be from ours."""
        sums, self._sums = self._sums, defaultdict(float)
        data, unclipped, penalty = (
            sums[n] / sums["rows"] for n in ("data", "unclipped", "penalty")
        )
        loss = data + penalty
        rounding = self.unit * (32 + 2 * np.sqrt(sums["batches"])) * (abs(loss) + self.has_classes)
        rounding += y_rounding * np.sqrt(2 * abs(data))
        rivals = {
            "a loss without the penalty": data,
            "a loss summed over the outputs": data * self.n_outputs + penalty,
            "a loss without the half": 2 * data + penalty,
            "a loss that weighs all batches alike": sums["alike"] / sums["batches"],
            "the last batch's loss": self._last,
        }
        negated = {name: -value for name, value in rivals.items()}
        low, high = sorted([-loss, -unclipped - penalty])
        return Score(-loss, low - rounding, high + rounding, negated)


class Validator:
    def __init__(self, output: str, y: np.ndarray, weight: np.ndarray | None) -> None:
        self.output, self.y = output, y
        self.scorer = Scorer(output, y, weight)
        self.share = self.scorer.weight / self.scorer.total_weight

    def score(self, raw: np.ndarray, error: np.ndarray, unit: float) -> Score:
        """`error` bounds the rounding of each of the `raw` outputs."""
        validation = self.scorer(raw)
        rivals = {"the validation loss": -validation.loss}
        if self.output in ("softmax", "logistic"):
            sure, possible = self._right_rows(raw, error)
            doubt = self.share @ (possible & ~sure)
            # Weighted accuracies that tie in float64 need not tie in the port.
            doubt += 16 * unit * (np.ptp(self.share) > 0)
            return Score(
                validation.score, validation.score - doubt, validation.score + doubt, rivals
            )
        predicted = activate(self.output, raw.copy())
        error = error * (predicted if self.output == "exp" else 1) + 4 * unit * np.abs(self.y)
        squares = self.share @ (predicted - self.y) ** 2
        variance = np.maximum(self.scorer.variance, 1e-300)
        moved = self.share @ (2 * np.abs(predicted - self.y) * error + error**2)
        doubt = float((moved / variance).mean()) + 32 * unit * (1 + abs(validation.score))
        rivals["the validation MSE"] = -squares.mean()
        rivals["R2 pooled over the outputs"] = 1 - squares.sum() / variance.sum()
        return Score(validation.score, validation.score - doubt, validation.score + doubt, rivals)

    def _right_rows(self, raw: np.ndarray, error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The rows that are classed rightly whatever the rounding, and those that may be."""
        towards = np.where(self.y > 0, error, -error)
        if self.output == "softmax":
            sure, possible = ((raw + s * towards).argmax(1) == self.y.argmax(1) for s in (-1, 1))
        else:
            sure, possible = (((raw + s * towards > 0) == self.y).all(axis=1) for s in (-1, 1))
        return sure, possible
