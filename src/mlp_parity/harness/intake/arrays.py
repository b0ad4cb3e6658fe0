"""From the arrays, frames and matrices of a notebook to the data of a case."""

import math
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import check_array

from mlp_parity.harness.goldens.data import Data, is_frame
from mlp_parity.harness.intake.limits import IntakeError, refuse_too_many_values
from mlp_parity.harness.intake.place import as_intake_error

_SPLITS = ("train", "test")


def column_names(table: Any) -> list[str]:
    """Of a DataFrame, or the name of a Series."""
    names = table.columns if is_frame(table) else [getattr(table, "name", None)]
    return [str(name) for name in names if name not in (None, "")]


def output_names(targets: list[str], estimator: str) -> list[str]:
    """A classifier has one held-out error, however many targets it has."""
    if estimator.endswith("Classifier") and targets:
        return [", ".join(targets)]
    return targets if len(set(targets)) == len(targets) else []


def refuse_unless_alike(X: list[Any], y: list[Any]) -> None:
    """Before anything is copied. Both lists hold the training rows, and then the held-out ones."""
    for name, (train, test) in (("X", X), ("y", y)):
        for split, rows in zip(_SPLITS, (train, test), strict=True):
            size = rows.nnz if scipy.sparse.issparse(rows) else math.prod(np.shape(rows))
            refuse_too_many_values(size, f"{name}_{split}")
        if is_frame(train) and is_frame(test) and column_names(test) != column_names(train):
            raise IntakeError(f"{name}_test must have the columns of {name}_train, in that order.")


def case_data(X: list[Any], y: list[Any], keep_columns: bool, classify: bool) -> Data:
    """With `keep_columns`, a DataFrame keeps the name and the type of each column."""
    data: Data = {}
    for split, rows, targets in zip(_SPLITS, X, y, strict=True):
        with as_intake_error(f"X_{split}: "):
            data[f"X_{split}"] = rows = _rows(rows, keep_columns, like=data.get("X_train"))
        data[f"y_{split}"] = targets = checked_targets(f"y_{split}", targets, classify)
        if len(targets) != rows.shape[0]:
            raise IntakeError(
                f"y_{split} has {len(targets)} rows, and X_{split} has {rows.shape[0]}."
            )
    if data["y_test"].shape[1:] != data["y_train"].shape[1:]:
        raise IntakeError("y_train and y_test must have the same number of columns.")
    has_labels = classify and data["y_test"].ndim == 1
    if has_labels and set(data["y_test"].tolist()).isdisjoint(data["y_train"].tolist()):
        raise IntakeError("y_test has none of the labels of y_train. Write them alike.")
    return data


def with_columns(data: Data, names: list[str]) -> Data:
    return data | {key: pd.DataFrame(data[key], columns=names) for key in ("X_train", "X_test")}


def checked_targets(name: str, y: Any, classify: bool) -> np.ndarray:
    with as_intake_error(f"{name}: "):
        y = check_array(
            y, accept_sparse=True, ensure_2d=False, dtype=None if classify else "numeric"
        )
    y = y.toarray() if scipy.sparse.issparse(y) else y
    if y.dtype == object:
        y = np.array(y.tolist())
    if y.dtype == object:
        raise IntakeError(f"{name} must hold numbers or text, with no gaps.")
    return y[:, 0] if y.shape[1:] == (1,) else y


def _rows(X: Any, keep_columns: bool, like: Any) -> Any:
    """Floats where the rows hold nothing but numbers; `like` is what the training rows became."""
    if not (scipy.sparse.issparse(X) or is_frame(X)):
        X = np.asarray(X, object if isinstance(X, list) else None)
        if X.ndim == 1 and all(isinstance(each, str) for each in X):
            return X.astype(str)
    if is_frame(X) or X.dtype.kind in "OU":
        frame = _frame(X, like)
        is_numeric = all(column.to_numpy().dtype.kind in "biuf" for _, column in frame.items())
        if keep_columns or not is_numeric:
            return frame
        X = frame
    dtype = getattr(like, "dtype", (np.float64, np.float32))
    X = check_array(X, accept_sparse="csr", dtype=dtype, ensure_all_finite=False)
    if scipy.sparse.issparse(X if like is None else like):
        X = scipy.sparse.csr_matrix(X, copy=True)
        X.sum_duplicates()
        return X
    return X.toarray() if scipy.sparse.issparse(X) else X


def _frame(X: Any, like: Any) -> pd.DataFrame:
    if is_frame(X) and not isinstance(X, pd.DataFrame):
        X = {name: X[name].to_numpy() for name in X.columns}
    frame = pd.DataFrame(X).infer_objects()
    return frame.set_axis(like.columns if is_frame(like) else frame.columns.map(str), axis=1)
