"""A table from any library as one NumPy array a column."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_array

from mlp_parity.common.frames import column_names

# Up to here, boxing every cell is quicker than asking pandas for each column.
_FEW_ROWS = 32


@dataclass(frozen=True)
class RawTable:
    """`names` is None for an array; `declared` holds the positions of the category dtypes."""

    columns: Sequence[np.ndarray]
    names: list[Any] | None = None
    declared: frozenset[int] = frozenset()

    def __post_init__(self) -> None:
        if not self.columns or not len(self.columns[0]):
            raise ValueError("X is empty: it needs at least one row and one column.")
        if self.names is not None and len(set(self.names)) < len(self.names):
            repeated = [name for name in dict.fromkeys(self.names) if self.names.count(name) > 1]
            raise ValueError(f"X has more than one column named {repeated}.")

    @property
    def n_rows(self) -> int:
        return len(self.columns[0])


def read_table(X: Any, *, with_dtypes: bool) -> RawTable:
    """Split `X` into columns. Only a fit needs their dtypes; later, the fit's kinds apply."""
    if isinstance(X, pd.DataFrame):
        return _from_pandas(X, with_dtypes)
    polars = sys.modules.get("polars")
    if polars and isinstance(X, polars.DataFrame):
        return _from_polars(X, polars)
    arrow = sys.modules.get("pyarrow")
    if arrow and isinstance(X, arrow.Table | arrow.RecordBatch):
        return _from_pandas(X.to_pandas(types_mapper=pd.ArrowDtype), with_dtypes)
    names = column_names(X)
    if names and isinstance(X, np.ndarray):
        return RawTable([X[name] for name in names], names)
    if isinstance(X, list | tuple):
        if names:
            return _from_pandas(pd.DataFrame(list(X), dtype=object), with_dtypes)
        X = np.array(X, dtype=object)  # Any other dtype would turn numbers beside text into text.
    if isinstance(X, np.ma.MaskedArray):
        X = np.array(X.tolist(), dtype=object)  # A masked cell becomes None.
    if not (type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "biufOUMm"):
        X = check_array(X, dtype=None, ensure_all_finite=False, input_name="X")
    return RawTable(list(X.T), names)


def _from_pandas(frame: pd.DataFrame, with_dtypes: bool) -> RawTable:
    names = frame.columns.tolist()
    # pandas boxes a lone categorical column through floats, which merge long identifiers.
    if not with_dtypes and len(frame) <= _FEW_ROWS and len(names) > 1:
        return RawTable(list(frame.to_numpy(dtype=object).T), names)
    columns, declared = [], set()
    for position, (_, series) in enumerate(frame.items()):
        if series.dtype.type is pd.CategoricalDtype.type:  # Arrow's dictionaries too.
            declared.add(position)
        if position in declared or (series.dtype.kind in "iub" and series.hasnans):
            series = series.astype(object)  # Floats would merge long identifiers.
        columns.append(series.to_numpy())
    return RawTable(columns, names, frozenset(declared))


def _from_polars(frame: Any, polars: Any) -> RawTable:
    columns, declared = [], set()
    for position, series in enumerate(frame.get_columns()):
        dtype = series.dtype
        if dtype.is_nested():
            raise TypeError(f"Column {series.name!r} has the nested type {dtype}; flatten it.")
        if isinstance(dtype, polars.Categorical | polars.Enum):
            declared.add(position)
        # `to_numpy` would drop a time zone, and turn integers with gaps into floats.
        boxed = getattr(dtype, "time_zone", None) or (dtype.is_integer() and series.null_count())
        columns.append(np.array(series.to_list(), dtype=object) if boxed else series.to_numpy())
    return RawTable(columns, frame.columns, frozenset(declared))
