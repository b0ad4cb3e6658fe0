"""The losses."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlp_parity.common.losses import call_loss
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.mlp.nn.tensors import as_tensor
from mlp_parity.mlp.rules.activations import OUTPUT_ACTIVATIONS
from mlp_parity.mlp.rules.scores import Scorer, Validation

_mse: Any = torch._C._nn.mse_loss
_EACH, _SUMMED = 0, 2


class LossSums(NamedTuple):
    """The loss to differentiate and the loss to report, summed over rows, each times its factor.

    They differ as in scikit-learn, which differentiates squared error summed over outputs but
    reports its mean, and clips probabilities only in what it reports. A factor costs nothing
    where it joins the caller's own.
    """

    minimised: Tensor
    reported: Tensor
    minimised_factor: float = 1.0
    reported_factor: float = 1.0


@dataclass(frozen=True)
class Objective:
    """The loss that goes with an output activation, or a loss of the user's own."""

    output: str = "identity"
    custom_loss: Callable[[Tensor, Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        if self.output not in OUTPUT_ACTIVATIONS:
            raise ValueError(f"No loss goes with the output activation {self.output!r}.")

    def sums(self, raw: Tensor, y: Tensor, weight: Tensor | None = None) -> LossSums:
        def total(losses: Tensor) -> Tensor:
            return losses.sum() if weight is None else (losses * weight[:, None]).sum()

        if self.custom_loss is not None:
            custom = total(self._custom_row_losses(raw, y, weighted=weight is not None))
            return LossSums(custom, custom)
        if self.output == "identity":
            # `functional.mse_loss` would first broadcast two tensors that have one shape.
            squared = _mse(raw, y, _SUMMED) if weight is None else total(_mse(raw, y, _EACH))
            return LossSums(squared, squared, 0.5, 0.5 / y.shape[1])
        if self.output == "exp":
            deviance = total(raw.exp() - y * raw + (torch.xlogy(y, y) - y))
            return LossSums(deviance, deviance)
        if self.output == "softmax":
            losses = -y * raw.log_softmax(dim=1)
            likelihood = (y * raw.detach().softmax(dim=1)).sum(dim=1, keepdim=True)
        else:
            losses = functional.binary_cross_entropy_with_logits(raw, y, reduction="none")
            probability = raw.detach().sigmoid()
            likelihood = torch.where(y > 0, probability, 1 - probability)
        tiny = torch.finfo(raw.dtype).eps
        return LossSums(total(losses), total(likelihood.clamp(tiny, 1 - tiny).log()), 1.0, -1.0)

    def validate(self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> Validation:
        scorer = Scorer(self.output, y, weight)
        if self.custom_loss is None:
            return scorer(raw)
        tensors = [as_tensor(array) for array in (raw, y, weight) if array is not None]
        with torch.no_grad(), torch_threads():
            loss = self.sums(*tensors).reported
        return replace(scorer(raw), loss=loss.item() / (len(y) if weight is None else weight.sum()))

    def _custom_row_losses(self, raw: Tensor, y: Tensor, weighted: bool) -> Tensor:
        assert self.custom_loss is not None
        target = y.argmax(dim=1) if self.output == "softmax" else y
        losses = call_loss(self.custom_loss, raw, target)
        if losses.ndim == 0 and not weighted:
            return losses * len(raw)
        if losses.shape not in ((len(raw),), (len(raw), 1), raw.shape):
            raise ValueError(
                f"The custom loss returned shape {tuple(losses.shape)} for {len(raw)} rows. It "
                "must return their mean or, as sample and class weights require, a loss for each "
                "row: use reduction='none'."
            )
        return losses.reshape(len(raw), -1).mean(dim=1, keepdim=True)
