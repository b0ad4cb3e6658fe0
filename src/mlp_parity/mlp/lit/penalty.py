"""The penalty's part in a step: in autograd's graph, or beside it where nobody could tell."""

import functools
from typing import Any

import torch
from lightning.pytorch.plugins import DoublePrecision, Precision
from lightning.pytorch.strategies import SingleDeviceStrategy
from lightning.pytorch.utilities.model_helpers import is_overridden
from torch import Tensor

from mlp_parity.mlp.lit.epochs import EpochKeeping

_OWN_METHODS = ("training_step", "penalised_weights", "backward")
_CPU = torch.device("cpu")


class Penalising(EpochKeeping):
    """The nodes that build, add and scale the penalty take a tenth of a small step.

    So a loss that goes straight from our `training_step` to our `backward` is a plain number, and
    `backward` adds the penalty's gradient by its formula. Any other loss has its whole graph.
    """

    _goes_straight_back = False
    _terms: tuple[Tensor, float, list[Tensor], list[Tensor], float] | None = None

    def backward(self, loss: Tensor, *args: Any, **kwargs: Any) -> None:
        terms, self._terms = self._terms, None
        if terms is None or loss.requires_grad:
            return super().backward(loss, *args, **kwargs)
        loss_sum, factor, weights, values, decay = terms
        share = 1 / self.trainer.accumulate_grad_batches
        # `Tensor.backward` would spend a third of the saving on checks of these arguments.
        torch.autograd.Variable._execution_engine.run_backward(
            (loss_sum,), (_constant(share * factor, loss_sum.dtype),), False, False, (), True, True
        )
        torch._foreach_add_(list(map(_gradient_of, weights)), values, alpha=share * decay)

    def _penalised(
        self, loss_sum: Tensor, factor: float, weights: list[Tensor], decay: float
    ) -> tuple[Tensor, float]:
        """Return factor·loss_sum + ½·decay·‖weights‖², and the second term's value."""
        if not weights:
            return loss_sum * factor, 0.0
        if not self._may_skip_graph(loss_sum, weights):
            flat = torch.cat([each.flatten() for each in weights])
            squares = flat.dot(flat)
            loss = loss_sum.add(squares, alpha=decay / 2 / factor) * factor
            return loss, decay / 2 * squares.item()
        values = list(map(Tensor.detach, weights))
        penalty = decay / 2 * sum([x * x for x in map(Tensor.item, torch._foreach_norm(values))])
        self._terms = loss_sum, factor, weights, values, decay
        return _scalar(factor * loss_sum.item() + penalty, loss_sum.dtype), penalty

    def _may_skip_graph(self, loss_sum: Tensor, weights: list[Tensor]) -> bool:
        return (
            self._goes_straight_back
            and self._current_fx_name == "training_step"
            and vars(self).keys().isdisjoint(_OWN_METHODS)
            and loss_sum.requires_grad
            and all(map(_is_trained_unwatched, weights))
        )

    def _see_where_the_loss_goes(self, own_class: Any) -> None:
        trainer = self.trainer
        self._goes_straight_back = (
            self.automatic_optimization
            and self.device.type == "cpu"
            and type(trainer.strategy) is SingleDeviceStrategy
            and type(trainer.precision_plugin) in (Precision, DoublePrecision)
            and all(getattr(type(self), name) is getattr(own_class, name) for name in _OWN_METHODS)
            and not any(is_overridden("on_before_backward", x) for x in (self, *self._callbacks()))
        )


def _is_trained_unwatched(weight: Tensor) -> bool:
    has_hooks = weight._backward_hooks or weight._post_accumulate_grad_hooks
    return weight.is_leaf and weight.requires_grad and not has_hooks


def _gradient_of(weight: Tensor) -> Tensor:
    if (gradient := weight.grad) is None:  # The forward pass did not use it.
        weight.grad = gradient = torch.zeros_like(weight)
    return gradient


def _scalar(value: float, dtype: torch.dtype) -> Tensor:
    return torch.scalar_tensor(value, dtype=dtype, device=_CPU)


_constant = functools.lru_cache(maxsize=8)(_scalar)
