"""Disturbing a fit's rounding, to see how far the reference agrees with itself."""

from collections.abc import Iterable
from itertools import takewhile
from typing import Any

import numpy as np
import scipy.sparse

from mlp_parity.harness.goldens.data import Data, is_frame

_STABLE_TO = {"float64": 1e-11, "float32": 1e-5}


def agree(a: np.ndarray, b: np.ndarray | None, dtype: str) -> bool:
    if b is None or a.shape != b.shape:
        return False
    return bool(np.abs(a - b).max(initial=0) <= _STABLE_TO[dtype] * np.abs(a).max(initial=0))


def n_agreeing(first: Iterable[np.ndarray], second: Iterable[np.ndarray], dtype: str) -> int:
    """For how many epochs two runs stay together."""
    epochs = zip(first, second, strict=False)
    return len(list(takewhile(lambda pair: agree(*pair, dtype), epochs)))


def moved_by_one_ulp(values: Any, rng: np.random.Generator) -> Any:
    """Zero and ±1 stay, since every library gives those exactly."""
    if scipy.sparse.issparse(values):
        return _with_entries(values, moved_by_one_ulp(values.data, rng))
    towards = rng.choice([-np.inf, np.inf], values.shape).astype(values.dtype)
    return np.where(np.isin(values, (-1, 0, 1)), values, np.nextafter(values, towards))


def raw_data_moved(data: Data, dtype: str = "float64") -> Data:
    """Move the fractions by an ulp of `dtype`. Equal ones stay equal, as they may be categories."""

    def moved(values: Any) -> Any:
        if scipy.sparse.issparse(values):
            return _with_entries(values, moved(values.data))
        if is_frame(values):
            floats = values.select_dtypes("floating")
            return values.assign(**{name: moved(floats[name].to_numpy()) for name in floats})
        if values.dtype.kind != "f":
            return values
        with np.errstate(all="ignore"):
            coarse = values.astype(min(values.dtype, np.dtype(dtype)))
            # Any bit of the mantissa will do as a coin.
            down = coarse.view(f"u{coarse.itemsize}") & 0x100 > 0
            step = np.nextafter(coarse, np.where(down, -np.inf, np.inf).astype(coarse.dtype))
            return np.where(values % 1 > 0, values + (step - coarse), values)

    return data | {name: moved(data[name]) for name in ("X_train", "y_train", "X_test")}


def _with_entries(matrix: Any, entries: np.ndarray) -> Any:
    return scipy.sparse.csr_matrix((entries, matrix.indices, matrix.indptr), matrix.shape)
