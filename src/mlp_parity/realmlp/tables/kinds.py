"""Whether a column holds numbers, times, durations or categories."""

import re
from collections import defaultdict
from datetime import date, time, timedelta
from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd

from mlp_parity.realmlp.tables.cells import (
    LARGEST_EXACT,
    NUMBER,
    distinct,
    is_whole,
    read_cell,
    unusable,
)

Kind = Literal["number", "time", "duration", "category"]

_QUANTITIES: tuple[Kind, ...] = ("number", "time", "duration")
_KIND_OF_INFERRED: dict[str, Kind] = {
    **dict.fromkeys(("floating", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "time"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
}
# A network learns a category with few levels, or with this many rows for each, about as well as
# a quantity. So only beyond both does it matter which of the two a column of text stands for.
_FEW_LEVELS = 20
_ROWS_FOR_A_LEVEL = 5
# Text that presents itself as codes is believed down to this many.
_ROWS_FOR_A_CODE = 2
_PADDED_CODE = re.compile(r"\s*0\d")
# "$1,200", "3,5", "12 %", "7.5 kg" and "1/2/2020": how to read them depends on the country.
_FORMATTED = re.compile(r"[^\w#]{0,3}\d+([,./:' ]\d+)*( ?[^\w\s]| [^\W\d]{1,3})?\s*")


def kind_of_value(value: Any) -> Kind:
    if isinstance(value, timedelta | np.timedelta64 | time):
        return "duration"
    if isinstance(value, date | np.datetime64 | pd.Period):
        return "time"
    return "number" if isinstance(value, NUMBER) else "category"


def infer_kind(name: str | int, cells: np.ndarray, has_category_dtype: bool) -> Kind:
    if has_category_dtype:
        # People give every text column that dtype, so it does not settle text that hardly repeats.
        values = distinct(name, cells)[1]
        is_text = all(isinstance(value, str) for value in values)
        if not is_text or len(values) <= max(_FEW_LEVELS, len(cells) / _ROWS_FOR_A_CODE):
            return "category"
    known = cells[~pd.isna(cells)] if cells.dtype == object else cells
    return kind_of_type(known) or _kind_of_content(name, cells, len(known))


def kind_of_type(cells: np.ndarray) -> Kind | None:
    """Return the kind if the cells' type settles it, which is quick to find."""
    inferred = pd.api.types.infer_dtype(cells)
    if inferred == "integer":
        values = cells[~pd.isna(cells)]
        return "number" if -LARGEST_EXACT <= values.min() <= values.max() <= LARGEST_EXACT else None
    return _KIND_OF_INFERRED.get(inferred)


def _kind_of_content(name: str | int, cells: np.ndarray, n_cells: int) -> Kind:
    """Text counts as what it spells, since one "?" makes a CSV reader leave a column as text."""
    positions, values = distinct(name, cells)
    by_kind: dict[Kind, list[Any]] = defaultdict(list)
    for value in values:
        if kind_of_value(value) == "category" and not isinstance(value, str | bytes | pd.Interval):
            raise unusable(name, f"it holds a {type(value).__name__}")
        if (read := read_cell(value)) is not None:
            by_kind[kind_of_value(read)].append(value)
    kind = max(_QUANTITIES, key=lambda each: len(by_kind[each]))
    quantities = by_kind.pop(kind)
    strays = [value for each in by_kind.values() for value in each]
    n_known = len(quantities) + len(strays)
    scattered = n_cells < _ROWS_FOR_A_LEVEL * n_known

    if strays:
        if _spoilt(quantities, strays, scattered):
            row = np.argmax(positions == values.index(strays[0]))
            raise ValueError(
                f"Column {name!r} looks like a quantity, but holds {strays[0]!r} in row {row}. "
                "Convert it to numbers or dates, with NaN where a value is missing, or name it in "
                "categorical_features."
            )
        return "category"
    if not quantities or _are_codes(quantities, scattered):
        return "category"
    # NumPy turns numbers into text when it stacks them with text.
    text_by_accident = n_known < len(values) or (cells.dtype.kind == "U" and kind == "number")
    if text_by_accident or not all(isinstance(value, str | bytes) for value in quantities):
        return kind
    many = n_known > _FEW_LEVELS
    if _has_fractions(quantities):
        return kind if many or scattered else "category"
    if kind == "number" and len(set(map(len, quantities))) == 1:  # Such as postal codes.
        scattered = n_cells < _ROWS_FOR_A_CODE * n_known
    return kind if many and scattered else "category"


def _are_codes(values: list[Any], scattered: bool) -> bool:
    """Booleans, "007", and repeated identifiers too long for a float to tell apart."""
    if all(isinstance(value, bool | np.bool_) for value in values):
        return True
    if not all(isinstance(read_cell(value), Integral) for value in values):
        return False
    return any(isinstance(value, str) and _PADDED_CODE.match(value) for value in values) or (
        not scattered and any(abs(int(read_cell(value))) > LARGEST_EXACT for value in values)
    )


def _spoilt(quantities: list[Any], strays: list[Any], scattered: bool) -> bool:
    """Whether these are measurements with some cells that cannot be read, and not levels."""
    typed = [value for value in (*quantities, *strays) if not isinstance(value, str | bytes)]
    if _has_fractions(typed) or any(kind_of_value(value) == "time" for value in typed):
        return True
    formatted = sum(isinstance(each, str) and bool(_FORMATTED.fullmatch(each)) for each in strays)
    n_alike, n_other = len(quantities), len(strays)
    if scattered:
        n_alike, n_other = n_alike + formatted, n_other - formatted
    many = n_alike > _FEW_LEVELS
    if _has_fractions(quantities) and n_alike >= n_other:
        return many or scattered
    return many and n_other <= max(3, n_alike // 10)


def _has_fractions(values: list[Any]) -> bool:
    read = map(read_cell, values)
    return any(kind_of_value(value) == "number" and not is_whole(value) for value in read)
