"""From a network's outputs to predictions, and the validation error of those predictions."""

import torch
from torch import Tensor, nn

_LEAST_PROBABILITY = 1e-300


class Head(nn.Module):
    """Shape: (rows, n_outputs) to float64 of the same shape."""

    def __init__(self, n_outputs: int) -> None:
        super().__init__()
        self.n_outputs = n_outputs

    def fit(self, y: Tensor) -> None:
        """Learn what the head needs from the training rows' target."""

    def training_target(self, y: Tensor) -> Tensor:
        return y

    def outputs_for(self, predictions: Tensor) -> Tensor:
        """The inverse of `forward`."""
        return self.training_target(predictions)

    def error(self, outputs: Tensor, y: Tensor, weight: Tensor | None) -> float:
        raise NotImplementedError

    def blend(self, total: Tensor, positive_mean: Tensor) -> Tensor:
        """From a sum of predictions with signed weights, and the mean of its positive terms."""
        return total

    def calibration(self) -> nn.Module:
        """A map from predictions to predictions, which changes nothing until it is fitted."""
        raise NotImplementedError


class Sharpening(nn.Module):
    """Raises probabilities to a power, which is 1 over a temperature, and normalises each row."""

    power: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("power", torch.ones((), dtype=torch.float64))

    def forward(self, probabilities: Tensor) -> Tensor:
        powers = probabilities**self.power
        return powers / powers.sum(dim=1, keepdim=True)


class ClassHead(Head):
    """Class probabilities, judged by the share of misclassified rows."""

    def forward(self, outputs: Tensor) -> Tensor:
        return outputs.double().softmax(dim=1)

    def outputs_for(self, predictions: Tensor) -> Tensor:
        return predictions.clamp(min=_LEAST_PROBABILITY).log().float()

    def blend(self, total: Tensor, positive_mean: Tensor) -> Tensor:
        """Negative weights may halve a probability, and no more."""
        return torch.maximum(total, positive_mean / 2)

    def error(self, outputs: Tensor, y: Tensor, weight: Tensor | None) -> float:
        return _average((outputs.argmax(dim=1) != y).double(), weight)

    def calibration(self) -> Sharpening:
        return Sharpening()


class RegressionHead(Head):
    """outputs·std + mean, clipped to [low, high], judged by the RMSE."""

    mean: Tensor
    std: Tensor
    low: Tensor
    high: Tensor

    def __init__(self, n_outputs: int, normalize: bool = True, clamp: bool = True) -> None:
        super().__init__(n_outputs)
        self.normalize, self.clamp = normalize, clamp
        for name, neutral in {"mean": 0, "std": 1, "low": -torch.inf, "high": torch.inf}.items():
            self.register_buffer(name, torch.full((n_outputs,), neutral, dtype=torch.float64))

    def fit(self, y: Tensor) -> None:
        values = y.numpy()  # NumPy's sums do not depend on the thread count.
        if self.normalize:
            self.mean, self.std = torch.tensor(values.mean(0)), torch.tensor(values.std(0))
        if self.clamp:
            self.low, self.high = torch.tensor(values.min(0)), torch.tensor(values.max(0))

    def training_target(self, y: Tensor) -> Tensor:
        return ((y - self.mean) / torch.where(self.std > 0, self.std, 1.0)).float()

    def forward(self, outputs: Tensor) -> Tensor:
        return (outputs * self.std + self.mean).clamp(self.low, self.high)

    def error(self, outputs: Tensor, y: Tensor, weight: Tensor | None) -> float:
        return _average((self(outputs) - y).square().mean(dim=1), weight) ** 0.5

    def calibration(self) -> "RegressionHead":
        return RegressionHead(self.n_outputs)


def _average(values: Tensor, weight: Tensor | None) -> float:
    if weight is None:
        return values.mean().item()
    return ((values * weight).sum() / weight.sum()).item()
