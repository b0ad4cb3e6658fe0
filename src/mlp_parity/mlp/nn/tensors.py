"""From NumPy and SciPy to torch."""

from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
import torch

from mlp_parity.mlp.job import Table

# (X, y), or (X, y, sample weights).
Batch = tuple[torch.Tensor, ...]

_CELLS_IN_A_GATHER = 1 << 15


def numpy_dtype(dtype: Any) -> np.dtype:
    """Read float32 or float64 as torch, NumPy or a checkpoint spells it."""
    named = isinstance(dtype, torch.dtype | str)
    name = str(dtype).removeprefix("torch.") if named else np.dtype(dtype).name
    if name not in ("float32", "float64"):
        raise ValueError(f"dtype must be float32 or float64, got {dtype!r}.")
    return np.dtype(name)


def cast(tensor: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Even a `to` that has nothing to do costs a hundredth of a small step."""
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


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


def as_batch(table: Table, device: torch.device | None = None) -> Batch:
    return tuple(as_tensor(part, device) for part in table.parts())


def gather_batches(
    table: Table, rows_of_each: Iterator[np.ndarray], batch_size: int
) -> Iterator[Batch]:
    """Gather small batches several at a time: each gather has a fixed cost."""
    at_once = max(1, _CELLS_IN_A_GATHER // (batch_size * (table.X.shape[1] + table.y.shape[1])))
    while group := list(islice(rows_of_each, at_once)):
        parts, start, batches = table.take(np.concatenate(group)).parts(), 0, []
        for rows in group:
            batches.append(tuple(as_tensor(part[start : start + len(rows)]) for part in parts))
            start += len(rows)
        yield from batches
