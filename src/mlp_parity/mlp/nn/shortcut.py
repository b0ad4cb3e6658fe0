"""A forward pass without the calls of its layers, which take as long as a small layer does."""

from typing import Any

import torch
from torch import nn
from torch.nn import functional
from torch.nn.modules.module import (
    _global_backward_hooks,
    _global_backward_pre_hooks,
    _global_forward_hooks,
    _global_forward_pre_hooks,
)


def forward_through(net: Any, x: torch.Tensor) -> torch.Tensor:
    """Return `net(x)`. Whatever watches, records or changes a call still gets that call."""
    if (
        torch.compiler.is_compiling()
        or torch.jit.is_tracing()
        or torch.overrides.has_torch_function((x,))
        or _global_forward_hooks
        or _global_forward_pre_hooks
        or _global_backward_hooks
        or _global_backward_pre_hooks
        or not _is_plain(net, nn.Sequential)
    ):
        return net(x)
    is_ours_alone = False
    for layer in net:
        if _is_plain(layer, nn.Linear) and len(own := layer._parameters) == 2:
            x, is_ours_alone = functional.linear(x, own["weight"], own["bias"]), True
        else:
            x = x.relu_() if is_ours_alone and _is_plain(layer, nn.ReLU) else layer(x)
            is_ours_alone = False
    return x


def _is_plain(module: nn.Module, kind: type[nn.Module]) -> bool:
    return type(module) is kind and not (
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or "forward" in vars(module)
    )
