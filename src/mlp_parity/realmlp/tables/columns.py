"""What kind of thing a column holds, and its cells as numbers."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import time
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal, Self, cast

import numpy as np
import pandas as pd

Kind = Literal["number", "time", "duration", "category"]

_KIND_OF_INFERRED: dict[str, Kind] = {
    **dict.fromkeys(("floating", "integer", "mixed-integer-float", "decimal"), "number"),
    **dict.fromkeys(("datetime64", "datetime", "date"), "time"),
    **dict.fromkeys(("timedelta64", "timedelta"), "duration"),
}
_NUMBER = Real | Decimal | np.bool_
_LEVEL = str | bytes | _NUMBER | time | pd.Interval | pd.Period


@dataclass(frozen=True)
class Column:
    """A column as the fit saw it. A category's code is 1 + its position in `levels`."""

    name: str | int
    kind: Kind
    levels: tuple[str, ...] = ()
    has_gaps: bool = False

    @classmethod
    def learn(cls, name: str | int, parts: list[np.ndarray], categorical: bool) -> Self:
        """Describe the column whose training and validation cells are `parts`."""
        kind = "category" if categorical else _infer_kind(name, parts[0])
        if kind != "category":
            has_gaps = any(np.isnan(cls(name, kind).encode(part)).any() for part in parts)
            return cls(name, kind, has_gaps=bool(has_gaps))
        values = [value for part in parts for value in _factorize(name, part)[1]]
        try:
            values.sort()
        except TypeError:
            values.sort(key=_label)
        return cls(name, kind, tuple(dict.fromkeys(map(_label, values))))

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """Return float64 codes (0 if missing or unseen), or numbers or seconds (NaN if missing)."""
        if self.kind == "category":
            positions, values = _factorize(self.name, cells)
            codes = [self._codes.get(_label(value), 0) for value in values]
            return np.array([*codes, 0], dtype=np.float64)[positions]
        try:
            return _numbers(cells) if self.kind == "number" else _seconds(cells, self.kind)
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Column {self.name!r} must hold {self.kind}s: {error}") from error

    @cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels, start=1)}


def _infer_kind(name: str | int, cells: np.ndarray) -> Kind:
    if cells.dtype.kind == "U":
        with suppress(ValueError):  # NumPy turns numbers into text when it stacks them with text.
            cells = cells.astype(np.float64)
    if cells.dtype == object:
        cells = cells[~pd.isna(cells)]
    if kind := _KIND_OF_INFERRED.get(pd.api.types.infer_dtype(cells)):
        return kind
    values = _factorize(name, cells)[1]
    for value in values:
        if not isinstance(value, _LEVEL):
            raise _unusable(name, f"it holds a {type(value).__name__}")
    others = [value for value in values if not isinstance(value, _NUMBER)]
    if not any(isinstance(value, _NUMBER) and not _is_whole(value) for value in values):
        return "category"
    if others:
        raise ValueError(
            f"Column {name!r} mixes fractional numbers with text such as {others[0]!r}. Replace "
            "the text with NaN, or name the column in categorical_features."
        )
    return "number"


def _factorize(name: str | int, cells: np.ndarray) -> tuple[Any, list[Any]]:
    """Return the distinct values, and each cell's position among them (-1 if missing)."""
    try:
        positions, values = pd.factorize(cells)
    except TypeError as error:
        raise _unusable(name, str(error)) from error
    return positions, list(pd.Index(values) if cells.dtype.kind in "Mm" else values)


def _label(value: Any) -> str:
    """Name a level so that 1, 1.0 and True agree: a gap alone turns integers into floats."""
    if isinstance(value, str) or not isinstance(value, _NUMBER):
        return str(value)
    return str(int(cast(Any, value)) if _is_whole(value) else float(value))


def _is_whole(number: Any) -> bool:
    return float(number).is_integer()


def _numbers(cells: np.ndarray) -> np.ndarray:
    if cells.dtype.kind in "Mmc":
        raise TypeError(f"got {cells.dtype}")
    try:
        return cells.astype(np.float64, copy=False)
    except TypeError:
        return np.where(pd.isna(cells), np.nan, cells).astype(np.float64)


def _seconds(cells: np.ndarray, kind: Kind) -> np.ndarray:
    """Count from 1970 for times, reading one without a zone as UTC."""
    present = ~pd.isna(cells)
    seconds = np.full(len(cells), np.nan)
    if not present.any():
        return seconds
    known = cells[present]
    if _KIND_OF_INFERRED.get(pd.api.types.infer_dtype(known)) != kind:
        raise TypeError(f"got {known[0]!r}")
    if kind == "time":
        elapsed = pd.to_datetime(known, utc=True).tz_localize(None).to_numpy() - np.datetime64(
            0, "s"
        )
    else:
        elapsed = pd.to_timedelta(known).to_numpy()
    seconds[present] = elapsed / np.timedelta64(1, "s")
    return seconds


def _unusable(name: str | int, reason: str) -> TypeError:
    return TypeError(
        f"Column {name!r} cannot be used ({reason}): each cell of the X argument must be a "
        "string, a number, a boolean or a date."
    )
