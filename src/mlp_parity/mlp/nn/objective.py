"""The losses and the penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mlp_parity.common.losses import call_loss
from mlp_parity.common.torch_threads import torch_threads
from mlp_parity.mlp.nn.tensors import as_tensor
from mlp_parity.mlp.rules.scores import Scorer, Validation


def penalty(matrices: Sequence[Tensor], alpha: float) -> Tensor:
    """½ · alpha · ‖W‖². The caller divides it by the size of the batch at hand."""
    flat = torch.cat([matrix.flatten() for matrix in matrices])
    return flat.dot(flat) * (0.5 * alpha)


@dataclass(frozen=True)
class Objective:
    """The loss that goes with an output activation, or a loss of the user's own."""

    output: str = "identity"
    custom_loss: Callable[[Tensor, Tensor], Tensor] | None = None

    def __post_init__(self) -> None:
        if self.output not in ("identity", "exp", "logistic", "softmax"):
            raise ValueError(f"No loss goes with the output activation {self.output!r}.")

    def sums(self, raw: Tensor, y: Tensor, weight: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Return the loss to differentiate and the loss to report, each summed over rows.

        They differ as in scikit-learn, which differentiates squared error summed over outputs but
        reports its mean, and clips probabilities only in what it reports.
        """

        def total(losses: Tensor) -> Tensor:
            return losses.sum() if weight is None else (losses * weight[:, None]).sum()

        if self.custom_loss is not None:
            custom = total(self._custom_row_losses(raw, y, weighted=weight is not None))
            return custom, custom.detach()
        if self.output == "identity":
            squared = functional.mse_loss(raw, y, reduction="sum" if weight is None else "none")
            half_squared = (squared if weight is None else total(squared)) * 0.5
            return half_squared, half_squared.detach() / y.shape[1]
        if self.output == "exp":
            deviance = total(raw.exp() - y * raw + (torch.xlogy(y, y) - y))
            return deviance, deviance.detach()
        if self.output == "softmax":
            losses = -y * raw.log_softmax(dim=1)
            likelihood = (y * raw.detach().softmax(dim=1)).sum(dim=1, keepdim=True)
        else:
            losses = functional.binary_cross_entropy_with_logits(raw, y, reduction="none")
            probability = raw.detach().sigmoid()
            likelihood = torch.where(y > 0, probability, 1 - probability)
        tiny = torch.finfo(raw.dtype).eps
        return total(losses), -total(likelihood.clamp(tiny, 1 - tiny).log())

    def validate(self, raw: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> Validation:
        scorer = Scorer(self.output, y, weight)
        if self.custom_loss is None:
            return scorer(raw)
        tensors = [as_tensor(array) for array in (raw, y, weight) if array is not None]
        with torch.no_grad(), torch_threads():
            _, loss = self.sums(*tensors)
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
