"""The names of a table's columns, whichever library it comes from."""

from typing import Any

import numpy as np


def column_names(table: Any) -> list[Any] | None:
    """Return None for an array, or anything else whose columns have no names."""
    if isinstance(table, np.ndarray):
        names = table.dtype.names
    elif isinstance(table, list | tuple):  # Its rows may be dicts, or a frame's.
        keys = table[0].keys() if table and hasattr(table[0], "items") else [0]
        names = keys if all(isinstance(key, str) for key in keys) else None
    elif hasattr(type(table), "column_names"):  # Arrow's `columns` holds the data.
        names = table.column_names
    else:
        names = getattr(table, "columns", None)
    return None if names is None else list(names)


def names_as_text(table: Any) -> list[str] | None:
    """Return the names as a model keeps them, to check later tables by."""
    return list(map(str, column_names(table) or ())) or None


def like_columns_of(y: Any, y_val: Any) -> Any:
    """Return `y_val` with its columns in the order that they have in `y`."""
    names, others = column_names(y), column_names(y_val)
    if names is None or others is None or names == others or set(names) != set(others):
        return y_val
    return np.asarray(y_val)[:, [others.index(name) for name in names]]
