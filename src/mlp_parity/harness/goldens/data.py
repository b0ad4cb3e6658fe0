"""A case's data, and the plain arrays that its file holds."""

from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.goldens import npz

# Arrays by name. X_train and X_test may also be CSR matrices or DataFrames.
Data = dict[str, Any]
# The held-out predictions of a model that no fit can reproduce.
FROZEN = "frozen_predictions"
_REQUIRED = ("X_train", "y_train", "X_test", "y_test")
_SPARSE_PARTS = ("data", "indices", "indptr", "shape")


def is_frame(rows: Any) -> bool:
    return hasattr(rows, "columns")


def as_floats(rows: Any, dtype: str | None = None) -> Any:
    """A copy of the rows as an array or a sparse matrix of floats, unless they hold text."""
    dtypes = list(rows.dtypes) if is_frame(rows) else [rows.dtype]
    if any(each.kind not in "biuf" for each in dtypes):
        return rows.copy()
    dtype = dtype or ("float32" if set(dtypes) == {np.dtype("float32")} else "float64")
    return np.array(rows, dtype) if is_frame(rows) else rows.astype(dtype)


def to_arrays(data: Data) -> npz.Arrays:
    """A sparse matrix or a DataFrame becomes several arrays, named `X_train.PART`."""
    arrays = {}
    for name, value in data.items():
        if isinstance(value, np.ndarray):
            arrays[name] = value
        else:
            parts = _frame_parts(value) if is_frame(value) else _sparse_parts(value)
            arrays |= {f"{name}.{part}": array for part, array in parts.items()}
    return arrays


def load_data(path: Path) -> Data:
    if not path.is_file():
        raise ValueError(f"its data file {path} is missing.")
    if npz.is_lfs_pointer(content := path.read_bytes()):
        raise ValueError(f"its data file {path} is only a Git LFS pointer. Run `git lfs pull`.")
    try:
        data: Data = npz.from_bytes(content)
        for name in ("X_train", "X_test"):
            keys = [key for key in data if key.startswith(f"{name}.")]
            if parts := {key.partition(".")[2]: data.pop(key) for key in keys}:
                data[name] = _frame(parts) if "columns" in parts else _sparse(parts)
        refuse_unknown(data, (*_REQUIRED, "sample_weight", FROZEN), "array")
        if missing := [name for name in _REQUIRED if name not in data]:
            raise ValueError(f"it lacks {', '.join(missing)}.")
    except (ValueError, KeyError) as error:
        raise ValueError(f"its data file {path} is damaged: {error}") from None
    return data


def _sparse_parts(matrix: Any) -> npz.Arrays:
    # SciPy picks the width of indices by itself, and a hash must not depend on that.
    indices = {part: np.asarray(getattr(matrix, part), np.int64) for part in _SPARSE_PARTS[1:]}
    return {"data": matrix.data} | indices


def _sparse(parts: npz.Arrays) -> Any:
    *entries, shape = (parts[part] for part in _SPARSE_PARTS)
    matrix = scipy.sparse.csr_matrix(tuple(entries), tuple(shape))
    scipy.sparse.csr_matrix(matrix, copy=True).check_format()
    return matrix


def _frame_parts(frame: Any) -> npz.Arrays:
    parts = {"columns": np.array(list(frame.columns), str)}
    for index, (_, column) in enumerate(frame.items()):
        values = column.to_numpy()
        if values.dtype == object:
            parts[f"{index}.gaps"] = gaps = column.isna().to_numpy()
            values = np.where(gaps, "", values).astype(str)
        parts[str(index)] = values
    return parts


def _frame(parts: npz.Arrays) -> Any:
    import pandas as pd

    columns = {}
    for index, name in enumerate(parts["columns"].tolist()):
        values = parts[str(index)]
        if (gaps := parts.get(f"{index}.gaps")) is not None:
            values = np.where(gaps, np.nan, values.astype(object))
        columns[name] = pd.Series(values, dtype=values.dtype)
    return pd.DataFrame(columns)
