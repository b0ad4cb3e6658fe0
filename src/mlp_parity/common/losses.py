"""Calling a loss of the user's, which may hold tensors of another dtype or on another device."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode


def call_loss(loss: Callable[[Tensor, Tensor], Tensor], outputs: Tensor, targets: Tensor) -> Tensor:
    """The loss is left as it is: it may be a closure, or serve other fits on other devices."""
    with _MatchingOperands(outputs.device):
        return loss(outputs, targets)


class _MatchingOperands(TorchFunctionMode):
    """Repeats a failed operation with its tensors on one device, in the widest of their dtypes."""

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        try:
            return func(*args, **kwargs)
        except RuntimeError:
            name = getattr(func, "__name__", "")
            if name == "__setitem__" or (name.endswith("_") and not name.endswith("__")):
                raise  # in place, it would change a copy
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
        floats = [tensor.dtype for tensor in tensors if tensor.is_floating_point()]
        widest = functools.reduce(torch.promote_types, floats, torch.float32)

        def matched(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value
            dtype = torch.float32 if self.device.type == "mps" else widest
            return value.to(self.device, dtype if value.is_floating_point() else None)

        return func(*map(matched, args), **{key: matched(value) for key, value in kwargs.items()})
