"""What one cell stands for, however it is spelt."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, cast

import numpy as np
import pandas as pd

NUMBER = Real | Decimal | np.bool_
# Beyond this, float64 skips whole numbers.
LARGEST_EXACT = 2**53

GAP_WORDS = frozenset(
    ("", "?", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n")
) | {"missing", "unknown"}
# Among levels these may well mean something, as "-" does beside "+".
_GAP_SIGNS = frozenset((".", "..", "-", "--", "–", "—"))
_TRUTHS = {"true": 1, "yes": 1, "false": 0, "no": 0}
_WHOLE = re.compile(r"[-+]?\d{1,99}")
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?")
_NOT_LETTERING = re.compile("[ _'\"\\u200b\\ufeff]")
_DURATION = re.compile(r"-?\d+ days \+?\d\d:\d\d:\d\d(\.\d+)?")
_DATE_OR_TIME = re.compile(r"(\d{4}-\d\d-\d\d)|\d\d:\d\d")


def tidy(text: str) -> str:
    """Drop the differences of case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def read_cell(cell: Any) -> Any:
    """Return the number, date, time of day or duration that text spells, or None for a gap's mark.

    Any other cell comes back as it is.

    >>> [read_cell(cell) for cell in (" 1.5", "?", "08:30", "red")]
    [1.5, None, datetime.time(8, 30), 'red']
    """
    if not isinstance(cell, str | bytes):
        return cell
    text = tidy(label_of(cell))
    if text in GAP_WORDS or text in _GAP_SIGNS:
        return None
    if _DECIMAL.fullmatch(text):
        return int(text) if _WHOLE.fullmatch(text) else float(text)
    with suppress(ValueError):
        if _DURATION.fullmatch(text):
            return pd.Timedelta(text)
        if start := _DATE_OR_TIME.match(text):
            return (datetime if start[1] else time).fromisoformat(text.upper())
    return cell


def label_of(value: Any) -> str:
    """Name a level so that 1, 1.0 and True agree: a gap alone turns integers into floats."""
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, str) or not isinstance(value, NUMBER):
        return str(value)
    return str(int(cast(Any, value)) if is_whole(value) else float(value))


def meaning_of(label: str) -> Any:
    """Return what is the same for every spelling of a level: "TRUE " and "1.0" both give 1."""
    text, value = _NOT_LETTERING.sub("", tidy(label)), read_cell(label)
    if isinstance(value, float) and not value.is_integer():
        return f"{value:.7g}"  # What survives a trip through float32.
    return value if isinstance(value, Real | date | time | timedelta) else _TRUTHS.get(text, text)


def is_whole(number: Any) -> bool:
    return float(number).is_integer()


def distinct(name: str | int, cells: np.ndarray) -> tuple[np.ndarray, list[Any]]:
    """Return each cell's position among the distinct values (-1 if missing), and those values."""
    try:
        positions, values = pd.factorize(cells)
    except TypeError as error:
        raise unusable(name, str(error)) from error
    return positions, list(pd.Index(values) if cells.dtype.kind in "Mm" else values)


def unusable(name: str | int, reason: str) -> TypeError:
    return TypeError(
        f"Column {name!r} cannot be used ({reason}): each cell of the X argument must be a "
        "string, a number, a boolean or a date."
    )
