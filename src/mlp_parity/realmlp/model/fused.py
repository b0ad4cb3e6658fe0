"""The kernels as autograd functions, for float32 on a CPU."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd import Function

from mlp_parity.realmlp.kernels.block import block_kernels
from mlp_parity.realmlp.kernels.periodic import periodic_backward, periodic_forward
from mlp_parity.realmlp.model.products import product


def applies(tensor: Tensor) -> bool:
    return tensor.is_cpu and tensor.dtype == torch.float32


class Block(Function):
    """torch's product h·weight, then one pass of `block_kernels`."""

    @staticmethod
    def forward(
        ctx: Any,
        h: Tensor,
        weight: Tensor,
        bias: Tensor,
        blend: Tensor,
        settings: tuple[str, float, Tensor | None, float],
    ) -> Tensor:
        act, gain, keep, boost = settings
        forward, ctx.backward_kernel = block_kernels(act)
        mask = np.ones((1, bias.shape[0]), np.bool_) if keep is None else keep.numpy()
        unscaled = product(h, weight.T).numpy()
        ctx.arguments = (unscaled, gain, bias.numpy(), blend.numpy(), mask, boost)
        ctx.save_for_backward(h, weight)
        return torch.from_numpy(forward(*ctx.arguments))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        h, weight = ctx.saved_tensors
        gradients = ctx.backward_kernel(*ctx.arguments, d_out.contiguous().numpy())
        d_product, d_bias, d_blend = map(torch.from_numpy, gradients)
        # The embeddings are column-major, and want their gradient so too.
        d_h = product(d_product, weight) if h.is_contiguous() else product(weight, d_product).T
        return d_h, product(h.T, d_product.T), d_bias, d_blend, None


class Periodic(Function):
    """`periodic_forward`, shaped (outputs, rows). `x` is data, and gets no gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        ctx.arguments = [x.contiguous().numpy(), *(tensor.numpy() for tensor in parameters)]
        return torch.from_numpy(periodic_forward(*ctx.arguments))

    @staticmethod
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor | None, ...]:
        gradients = periodic_backward(*ctx.arguments, d_out.contiguous().numpy())
        return None, *map(torch.from_numpy, gradients)
