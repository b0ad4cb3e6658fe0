"""Opening a file as a `TableFile`, by its format."""

import io
import lzma
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tarfile import TarError
from typing import IO, Any
from xml.etree.ElementTree import ParseError
from zipfile import BadZipFile

import numpy as np
import pandas as pd
from pandas.io.common import get_handle

from mlp_parity.common.extras import require
from mlp_parity.harness.intake.delimited import DelimitedTable
from mlp_parity.harness.intake.header import HEAD_LINES
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.table import TableFile, listed

_DAMAGED_ARCHIVE = (EOFError, BadZipFile, TarError, zlib.error, lzma.LZMAError)


def read_table(
    path: Path,
    targets: Sequence[str],
    decimal: str | None = None,
    encoding: str = "utf-8",
    has_header: bool | None = None,
) -> TableFile:
    if not path.is_file():
        raise IntakeError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    if suffix in (".xls", ".xlsb", ".ods"):
        raise IntakeError(f"{path} is a workbook in a format that is not read. Save it as .xlsx.")
    table: TableFile
    if suffix in (".parquet", ".pq"):
        table = ParquetTable(path)
    elif suffix in (".xlsx", ".xlsm"):
        table = _workbook(path, targets, decimal, has_header)
    else:
        table = DelimitedTable(path, partial(_text, path, encoding), targets, decimal, has_header)
    table.names(targets)
    return table


@contextmanager
def _text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """pandas unpacks the file, by its suffix."""
    codec = "utf-8-sig" if encoding.lower() in ("utf-8", "utf8") else encoding
    with _naming_damage(path), get_handle(path, "rb", compression="infer", is_text=False) as file:
        try:
            yield io.TextIOWrapper(file.handle, codec)
        except UnicodeError as error:
            raise IntakeError(
                f"{path} is not {encoding} text ({error}). Save it as CSV in UTF-8, or name its "
                "encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from None


@contextmanager
def _naming_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except IntakeError:
        raise
    except (*_DAMAGED_ARCHIVE, OSError, ValueError, LookupError, ParseError) as error:
        raise IntakeError(f"{path} cannot be read: {error}") from None


def _workbook(
    path: Path, targets: Sequence[str], decimal: str | None, has_header: bool | None
) -> TableFile:
    """Read the first sheet that has the targets, as the CSV file that it would be saved as."""

    def sheet_table(sheet: str, n_rows: int | None = None) -> TableFile:
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False, nrows=n_rows)
        # A row has to stay one line, so that it keeps its number.
        cells = cells.map(lambda cell: " ".join(str(cell).splitlines()))
        text = cells.to_csv(header=False, index=False)
        return DelimitedTable(path, partial(io.StringIO, text, None), targets, decimal, has_header)

    def has_targets(sheet: str) -> bool:
        with suppress(IntakeError):
            return bool(sheet_table(sheet, HEAD_LINES).names(targets))
        return False

    with _naming_damage(path), pd.ExcelFile(path, engine="openpyxl") as book:
        sheet = next(filter(has_targets, book.sheet_names), book.sheet_names[0])
        table = sheet_table(sheet)
        if len(book.sheet_names) > 1:
            table.notes.insert(0, f"Read sheet {sheet!r} of {path.name}, and no other.")
    return table


class ParquetTable(TableFile):
    def __init__(self, path: Path) -> None:
        self.path, self._arrow = path, require("pyarrow", "parquet")
        with self._opened() as file:
            self._schema, n_rows = file.schema_arrow, file.metadata.num_rows
        if not n_rows:
            raise IntakeError(f"{path} has a header but no rows.")
        self._names = self._schema.names
        super().__init__(path, [name.strip() for name in self._names])
        index = (self._schema.pandas_metadata or {}).get("index_columns", ())
        self.index_columns |= {i for i, name in enumerate(self._names) if name in index}
        self.unnamed = {i for i, name in enumerate(self.header) if not name}
        self.row_numbers = range(1, n_rows + 1)

    def count_rows(self, most: int) -> int:
        return len(self.row_numbers)

    def load(self, columns: Sequence[int]) -> pd.DataFrame:
        kinds = [str(kind) for kind in self._schema.types]
        converted: dict[str, list[str]] = {}
        for column in columns:
            if not kinds[column].startswith(("int", "uint", "double", "bool")):
                kind = {"float": "float32", "halffloat": "float16"}.get(kinds[column])
                converted.setdefault(kind or kinds[column], []).append(self.header[column])
        for kind, names in converted.items():
            self.notes.append(f"Read as float64 what is stored as {kind}: {listed(names)}.")
        words = {self._names[i]: i for i, kind in enumerate(kinds) if "string" in kind}
        with self._opened() as file:
            for batch in deque(file.iter_batches(columns=[*words]) if words else (), maxlen=1):
                self.last_row = {i: _as_text(batch[name][-1].as_py()) for name, i in words.items()}
        return self._read(columns).to_pandas(ignore_metadata=True).set_axis(columns, axis=1)

    def text(self, columns: Sequence[int]) -> np.ndarray:
        cells = [[*map(_as_text, each.to_pylist())] for each in self._read(columns).columns]
        return np.array(cells, dtype=object).T

    def _read(self, columns: Sequence[int]) -> Any:
        names = [self._names[column] for column in columns]
        with self._opened() as file:
            return file.read(names).select(names)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        try:
            with require("pyarrow.parquet", "parquet").ParquetFile(self.path) as file:
                yield file
        except (self._arrow.ArrowException, OSError) as error:
            raise IntakeError(f"{self.path} cannot be read as Parquet: {error}") from None


def _as_text(value: object) -> str:
    return "" if value is None else str(value).strip()
