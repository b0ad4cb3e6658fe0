"""Where a text file's table begins, and what separates its cells."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.table import GAP, NUMBER, folded

HEAD_LINES = 100
SPACES = " "
_SEPARATORS = ",;\t|" + SPACES


@dataclass(frozen=True)
class Header:
    """`line` is where it starts, and `rows_after` the last line that is not the table's body."""

    separator: str
    names: list[str]
    line: int
    rows_after: int
    skipped: int


@dataclass(frozen=True)
class _HeadRow:
    separator: str
    first_line: int
    last_line: int
    cells: list[str]


def records(lines: Iterable[str], separator: str, strict: bool = True) -> Any:
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=strict)


def find_header(
    path: Path, head: list[str], targets: Sequence[str], has_header: bool | None
) -> Header:
    """It is the fullest row that names the targets. Without one, columns count from 0."""
    splits = {separator: list(_rows(head, separator)) for separator in _SEPARATORS}
    # Prose has spaces too, so a row split at them counts only above another as long.
    rows = [row for separator in _SEPARATORS if separator != SPACES for row in splits[separator]]
    rows += [a for a, b in pairwise(splits[SPACES]) if len(a.cells) == len(b.cells)]
    if not rows:
        raise IntakeError(f"{path} is empty: its first {HEAD_LINES} lines hold no header.")

    if has_header is False:
        best = max(rows, key=lambda row: (_count_numbers(row.cells), -len(row.cells)))
        best = next(row for row in splits[best.separator] if len(row.cells) == len(best.cells))
        names, rows_after = [*map(str, range(len(best.cells)))], best.first_line - 1
    else:
        best = _naming(rows, targets) or max(rows, key=_count_words)
        names, rows_after = best.cells, best.last_line
    above = [row for row in splits[best.separator] if row.first_line < best.first_line]
    below = [row.cells for row in splits[best.separator][len(above) + 1 :]]
    if has_header is None and _is_data(names, below, targets):
        raise IntakeError(
            f"{path} has no header: row {best.first_line} is like the rows below it. Add a row "
            "that names the columns, or give --no-header and count them from 0. If that row does "
            "name them, give --header."
        )
    for row in above:
        if _count_numbers(row.cells) == sum(map(bool, row.cells)) > 1:
            raise IntakeError(
                f"{path}, row {row.first_line}: these numbers stand above the header, which is in "
                f"row {best.first_line}. Put the header first, or delete the row."
            )
    return Header(best.separator, names, best.first_line, rows_after, len(above))


def _rows(head: list[str], separator: str) -> Iterator[_HeadRow]:
    reader, line = records(head, separator, strict=False), 1
    with suppress(csv.Error):
        for cells in reader:
            if separator == SPACES and cells[:1] == ["#"]:
                del cells[0]  # numpy.savetxt writes its header as a comment.
            if any(cells := [cell.strip() for cell in cells]):
                yield _HeadRow(separator, line, reader.line_num, cells)
            line = reader.line_num + 1


def _naming(rows: list[_HeadRow], targets: Sequence[str]) -> _HeadRow | None:
    wanted, joined = {*map(folded, targets)}, folded(f",{','.join(targets)},")

    def likeness(row: _HeadRow) -> tuple[int, bool, int]:
        names = {folded(cell) for cell in row.cells if cell}
        found = names & wanted
        if len(names) > 1:
            found |= {name for name in names if "," in name and f",{name}," in joined}
        return sum(map(len, found)), row.separator != SPACES, len(names)

    best = max(rows, key=likeness)
    return best if likeness(best)[0] else None


def _count_numbers(cells: Iterable[str]) -> int:
    return sum(map(bool, map(NUMBER.fullmatch, cells)))


def _count_words(row: _HeadRow) -> tuple[int, int]:
    words = {cell for cell in row.cells if cell and not re.search(r"\d[.,]\d|^[-+.\d]", cell)}
    return len(words), _count_numbers(row.cells)


def _is_data(names: list[str], below: list[list[str]], targets: Sequence[str]) -> bool:
    """Numbers may name columns, as wavelengths do, but something has to set that row apart."""
    numbers = [name for name in names if NUMBER.fullmatch(name)]
    if not numbers:
        return False
    below = [cells for cells in below if len(cells) == len(names)]
    words = {
        name: [cells[column] for cells in below]
        for column, name in enumerate(names)
        if not (NUMBER.fullmatch(name) or GAP.fullmatch(name))
    }
    if any(cells and _count_numbers(cells) == len(cells) for cells in words.values()):
        return False
    if len(numbers) > 2 and all(map(str.isdigit, numbers)):
        # Evenly spaced, as pandas numbers its columns, and above rows that are not whole numbers.
        steps = {int(b) - int(a) for a, b in pairwise(numbers)}
        whole = all(cell.lstrip("-").isdigit() for cells in below for cell in cells)
        if len(steps) == 1 and min(steps) > 0 and not whole:
            return False
    if any(name in cells for name, cells in words.items()):
        return True
    return not {*map(folded, words)} & {*map(folded, targets)}
