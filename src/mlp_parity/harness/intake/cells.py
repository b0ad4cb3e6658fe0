"""What the cells of a table mean: numbers and class labels, or an error that names the cell."""

import re
from collections.abc import Sequence

import numpy as np

from mlp_parity.harness.intake.limits import MIN_ROWS, IntakeError
from mlp_parity.harness.intake.table import Table, listed

_NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[-+]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
_GAP = re.compile(r"|nan|n/?a|<na>|null|-+|\?|#[a-z/0]+[!?]?", re.IGNORECASE)
_INFINITE = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)
_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?\b.*|(sum|mean|average):?", re.IGNORECASE)
_TRUTH = {"true": 1.0, "false": 0.0}
_MARKS = {".": "point", ",": "comma"}
_LARGEST_WHOLE = 2**53


def numbers(table: Table, columns: Sequence[int]) -> np.ndarray:
    """Return the columns as float64, each cell as the float nearest to its text."""
    truths = [c for c in columns if all(cell.lower() in _TRUTH for cell in table.columns[c])]
    written = [column for column in columns if column not in truths]
    first_row = [table.columns[column][0] for column in written]
    if len(first_row) > 1 and not any(map(_NUMBER.fullmatch, first_row)):
        problem = "is not a number, nor is the rest of the row. If it holds units, delete the row."
        if all(_NUMBER.fullmatch(table.columns[column][-1]) for column in written):
            raise table.fault(0, written[0], problem)
    for column in written:
        _refuse_other_than_numbers(table, column)
    _refuse_unclear_decimals(table, written)
    if truths:
        names = listed([table.header[column] for column in truths])
        table.notes.append(f"Read True as 1 and False as 0 in {names}.")
    for kind in dict.fromkeys(table.stored_as[c] for c in written if c in table.stored_as):
        names = listed([table.header[c] for c in written if table.stored_as.get(c) == kind])
        table.notes.append(f"Read as float64 what is stored as {kind}: {names}.")
    return np.column_stack(
        [
            [_TRUTH[cell.lower()] for cell in table.columns[c]]
            if c in truths
            else _floats(table, c)
            for c in columns
        ]
    )


def labels(table: Table, column: int) -> np.ndarray:
    """Return class labels as integers if that is how they are written, and otherwise as text."""
    cells = table.columns[column]
    for row, cell in enumerate(cells):
        if _GAP.fullmatch(cell):
            raise table.fault(row, column, _why_no_number(cell))
    mostly_numbers = 2 * sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > len(cells)
    if not mostly_numbers or any(re.match(r"0\d", cell) for cell in cells):
        return np.array(cells)
    values = numbers(table, [column])[:, 0]
    for row in np.flatnonzero((values % 1 != 0) | (np.abs(values) > _LARGEST_WHOLE)).tolist():
        raise table.fault(row, column, "is no class label. For a regression, drop --classifier.")
    return values.astype(np.int64)


def refuse_labelled_totals(table: Table) -> None:
    for cells in table.columns:
        if _TOTAL.fullmatch(cells[-1]) and cells.count(cells[-1]) == 1:
            raise _totals(table, f"it says {cells[-1]!r}")


def refuse_unlabelled_totals(table: Table, values: np.ndarray) -> None:
    """Spreadsheets save sums as they show them, so the match may be a rounded one."""
    if len(values) < MIN_ROWS:
        return
    last, sums = values[-1], values[:-1].sum(axis=0)
    rounding = 1e-3 * np.abs(sums) + 1e-2 * values[:-1].std(axis=0)
    if last.any() and (np.abs(last - sums) <= rounding).all():
        raise _totals(table, "each of its numbers is the sum of those above")


def _totals(table: Table, evidence: str) -> IntakeError:
    return IntakeError(
        f"{table.path}, row {table.row_numbers[-1]}: this looks like a row of totals, since "
        f"{evidence}. Delete the row; if it is data, move it up."
    )


def _refuse_other_than_numbers(table: Table, column: int) -> None:
    cells = table.columns[column]
    for row, cell in enumerate(cells):
        if _NUMBER.fullmatch(cell):
            continue
        if cell == table.header[column]:
            raise table.fault(row, column, "repeats the header. Delete the row.")
        if _GROUPED.fullmatch(cell) or any(map(_NUMBER.fullmatch, cells)):
            raise table.fault(row, column, _why_no_number(cell))
        problem = "is not a number" if cell else "is empty"
        raise table.fault(
            row,
            column,
            f"{problem}, and the column holds no number at all. Write it as numbers, leave it out "
            "with --features, or, if it is a target of class labels, add --classifier.",
        )


def _why_no_number(cell: str) -> str:
    if _GAP.fullmatch(cell):
        return f"is {'a missing value' if cell else 'empty'}. Fill it in, or delete the row."
    if _INFINITE.fullmatch(cell):
        return "is infinite. Replace it, or delete the row."
    if _GROUPED.fullmatch(cell):
        return "has a thousands separator. Save the numbers without it."
    return "is not a number. Write it plainly, as in -1234.5, or delete the row."


def _refuse_unclear_decimals(table: Table, columns: Sequence[int]) -> None:
    """A file has one decimal mark, and some number has to show that it is not for thousands."""
    first: dict[str, tuple[int, int]] = {}
    certain = set()
    for mark in _MARKS:
        marked = (
            (r, c) for c in columns for r, cell in enumerate(table.columns[c]) if mark in cell
        )
        for row, column in marked:
            first.setdefault(mark, (row, column))
            if not _MAYBE_THOUSANDS.fullmatch(table.columns[column][row]):
                certain.add(mark)
                break
    if not first:
        return
    decimal = table.decimal or max(first, key=certain.__contains__)
    for mark in first.keys() - {decimal}:
        raise table.fault(
            *first[mark],
            f"has a {_MARKS[mark]}, but the file's decimal mark is the {_MARKS[decimal]}. "
            "Save the numbers with one decimal mark and no thousands separator.",
        )
    if decimal not in (*certain, table.decimal, table.usual_decimal):
        raise table.fault(
            *first[decimal],
            f"is ambiguous. If the {_MARKS[decimal]} is a decimal mark, add --decimal '{decimal}'; "
            "if it separates thousands, save the numbers without it.",
        )


def _floats(table: Table, column: int) -> np.ndarray:
    cells = table.columns[column]
    # Adding zero turns -0.0 into 0.0: programs differ in which of the two they write.
    values = np.array([float(cell.replace(",", ".")) for cell in cells]) + 0.0
    for row in np.flatnonzero(np.abs(values) >= _LARGEST_WHOLE).tolist():
        whole = cells[row].lstrip("+-").isdigit()
        if np.isinf(values[row]) or (whole and int(cells[row]) != float(values[row])):
            raise table.fault(
                row, column, "does not fit a float64. Scale the column, or leave it out."
            )
    return values
