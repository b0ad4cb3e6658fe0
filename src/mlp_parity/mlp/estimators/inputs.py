"""Checks of what a user passes: scikit-learn's own, with the column at fault named."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from sklearn.utils.validation import validate_data

from mlp_parity.common.frames import names_as_text

_SMALL_ARRAY = 1 << 16


def is_small_and_finite(array: Any) -> bool:
    return (
        type(array) is np.ndarray
        and array.dtype.kind in "fiub"
        and 0 < array.size <= _SMALL_ARRAY
        and bool(np.isfinite(array).all())
    )


def validated(estimator: Any, X: Any, *y: Any, **options: Any) -> Any:
    """Call `validate_data`, which sees only text names, and only in the libraries it knows."""
    names = names_as_text(X)
    fitted = getattr(estimator, "feature_names_in_", getattr(estimator, "_column_names", None))
    misplaced = _misplaced_column(names, fitted)
    try:
        checked = validate_data(estimator, X, *y, accept_sparse="csr", **options)
    except (TypeError, ValueError) as error:
        if names is None or not (cause := misplaced or _bad_cell(X, names)):
            raise
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{str(error).rstrip()}\n{cause}") from error
    if misplaced:
        raise ValueError(misplaced)
    return checked


def overwrite_weights(name: str, given: Any, layers: Sequence[np.ndarray]) -> None:
    """Copy the user's array for each layer into `layers`."""
    shapes, expected = [np.shape(each) for each in given], [each.shape for each in layers]
    if shapes != expected:
        raise ValueError(f"{name} must give arrays of shapes {expected}, got {shapes}.")
    for layer, values in zip(layers, given, strict=True):
        layer[:] = values
        if not np.isfinite(layer).all():
            raise ValueError(f"{name} gives a weight that is not finite.")


def _misplaced_column(names: list[str] | None, fitted: Sequence[str] | None) -> str | None:
    if names is None or fitted is None or len(names) != len(fitted):
        return None
    # Other numbers for names only say that a table was cut or wrapped in another way.
    if set(names) != set(fitted) and any(all(map(str.isdigit, each)) for each in (names, fitted)):
        return None
    for name, expected in zip(names, fitted, strict=True):
        if name != expected:
            return f"X has the column {name!r} where the fit had {expected!r}."
    return None


def _bad_cell(X: Any, names: list[str]) -> str | None:
    cells = np.asarray(X)
    for name, column in zip(names, cells.T if cells.ndim == 2 else (), strict=False):
        if not _is_finite(column):
            row = next(row for row in range(len(column)) if not _is_finite(column[row : row + 1]))
            return f"Column {name!r} holds {column[row : row + 1].tolist()[0]!r} in row {row}."
    return None


def _is_finite(cells: np.ndarray) -> bool:
    with suppress(TypeError, ValueError):
        return bool(np.isfinite(cells.astype(np.float64)).all())
    return False
