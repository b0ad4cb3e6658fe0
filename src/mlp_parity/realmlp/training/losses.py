"""The loss of a batch."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

Loss = Callable[[Tensor, Tensor], Tensor]


def is_cross_entropy(loss: Loss | None) -> bool:
    return loss is None or loss is functional.cross_entropy or isinstance(loss, nn.CrossEntropyLoss)


@dataclass(frozen=True)
class Objective:
    """mean((1 − ε)·fit_weight·loss + ε·weight·uniform), where ε is `smoothing`.

    `uniform` is the cross-entropy with equal class probabilities. `weight` is the sample weight,
    and `fit_weight` is that times the class weight. `loss` returns one number or one a row.
    """

    loss: Loss
    smoothing: float = 0.0

    def prepared(self, device: torch.device, by_row: bool) -> "Objective":
        """Return a copy for `device`, which with `by_row` keeps the rows' losses apart."""
        loss = self.loss
        if isinstance(loss, nn.Module):
            loss = copy.deepcopy(loss).to(device)
            if by_row and hasattr(loss, "reduction"):
                loss.reduction = "none"  # type: ignore[assignment]
        elif by_row and getattr(loss, "__module__", None) == functional.__name__:
            loss = _Unreduced(loss)
        return Objective(loss, self.smoothing)

    def __call__(
        self, outputs: Tensor, target: Tensor, weight: Tensor | None, fit_weight: Tensor | None
    ) -> Tensor:
        if self.loss is functional.cross_entropy:
            # The value below in fewer operations; `label_smoothing=` would add 6% to a step.
            n_rows, n_classes = outputs.shape
            shares = torch.full_like(outputs, -self.smoothing / (n_classes * n_rows))
            shares.scatter_(
                1, target[:, None], -(1 - self.smoothing + self.smoothing / n_classes) / n_rows
            )
            return (outputs.log_softmax(dim=1) * shares).sum()
        loss = _weighted_mean(self.loss(outputs, target), fit_weight)
        if not self.smoothing:
            return loss
        uniform = -_weighted_mean(outputs.log_softmax(dim=1), weight)
        return torch.lerp(loss, uniform, self.smoothing)


@dataclass(frozen=True)
class _Unreduced:
    function: Callable[..., Tensor]

    def __call__(self, outputs: Tensor, target: Tensor) -> Tensor:
        return self.function(outputs, target, reduction="none")


def _weighted_mean(values: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return values.mean() if values.ndim else values
    if values.shape[:1] != weight.shape:
        raise ValueError(
            "With sample or class weights, loss must return a value for each row, as "
            f"reduction='none' does; it returned shape {tuple(values.shape)}."
        )
    return (values.reshape(len(weight), -1) * weight[:, None]).mean()
