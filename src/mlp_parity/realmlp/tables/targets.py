"""Targets and groups as arrays: float64 values, or labels as their positions."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from mlp_parity.common.frames import column_names, like_columns_of
from mlp_parity.realmlp.tables.encoder import LARGEST


def read_values(y: Any, y_val: Any) -> tuple[tuple[int, ...], np.ndarray, np.ndarray | None]:
    """Return the shape of one row of `y`, then `y` and `y_val` as (rows, targets)."""
    values = _values(y, "y")
    matrix = values.reshape(len(values), -1)
    if y_val is None:
        return values.shape[1:], matrix, None
    held = _values(like_columns_of(y, y_val), "y_val")
    held = held.reshape(len(held), -1)
    if held.shape[1] != matrix.shape[1]:
        raise ValueError(f"y_val has {held.shape[1]} targets, but y has {matrix.shape[1]}.")
    return values.shape[1:], matrix, held


def read_labels(y: Any, y_val: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Return the sorted classes of both parts, then `y` and `y_val` as positions among them."""
    parts = [_labels(y, "y")] + ([] if y_val is None else [_labels(y_val, "y_val")])
    if len({part.dtype.kind in "OUS" for part in parts}) > 1:
        raise ValueError("One of y and y_val holds text labels, and the other holds numbers.")
    classes, codes = np.unique(np.concatenate(parts), return_inverse=True)
    training, held = np.split(codes.astype(np.int64), [len(parts[0])])
    return classes, training, None if y_val is None else held


def read_groups(groups: Any, n_rows: int) -> np.ndarray:
    """Return a number for each row's group."""
    labels = np.asarray(groups, dtype=object)  # Floats would merge long identifiers.
    if labels.shape not in ((n_rows,), (n_rows, 1)):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows.")
    labels = labels.ravel()
    _refuse(pd.isna(labels), groups, "groups", "a missing value (NaN)")
    return pd.factorize(labels)[0]


def _complete(y: Any, name: str) -> np.ndarray:
    cells = np.asarray(y)
    if cells.ndim not in (1, 2) or not cells.size:
        raise ValueError(f"{name} must have shape (rows,) or (rows, targets), got {cells.shape}.")
    _refuse(pd.isna(cells), y, name, "a missing value (NaN)")
    return cells


def _values(y: Any, name: str) -> np.ndarray:
    cells = _complete(y, name)
    if cells.dtype.kind in "cMm":
        raise ValueError(f"{name} must hold real numbers, got {cells.dtype}.")
    try:
        values = cells.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold numbers for regression: {error}") from error
    _refuse(np.abs(values) > LARGEST, y, name, f"infinity or a value beyond ±{LARGEST:g}")
    return values


def _labels(y: Any, name: str) -> np.ndarray:
    labels = column_or_1d(_complete(y, name), warn=True)
    if labels.dtype == object:
        is_text = [isinstance(label, str) for label in labels]
        if not any(is_text):
            labels = np.array(labels.tolist())
        elif not all(is_text):
            raise ValueError(f"{name} mixes text labels with other values.")
    check_classification_targets(labels)
    return labels


def _refuse(bad: np.ndarray, y: Any, name: str, what: str) -> None:
    if bad.any():
        row, *target = np.argwhere(bad)[0].tolist()
        if target:
            name += f" column {(column_names(y) or range(bad.shape[1]))[target[0]]!r}"
        raise ValueError(f"Input {name} contains {what} in row {row}.")
