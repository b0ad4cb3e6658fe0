"""From NumPy and SciPy to torch."""

from typing import Any

import numpy as np
import torch

from mlp_parity.mlp.job import LabelledRows

# (X, y), or (X, y, sample weights).
Batch = tuple[torch.Tensor, ...]


def numpy_dtype(dtype: Any) -> np.dtype:
    """Read float32 or float64 as torch, NumPy or a checkpoint spells it."""
    named = isinstance(dtype, torch.dtype | str)
    name = str(dtype).removeprefix("torch.") if named else np.dtype(dtype).name
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be float32 or float64, got {dtype!r}.")
    return np.dtype(name)


def as_tensor(array: Any, device: torch.device | None = None) -> torch.Tensor:
    """A sparse matrix stays sparse."""
    if not isinstance(array, np.ndarray):
        entries = array.tocoo()
        indices = torch.from_numpy(np.array([entries.row, entries.col], dtype=np.int64))
        values = torch.tensor(entries.data)
        return torch.sparse_coo_tensor(
            indices, values, entries.shape, device=device, check_invariants=False
        )
    tensor = torch.from_numpy(array if array.flags.carray else np.array(array, order="C"))
    return tensor if device is None else tensor.to(device)


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """Half precision comes back as float32: NumPy has no bfloat16."""
    is_half = tensor.is_floating_point() and tensor.dtype.itemsize < 4
    return (tensor.float() if is_half else tensor).numpy(force=True)


def as_batch(table: LabelledRows, device: torch.device | None = None) -> Batch:
    parts = (table.X, table.y) if table.weight is None else (table.X, table.y, table.weight)
    return tuple(as_tensor(part, device) for part in parts)
