"""Reading CSV and Parquet into a `Table`. No cell is interpreted here."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from mlp_parity.common.extras import require
from mlp_parity.harness.intake.limits import MAX_FILE_BYTES, IntakeError, refuse_too_many_values
from mlp_parity.harness.intake.table import Table, unknown_column

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 100
_NUMBER_LIKE = re.compile(r"[-+.,]*\d[-+.,\deE]*")
_INDEX_NAME = re.compile(r"|index|level_\d+|Unnamed: ?\d+(\.\d+)?|__index_level_\d+__")
Row = tuple[int, list[str]]


def read_table(
    path: Path, targets: Sequence[str], decimal: str | None = None, encoding: str = "utf-8"
) -> Table:
    if not path.is_file():
        raise IntakeError(f"There is no file {path}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise IntakeError(
            f"{path} is larger than the limit of {MAX_FILE_BYTES // 10**6} MB. Use a sample of it."
        )
    if path.suffix.lower() in (".parquet", ".pq"):
        table = _read_parquet(path)
    else:
        table = _read_csv(path, targets, decimal, encoding)
    if not table.row_numbers:
        raise IntakeError(f"{path} has a header but no rows.")
    return table


def _read_csv(path: Path, targets: Sequence[str], decimal: str | None, encoding: str) -> Table:
    try:
        text = path.read_text(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise IntakeError(
            f"{path} is not {encoding} text ({error}). Save it as CSV in UTF-8, or name its "
            "encoding, as in --encoding cp1252 or --encoding utf-16."
        ) from None
    except LookupError:
        raise IntakeError(f"Unknown encoding {encoding!r}.") from None
    separator, header_line = _find_header(path, text, targets)
    filled = text.rstrip(f"{separator}\n ")
    refuse_too_many_values(filled.count(separator) + filled.count("\n"), path)

    rows, above = _rows(path, text, separator), []
    for line, header in rows:
        if line == header_line:
            break
        if len(cells := [*filter(None, header)]) > 1 and all(map(_NUMBER_LIKE.fullmatch, cells)):
            raise IntakeError(
                f"{path}, row {line}: these numbers stand above the header, which is in row "
                f"{header_line}. Put the header first, or delete the row."
            )
        above.append(line)
    lines, body = _body(path, rows, (header_line, header), separator)
    notes = [f"Skipped {len(above)} line(s) of text above the header of {path.name}."]
    return Table(
        path,
        header,
        list(zip(*body, strict=False)),
        lines,
        decimal,
        usual_decimal=None if separator == ";" else ".",
        index_columns=_named_like_an_index(header),
        notes=notes if above else [],
    )


def _body(
    path: Path, rows: Iterator[Row], header: Row, separator: str
) -> tuple[list[int], list[list[str]]]:
    """A separator may end the header or every row. In only some rows, it means shifted cells."""
    width = len(header[1])
    named = max(i for i, name in enumerate(header[1], 1) if name)
    lines, body, first = [], [], None
    for line, cells in rows:
        first = first or (line, cells)
        if len(cells) < named or any(cells[width:]):
            raise _ragged(path, (line, cells), header, separator)
        if len(cells) != len(first[1]):
            raise _ragged(path, first if len(cells) == width else (line, cells), header, separator)
        lines.append(line)
        body.append(cells + [""] * (width - len(cells)))
        refuse_too_many_values(len(body) * width, path)
    return lines, body


def _rows(path: Path, text: str, separator: str, strict: bool = True) -> Iterator[Row]:
    """Yield each row that holds anything, with the line on which it starts."""
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=strict
    )
    line = 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise IntakeError(
                f"{path}, row {line}: this is not valid CSV ({error}). Look for a stray quote."
            ) from None


def _find_header(path: Path, text: str, targets: Sequence[str]) -> tuple[str, int]:
    """Return the separator and the line of the header: the fullest row that names the targets."""
    head = "".join(islice(io.StringIO(text), _HEADER_WITHIN))
    wanted = {name.casefold() for name in targets}

    def likeness(candidate: tuple[str, int, list[str]]) -> tuple[int, int]:
        names = {cell.casefold() for cell in candidate[2] if cell}
        if found := len(wanted & names):
            return found, len(names)
        return 0, sum(not re.search(r"\d[.,]\d|^[-+\d]", name) for name in names)

    candidates = [(each, *row) for each in _SEPARATORS for row in _rows(path, head, each, False)]
    if not candidates:
        raise IntakeError(f"{path} is empty: its first {_HEADER_WITHIN} lines hold no header.")
    separator, line, header = best = max(candidates, key=likeness)
    if likeness(best) == (0, 0):
        raise IntakeError(f"{path} has no header. Add a first row that names the columns.")
    for name in targets:
        if name.casefold() not in map(str.casefold, header):
            hint = " Separate columns with commas, semicolons or tabs." if len(header) == 1 else ""
            raise IntakeError(f"{unknown_column(path, name, header)}{hint}")
    return separator, line


def _ragged(path: Path, row: Row, header: Row, separator: str) -> IntakeError:
    (line, cells), (header_line, names) = row, header
    if len(cells) == 1 and not _NUMBER_LIKE.fullmatch(cells[0]):
        fix = f"{cells[0][:40]!r} is no part of the table: delete the row."
    elif len(cells) < len(names):
        fix = f"It ends before column {names[len(cells)]!r}: complete the row, or delete it."
    else:
        fix = f"Name every column, and put quotes round any value that holds {separator!r}."
    return IntakeError(
        f"{path}, row {line}: it has {len(cells)} cell(s), and the header in row {header_line} "
        f"has {len(names)}. {fix}"
    )


def _read_parquet(path: Path) -> Table:
    arrow, parquet = require("pyarrow", "parquet"), require("pyarrow.parquet", "parquet")
    try:
        with parquet.ParquetFile(path) as file:
            refuse_too_many_values(file.metadata.num_rows * file.metadata.num_columns, path)
            content = file.read()
    except (arrow.ArrowException, OSError) as error:
        raise IntakeError(f"{path} cannot be read as Parquet: {error}") from None
    names = content.column_names
    index = (content.schema.pandas_metadata or {}).get("index_columns", ())
    return Table(
        path,
        [name.strip() for name in names],
        # The text of a float reads back as the same float, so both formats share one set of checks.
        [["" if v is None else str(v).strip() for v in c.to_pylist()] for c in content.columns],
        range(1, content.num_rows + 1),
        decimal=".",
        index_columns=_named_like_an_index(names) | {i for i, n in enumerate(names) if n in index},
        stored_as={
            i: {"float": "float32", "halffloat": "float16"}.get(str(kind), str(kind))
            for i, kind in enumerate(content.schema.types)
            if not (arrow.types.is_integer(kind) or kind in (arrow.float64(), arrow.bool_()))
        },
    )


def _named_like_an_index(header: Sequence[str]) -> frozenset[int]:
    return frozenset(i for i, name in enumerate(header) if _INDEX_NAME.fullmatch(name))
