"""A table in its file, whatever the format: named columns, read only when they are asked for."""

import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.intake.limits import IntakeError

NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
GAP = re.compile(r"|nan|n/?a|<na>|null|-+|\?|#[a-z/0]+[!?]?", re.IGNORECASE)
_INDEX_NAME = re.compile(r"index|level_\d+|Unnamed: ?\d+(\.\d+)?|__index_level_\d+__")
_LONGEST_QUOTE = 40


class TableFile(ABC):
    """Columns are known by position, since a header may be empty or repeated.

    `load` sets the rest: `row_numbers` are what the user's own viewer shows, `last_row` is text,
    and `unnamed` are the columns that hold something and have no name.
    """

    def __init__(self, path: Path, header: list[str]) -> None:
        self.path = path
        self.header = header
        self.index_columns = {i for i, name in enumerate(header) if _INDEX_NAME.fullmatch(name)}
        self.notes: list[str] = []
        self.decimal = "."
        self.row_numbers: Sequence[int] = ()
        self.last_row: dict[int, str] = {}
        self.unnamed: set[int] = set()
        self._positions = defaultdict(list)
        for column, name in enumerate(header):
            self._positions[folded(name)].append(column)

    @abstractmethod
    def count_rows(self, most: int) -> int:
        """Count quickly, and no further than needed to show that there are more than `most`."""

    @abstractmethod
    def load(self, columns: Sequence[int]) -> pd.DataFrame:
        """Return the columns, labelled by position, with a numeric dtype where they are plain."""

    @abstractmethod
    def text(self, columns: Sequence[int]) -> np.ndarray:
        """Return the cells as stripped strings, rows by columns. `load` comes first."""

    def find(self, name: str) -> int:
        """Letter case counts only where it tells two columns apart."""
        alike = self._positions.get(folded(name), [])
        found = [column for column in alike if self.header[column] == name] or alike
        if len(found) > 1:
            raise IntakeError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{name!r}. Give each a name of its own."
            )
        if not found:
            raise self._unknown(name)
        return found[0]

    def names(self, parts: Sequence[str]) -> list[str]:
        """Return the columns that a list names, though splitting it also split their names."""
        most = 1 + max(name.count(",") for name in self.header)
        if all(folded(part) in self._positions for part in parts):
            most = 1
        names, start = [], 0
        while start < len(parts):
            runs = (parts[start : start + length] for length in range(most, 1, -1))
            known = (run for run in runs if folded(",".join(run)) in self._positions)
            run = next(known, [parts[start]])
            names.append(self.header[self.find(",".join(run))])
            start += len(run)
        return names

    def fault(self, row: int, column: int, cell: str, problem: str) -> IntakeError:
        """The error for one cell; `problem` completes a sentence that begins with the cell."""
        shown = repr(cell[:_LONGEST_QUOTE]) if cell else "the cell"
        return IntakeError(
            f"{self.path}, row {self.row_numbers[row]}, column {self.header[column]!r}: "
            f"{shown} {problem}"
        )

    def _unknown(self, name: str) -> IntakeError:
        hint = " Separate columns with commas, semicolons or tabs." if len(self.header) == 1 else ""
        try:
            refuse_unknown([name], [n[:_LONGEST_QUOTE] for n in self.header if n], "column")
        except ValueError as error:
            return IntakeError(f"{self.path}: {error}{hint}")
        return IntakeError(f"{self.path}: Unknown column {name!r}.")


def folded(name: str) -> str:
    """A name without its letter case, or the spaces round its commas."""
    return (re.sub(r"\s*,\s*", ",", name) if "," in name else name).casefold()


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
