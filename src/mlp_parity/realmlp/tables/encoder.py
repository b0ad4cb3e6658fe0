"""A whole table as a float64 matrix with one column for each of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from mlp_parity.realmlp.tables.columns import Column
from mlp_parity.realmlp.tables.kinds import Kind, infer_kind
from mlp_parity.realmlp.tables.reading import RawTable

# Squares and differences of anything smaller stay finite in float64.
LARGEST = 1e150


@dataclass(frozen=True)
class TableEncoder:
    """`named` says whether the columns had names, by which later tables are then matched."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def learn(
        cls,
        table: RawTable,
        validation: RawTable | None,
        categorical_features: Sequence[Any] | None,
    ) -> Self:
        """Find each column's kind, and its levels in the training and validation rows together."""
        labels = table.names or list(range(len(table.columns)))
        names = [_plain(label) for label in labels]
        categorical = _positions(categorical_features, names)
        named = table.names is not None
        held_out: Sequence[np.ndarray | None] = [None] * len(names)
        if validation is not None:
            held_out = _aligned(validation, names, named, "X_val", "X")
        columns = []
        for position, (name, cells) in enumerate(zip(names, table.columns, strict=True)):
            kind: Kind = "category"
            if position not in categorical:
                kind = infer_kind(name, cells, position in table.declared)
            columns.append(Column.learn(name, kind, cells, held_out[position]))
        return cls(tuple(columns), named)

    def encode(self, table: RawTable, owner: str) -> np.ndarray:
        """Return shape (rows, columns): numbers as they are, and categories as their codes."""
        names = [column.name for column in self.columns]
        cells = _aligned(table, names, self.named, "X", owner)
        encoded = np.empty((len(names), table.n_rows))
        for position, column in enumerate(self.columns):
            encoded[position] = column.encode(cells[position])
        too_large = (encoded > LARGEST) | (encoded < -LARGEST)
        if too_large.any():
            position, row = np.argwhere(too_large)[0]
            raise ValueError(
                f"Column {names[position]!r} holds {encoded[position, row]} in row {row}. Values "
                f"must lie within ±{LARGEST:g}; use NaN for one that is missing."
            )
        return encoded.T


def _plain(label: Any) -> str | int:
    if isinstance(label, str):
        return str(label)
    return int(label) if isinstance(label, Integral) else str(label)


def _aligned(
    table: RawTable, names: list[str | int], named: bool, what: str, owner: str
) -> Sequence[np.ndarray]:
    """Return the table's columns in the order of `names`."""
    if named and table.names is not None and table.names != names:
        by_name = dict(zip(map(_plain, table.names), table.columns, strict=True))
        fitted = set(names)
        missing = [name for name in names if name not in by_name]
        unknown = [name for name in by_name if name not in fitted]
        if missing or unknown:
            raise ValueError(
                f"The columns of {what} are not those that were fitted. "
                f"Missing: {missing}. Not seen in the fit: {unknown}."
            )
        return [by_name[name] for name in names]
    if len(table.columns) != len(names):
        raise ValueError(
            f"{what} has {len(table.columns)} features, but {owner} is expecting {len(names)} "
            "features as input."
        )
    return table.columns


def _positions(chosen: Sequence[Any] | None, names: list[str | int]) -> set[int]:
    """Read `categorical_features`: names, positions, or one flag a column."""
    items = [] if chosen is None else list(chosen)
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != len(names):
            raise ValueError(
                f"categorical_features has {len(items)} flags, but X has {len(names)} columns."
            )
        return {position for position, flag in enumerate(items) if flag}
    positions = set()
    for item in items:
        if isinstance(item, Integral) and 0 <= int(item) < len(names):
            positions.add(int(item))
        elif item in names:
            positions.add(names.index(item))
        else:
            raise ValueError(f"categorical_features names {item!r}, which is not a column of X.")
    return positions
