"""The layers of RealMLP. Constructing one draws nothing: `initialisation.py` sets the values."""

from collections.abc import Sequence
from itertools import accumulate
from math import pi

import torch
from torch import Tensor, nn
from torch.nn import functional

from mlp_parity.realmlp.model.activations import ACTIVATIONS


def parameter(*shape: int, fill: float = 0.0) -> nn.Parameter:
    return nn.Parameter(torch.full(shape, fill, dtype=torch.float32))


class PeriodicEmbedding(nn.Module):
    """Maps each number x through its column's own cos(2π·x·frequency + phase)·weight + bias.

    Shape: (rows, n_columns or more) to (n_outputs, rows); further columns are ignored. "pbld" and
    "pblrd" learn the phases, and leave one of each column's `width` to its raw value. "pl" and
    "plr" pair each cosine with a sine. An "r" adds a ReLU.

    >>> PeriodicEmbedding("pbld", 5, n_periodic=16, width=4)(torch.zeros(2, 5)).shape
    torch.Size([15, 2])
    """

    def __init__(self, kind: str, n_columns: int, n_periodic: int, width: int) -> None:
        super().__init__()
        self.rectified = kind in ("pblrd", "plr")
        paired = kind in ("pl", "plr")
        n_learnt = width if paired else width - 1
        self.n_outputs = n_columns * n_learnt
        self.n_replaced = n_columns if paired else 0
        self.frequency = parameter(n_columns, n_periodic // 2 if paired else n_periodic)
        self.phase = None if paired else parameter(n_columns, n_periodic)
        self.weight = parameter(n_columns, n_periodic, n_learnt)
        self.bias = parameter(n_columns, n_learnt)

    def forward(self, x: Tensor) -> Tensor:
        frequency, columns = self.frequency[:, :, None], x.T[: len(self.frequency), None]
        if self.phase is None:
            angles = 2 * pi * frequency * columns
            waves = torch.cat([angles.cos(), angles.sin()], dim=1)
        else:
            phase = self.phase[:, :, None]
            waves = torch.baddbmm(phase, frequency, columns.contiguous(), alpha=2 * pi).cos()
        learnt = (self.weight.mT @ waves + self.bias[:, :, None]).flatten(0, 1)
        return learnt.relu() if self.rectified else learnt


class CategoryEmbedding(nn.Module):
    """One table for each column, stacked in `weight`.

    Shape: codes (rows, len(table_sizes)) to (rows, len(table_sizes)·width).

    >>> CategoryEmbedding([10, 13], width=8)(torch.tensor([[0, 12]])).shape
    torch.Size([1, 16])
    """

    starts: Tensor

    def __init__(self, table_sizes: Sequence[int], width: int) -> None:
        super().__init__()
        self.table_sizes = list(table_sizes)
        self.n_outputs = len(table_sizes) * width
        self.weight = parameter(sum(table_sizes), width)
        starts = torch.tensor([0, *accumulate(table_sizes[:-1])])
        self.register_buffer("starts", starts, persistent=False)

    def forward(self, codes: Tensor) -> Tensor:
        return functional.embedding(codes + self.starts, self.weight).flatten(1)


class Dense(nn.Module):
    """h·weight/√n_inputs + bias.

    Shape: (rows, n_inputs) to (rows, n_outputs).

    >>> Dense(6, 2)(torch.zeros(3, 6)).shape
    torch.Size([3, 2])
    """

    def __init__(self, n_inputs: int, n_outputs: int) -> None:
        super().__init__()
        self.gain = n_inputs**-0.5
        self.weight = parameter(n_inputs, n_outputs)
        self.bias = parameter(n_outputs)

    def forward(self, h: Tensor) -> Tensor:
        return torch.addmm(self.bias, h, self.weight, alpha=self.gain)


class HiddenBlock(Dense):
    """A dense layer a, then a + (f(a) − a)·blend, then dropout: times keep/(1 − p_drop).

    Shape: (rows, n_inputs), and a boolean `keep` (rows, width), to (rows, width).

    >>> HiddenBlock(6, 4, "mish", parametric=True)(torch.zeros(3, 6)).shape
    torch.Size([3, 4])
    """

    def __init__(self, n_inputs: int, width: int, act: str, parametric: bool) -> None:
        super().__init__(n_inputs, width)
        self.act = act
        if parametric:
            self.blend = parameter(width, fill=1.0)
        else:
            self.register_buffer("blend", torch.ones(width, dtype=torch.float32), persistent=False)

    def forward(self, h: Tensor, keep: Tensor | None = None, p_drop: float = 0.0) -> Tensor:
        a = super().forward(h)
        h = torch.addcmul(a, ACTIVATIONS[self.act](a) - a, self.blend)
        return h if keep is None else h * keep.to(h.dtype).mul_(1 / (1 - p_drop))
