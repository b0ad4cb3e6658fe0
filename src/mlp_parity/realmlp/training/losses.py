"""The loss of a batch."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mlp_parity.common.losses import call_loss

Loss = Callable[[Tensor, Tensor], Tensor]


def is_cross_entropy(loss: Loss | None) -> bool:
    loss = _unwrapped(loss)
    return loss is None or loss is functional.cross_entropy or isinstance(loss, nn.CrossEntropyLoss)


@dataclass(frozen=True)
class SmoothedLoss:
    """mean((1 − ε)·fit_weight·loss + ε·weight·uniform), where ε is `smoothing`.

    `uniform` is the cross-entropy with equal class probabilities. `weight` is the sample weight,
    and `fit_weight` is that times the class weight. `loss` returns one number or one a row.
    """

    loss: Loss
    smoothing: float = 0.0

    def prepared(self, device: torch.device, by_row: bool) -> "SmoothedLoss":
        """Return a copy for float32 on `device`, which with `by_row` keeps the rows apart."""
        return SmoothedLoss(_adapted(self.loss, device, by_row), self.smoothing)

    def __call__(
        self, outputs: Tensor, target: Tensor, weight: Tensor | None, fit_weight: Tensor | None
    ) -> Tensor:
        loss = _weighted_mean(call_loss(self.loss, outputs, target), fit_weight)
        if not self.smoothing:
            return loss
        uniform = -_weighted_mean(outputs.log_softmax(dim=1), weight)
        return torch.lerp(loss, uniform, self.smoothing)


def with_mean_one(weight: np.ndarray | None) -> Tensor | None:
    return None if weight is None else torch.tensor(weight / weight.mean(), dtype=torch.float32)


def _adapted(loss: Any, device: torch.device, by_row: bool) -> Loss:
    if isinstance(loss, nn.Module):
        loss = copy.deepcopy(loss).float().to(device)
        if by_row and hasattr(loss, "reduction"):
            loss.reduction = "none"
    elif by_row and getattr(_unwrapped(loss), "__module__", None) == functional.__name__:
        return partial(loss, reduction="none")
    return loss


def _unwrapped(loss: Loss | None) -> Loss | None:
    return loss.func if isinstance(loss, partial) else loss


def _weighted_mean(values: Tensor, weight: Tensor | None) -> Tensor:
    if weight is None:
        return values.mean() if values.ndim else values
    if values.shape[:1] != weight.shape:
        raise ValueError(
            "With sample or class weights, loss must return a value for each row, as "
            f"reduction='none' does; it returned shape {tuple(values.shape)}."
        )
    return (values.reshape(len(weight), -1) * weight[:, None]).mean()
