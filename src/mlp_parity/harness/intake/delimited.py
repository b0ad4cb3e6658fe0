"""A table in a text file. pandas parses the cells; what it would let pass is checked first."""

import csv
import re
import warnings
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from mlp_parity.harness.intake.header import HEAD_LINES, SPACES, find_header, records
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.table import NUMBER, TableFile

_MARKS = {".": "point", ",": "comma"}
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
# Before 3.1, pandas' default parser can miss the last bit.
_PANDAS = tuple(map(int, pd.__version__.split(".")[:2]))
_NEAREST_FLOAT = {"float_precision": "round_trip"} if _PANDAS < (3, 1) else {}


class DelimitedTable(TableFile):
    def __init__(
        self,
        path: Path,
        opened: Callable[[], AbstractContextManager[IO[str]]],
        targets: Sequence[str],
        decimal: str | None,
        has_header: bool | None,
    ) -> None:
        with opened() as file:
            head = [line.removeprefix("\ufeff") for line in islice(file, HEAD_LINES)]
        self._top = find_header(path, head, targets, has_header)
        super().__init__(path, self._top.names)
        self._opened, self._given_decimal = opened, decimal
        self._blank_records: set[int] = set()
        if skipped := self._top.skipped:
            self.notes.append(f"Skipped {skipped} line(s) of text above the header of {path.name}.")

    def count_rows(self, most: int) -> int:
        blank = f"{self._top.separator} \t\n"
        with self._body() as file:
            return sum(1 for _ in islice((1 for line in file if line.strip(blank)), most + 1))

    def load(self, columns: Sequence[int]) -> pd.DataFrame:
        # For each decimal mark, its first cell, and whether some number shows that it is one.
        first: dict[str, tuple[int, int, str]] = {}
        certain: set[str] = set()
        unsure, unnamed = [*_MARKS], [c for c, name in enumerate(self.header) if not name]
        lines = self.row_numbers = array("q")
        for line, cells in self._rows():
            lines.append(line)
            if unnamed:
                self.unnamed.update(c for c in unnamed if c < len(cells) and cells[c].strip())
            whole_row = "".join(cells)
            # pandas would take the digits before it for the whole number.
            if "\0" in whole_row and any("\0" in cells[column] for column in columns):
                raise IntakeError(f"{self.path}, row {line}: a NUL byte shows that it is damaged.")
            for mark in unsure:
                for column in columns if mark in whole_row else ():
                    if mark in cells[column] and NUMBER.fullmatch(cell := cells[column].strip()):
                        first.setdefault(mark, (len(lines) - 1, column, cell))
                        if not _MAYBE_THOUSANDS.fullmatch(cell):
                            certain.add(mark)
                            unsure = [each for each in _MARKS if each not in certain]
                            break
        if not lines:
            raise IntakeError(f"{self.path} has a header but no rows.")
        self.last_row = dict(enumerate(map(str.strip, cells)))
        self.decimal = self._decimal_mark(first, certain)
        return self._parsed(columns, decimal=self.decimal, **_NEAREST_FLOAT)

    def text(self, columns: Sequence[int]) -> np.ndarray:
        return np.frompyfunc(str.strip, 1, 1)(self._parsed(columns, dtype=object).to_numpy())

    @contextmanager
    def _body(self) -> Iterator[IO[str]]:
        with self._opened() as file:
            for _ in range(self._top.rows_after):
                file.readline()
            yield file

    def _parsed(self, columns: Sequence[int], **options: Any) -> pd.DataFrame:
        with self._body() as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)
            frame = pd.read_csv(
                file,
                sep=r"\s+" if self._top.separator == SPACES else self._top.separator,
                header=None,
                usecols=columns,
                skiprows=self._blank_records,
                skipinitialspace=True,
                na_filter=False,
                **options,
            )
        return frame[list(columns)]

    def _rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield each row with its line. pandas would pad a short row, and it counts no lines.

        A separator may end the header or every row. In only some rows, it means shifted cells.
        """
        width = len(self.header)
        named = max(i for i, name in enumerate(self.header, 1) if name)
        line, first = self._top.rows_after + 1, None
        with self._body() as file:
            reader = records(file, self._top.separator)
            try:
                for record, cells in enumerate(reader):
                    if any(map(str.strip, cells)):
                        first = first or (line, cells)
                        if len(cells) < named or "".join(cells[width:]).strip():
                            raise self._ragged(line, cells)
                        if len(cells) != len(first[1]):
                            raise self._ragged(*(first if len(cells) == width else (line, cells)))
                        yield line, cells
                    else:
                        self._blank_records.add(record)
                    line = self._top.rows_after + reader.line_num + 1
            except csv.Error as error:
                raise IntakeError(
                    f"{self.path}, row {line}: this is not valid CSV ({error}). Look for a stray "
                    "quote."
                ) from None

    def _ragged(self, line: int, cells: list[str]) -> IntakeError:
        names, separator = self.header, self._top.separator
        if len(cells) == 1 and not NUMBER.fullmatch(cells[0]):
            fix = f"{cells[0][:40]!r} is no part of the table: delete the row."
        elif len(cells) < len(names):
            fix = f"It ends before column {names[len(cells)]!r}: complete the row, or delete it."
        else:
            fix = f"Name every column, and put quotes round any value that holds {separator!r}."
        return IntakeError(
            f"{self.path}, row {line}: it has {len(cells)} cell(s), and the header in row "
            f"{self._top.line} has {len(names)}. {fix}"
        )

    def _decimal_mark(self, first: dict[str, tuple[int, int, str]], certain: set[str]) -> str:
        """A file has one, and some number has to show that it does not separate thousands."""
        mark = self._given_decimal or max(_MARKS, key=lambda m: (m in certain, m in first))
        for other in first.keys() - {mark}:
            raise self.fault(
                *first[other],
                f"has a {_MARKS[other]}, but the file's decimal mark is the {_MARKS[mark]}. "
                "Save the numbers with one decimal mark and no thousands separator.",
            )
        usual = None if self._top.separator == ";" else "."
        if first and mark not in (*certain, self._given_decimal, usual):
            raise self.fault(
                *first[mark],
                f"is ambiguous. If the {_MARKS[mark]} is a decimal mark, add --decimal '{mark}'; "
                "if it separates thousands, save the numbers without it.",
            )
        return mark if first else "."
