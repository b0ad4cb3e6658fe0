"""A column as the fit saw it, and its cells as numbers."""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from mlp_parity.realmlp.tables.cells import GAP_WORDS, distinct, read_cell, tidy
from mlp_parity.realmlp.tables.kinds import Kind, kind_of_type, kind_of_value
from mlp_parity.realmlp.tables.levels import LevelIndex, learn_levels

Clock = Literal["with a time zone", "without a time zone"]


@dataclass(frozen=True)
class Column:
    """A category's code is 1 + its position in `levels`.

    `gap_code` is the level, such as "?" or "NA", that stood for every gap in the fit. `clock` is
    None for times in UTC, which mean the same with their zone and without it.
    """

    name: str | int
    kind: Kind
    levels: tuple[str, ...] = ()
    has_gaps: bool = False
    gap_code: int = 0
    clock: Clock | None = None

    @classmethod
    def learn(
        cls, name: str | int, kind: Kind, cells: np.ndarray, held_out: np.ndarray | None
    ) -> Self:
        """Describe the column from its training cells and its validation cells."""
        if kind == "category":
            positions, values = distinct(name, cells)
            others = [] if held_out is None else distinct(name, held_out)[1]
            levels = learn_levels(name, values, others)
            marks = [code for code, level in enumerate(levels, 1) if tidy(level) in GAP_WORDS]
            is_marked = len(marks) == 1 and positions.min() >= 0
            return cls(name, kind, levels, gap_code=marks[0] if is_marked else 0)
        column = cls(name, kind)
        if kind == "time":
            column = replace(column, clock=_clock(column._read(cells)[1]))
        parts = [cells] if held_out is None else [cells, held_out]
        return replace(column, has_gaps=any(np.isnan(column.encode(part)).any() for part in parts))

    def encode(self, cells: np.ndarray) -> np.ndarray:
        """Return float64 codes (0 if missing or unseen), or numbers or seconds (NaN if missing)."""
        if self.kind == "category":
            positions, values = distinct(self.name, cells)
            codes = [self._index.code(value) for value in values]
            if not any(codes):
                self._index.refuse_another_type(values)
            return np.array([*codes, self.gap_code], dtype=np.float64)[positions]
        if self.kind == "number" and cells.dtype.kind not in "Mmc":
            with suppress(TypeError, ValueError, OverflowError):
                plain = np.where(pd.isna(cells), np.nan, cells) if cells.dtype == object else cells
                return plain.astype(np.float64, copy=False)
        positions, known = self._read(cells)
        if not len(known):
            return np.full(len(cells), np.nan)
        if self.clock and (clock := _clock(known)) not in (None, self.clock):
            raise ValueError(
                f"Column {self.name!r} was fitted on times {self.clock}, but holds times {clock}."
            )
        try:
            return np.append(_as_floats(known, self.kind), np.nan)[positions]
        except (TypeError, ValueError, OverflowError) as error:
            raise ValueError(f"Column {self.name!r} must hold {self.kind}s: {error}") from error

    def _read(self, cells: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return each cell's position (-1 for a gap) among values of this column's kind."""
        if kind_of_type(cells) == self.kind:
            return pd.factorize(cells)
        positions, values = distinct(self.name, cells)
        known: list[Any] = []
        places = np.full(len(values) + 1, -1)
        for position, value in enumerate(values):
            if (read := read_cell(value)) is None:
                continue
            if kind_of_value(read) != self.kind:
                raise ValueError(
                    f"Column {self.name!r} must hold {self.kind}s, but holds {value!r} in row "
                    f"{np.argmax(positions == position)}."
                )
            places[position] = len(known)
            known.append(read)
        return places[positions], known

    @cached_property
    def _index(self) -> LevelIndex:
        return LevelIndex(self.name, self.levels)


def _clock(times: Any) -> Clock | None:
    zoned = [each for each in times if getattr(each, "tzinfo", None)]
    if any(each.utcoffset() for each in zoned):
        return "with a time zone"
    return None if zoned else "without a time zone"


def _as_floats(values: Any, kind: Kind) -> np.ndarray:
    """Count seconds from 1970 for times, and from midnight for times of day."""
    if kind == "number":
        return np.array(values, dtype=np.float64)
    if isinstance(values, list):
        values = list(map(_on_a_line, values))
    if kind == "time":
        stamps = pd.to_datetime(values, utc=True).tz_localize(None).to_numpy()
        return (stamps - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return pd.to_timedelta(values).to_numpy() / np.timedelta64(1, "s")


def _on_a_line(value: Any) -> Any:
    if isinstance(value, time):
        return datetime.combine(date.min, value, tzinfo=None) - datetime.min
    return value.start_time if isinstance(value, pd.Period) else value
