"""scikit-learn's preprocessing as torch modules. What they have learnt is kept in buffers."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from torch import nn


class ColumnScale(nn.Module):
    """(x − shift) / scale for each column, or with `undo` x · scale + shift."""

    shift: torch.Tensor
    scale: torch.Tensor

    def __init__(self, shift: Any, scale: Any, undo: bool) -> None:
        super().__init__()
        self.register_buffer("shift", _floats(0 if shift is None else shift))
        self.register_buffer("scale", _floats(1 if scale is None else scale))
        self.undo = undo

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x * self.scale + self.shift if self.undo else (x - self.shift) / self.scale

    def extra_repr(self) -> str:
        return "undo=True" if self.undo else ""


class FixedProjection(nn.Module):
    """(rows, n) → (rows, m), by a matrix that no optimiser moves."""

    matrix: torch.Tensor

    def __init__(self, matrix: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("matrix", _floats(matrix))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x @ self.matrix


class GapFiller(nn.Module):
    """Puts each column's own value in the place of NaN."""

    values: torch.Tensor

    def __init__(self, values: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("values", _floats(values))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.where(x.isnan(), self.values, x)


class ColumnPicker(nn.Module):
    positions: torch.Tensor

    def __init__(self, positions: np.ndarray) -> None:
        super().__init__()
        self.register_buffer("positions", torch.tensor(positions.tolist(), dtype=torch.long))

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.index_select(-1, self.positions)


class Elementwise(nn.Module):
    """Applies the torch function of that name."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return getattr(torch, self.name)(x)

    def extra_repr(self) -> str:
        return self.name


class SideBySide(nn.ModuleList):
    """Gives the same rows to each module, and joins their columns."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.cat([each(x) for each in self], dim=-1)


class RawToUnits(nn.Module):
    """A whole model. Shape: (rows, n_features) → (rows, n_outputs)."""

    def __init__(self, steps: nn.Module, n_features: int, names: Iterable[str] | None) -> None:
        super().__init__()
        self.steps, self.n_features_in_ = steps, n_features
        self.feature_names_in_ = None if names is None else list(names)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.shape[-1] != self.n_features_in_:
            raise ValueError(
                f"The model takes {self.n_features_in_} features, but the input has shape "
                f"{tuple(x.shape)}."
            )
        return self.steps(x.to(next(self.parameters()).dtype))


def _floats(values: Any) -> torch.Tensor:
    return torch.from_numpy(np.array(values, np.float64, order="C"))
