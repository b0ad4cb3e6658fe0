"""What the cells of a table mean: numbers and class labels, or an error that names the cell."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from mlp_parity.harness.intake.limits import MIN_ROWS, IntakeError
from mlp_parity.harness.intake.table import GAP, NUMBER, TableFile, listed

_GROUPED = re.compile(r"[-+]?\d{1,3}([.,'’\s]\d{3})+([.,]\d+)?")
_INFINITE = re.compile(r"[-+]?(inf|infinity|∞)", re.IGNORECASE)
_TOTAL = re.compile(r"((grand|sub)[ -]?)?totals?\b.*|(sum|mean|average):?", re.IGNORECASE)
_LARGEST_WHOLE = 2**53


def numbers(table: TableFile, frame: pd.DataFrame) -> np.ndarray:
    """Return loaded columns as float64. Those that pandas did not find plain are read as text."""
    kinds = np.array([dtype.kind for dtype in frame.dtypes])
    values, parsed = np.full(frame.shape, np.nan), np.isin(kinds, [*"biuf"])
    values[:, parsed] = frame.loc[:, parsed].to_numpy(np.float64)
    truths = kinds == "b"
    extremes = np.maximum(values.max(axis=0), -values.min(axis=0))
    doubtful = np.flatnonzero(~(extremes < _LARGEST_WHOLE))
    if len(doubtful):
        text = table.text(frame.columns[doubtful].tolist())
        if len(doubtful) == (~truths).sum() > 1:
            _refuse_units(table, frame.columns[doubtful[0]], text)
        for place, cells in zip(doubtful, text.T, strict=True):
            truths[place] = all(cell.lower() in ("true", "false") for cell in cells)
            if truths[place]:
                values[:, place] = [cell.lower() == "true" for cell in cells]
            else:
                values[:, place] = _floats(table, frame.columns[place], cells)
    if truths.any():
        names = listed([table.header[column] for column in frame.columns[truths]])
        table.notes.append(f"Read True as 1 and False as 0 in {names}.")
    # Adding zero turns -0.0 into 0.0: programs differ in which of the two they write.
    values += 0.0
    return values


def labels(table: TableFile, column: int) -> np.ndarray:
    """Return class labels as integers if that is how they are written, and otherwise as text."""
    cells = table.text([column])[:, 0]
    codes, classes = pd.factorize(cells)
    for code, label in enumerate(classes):
        if GAP.fullmatch(label) and not _is_class(label, classes):
            problem = _why_no_number(label) + (" If it is a class, rename it." if label else "")
            raise table.fault(int(np.argmax(codes == code)), column, label, problem)
    is_number = np.array([bool(NUMBER.fullmatch(label)) for label in classes])
    if 2 * is_number[codes].sum() <= len(cells) or any(re.match(r"0\d", c) for c in classes):
        return cells.astype(str)
    if all(re.fullmatch(r"-?[0-9]{1,15}(\.0)?", label) for label in classes):
        return classes.astype(np.float64).astype(np.int64)[codes]
    values = numbers(table, table.load([column]))[:, 0]
    for row in np.flatnonzero((values % 1 != 0) | (np.abs(values) > _LARGEST_WHOLE)).tolist():
        problem = "is no class label. For a regression, drop --classifier."
        raise table.fault(row, column, cells[row], problem)
    return values.astype(np.int64)


def refuse_labelled_totals(table: TableFile) -> None:
    for column, cell in table.last_row.items():
        if _TOTAL.fullmatch(cell) and (table.text([column]) == cell).sum() == 1:
            raise _totals(table, f"it says {cell!r}")


def refuse_unlabelled_totals(table: TableFile, values: np.ndarray) -> None:
    """Spreadsheets save sums as they show them, so the match may be a rounded one."""
    if len(values) < MIN_ROWS:
        return
    last, sums = values[-1], values[:-1].sum(axis=0)
    rounding = 1e-3 * np.abs(sums) + 1e-2 * values[:-1].std(axis=0)
    if last.any() and (np.abs(last - sums) <= rounding).all():
        raise _totals(table, "each of its numbers is the sum of those above")


def _totals(table: TableFile, evidence: str) -> IntakeError:
    return IntakeError(
        f"{table.path}, row {table.row_numbers[-1]}: this looks like a row of totals, since "
        f"{evidence}. Delete the row; if it is data, move it up."
    )


def _is_class(label: str, classes: Iterable[str]) -> bool:
    """`-` beside `+` is a class, as is `NA` among codes such as `EU`. Elsewhere they are gaps."""
    others = [other for other in classes if not GAP.fullmatch(other)]
    if label.startswith("-"):
        return any(re.fullmatch(r"\++", other) for other in others)
    if label.lower() != "na" or "yes" in map(str.lower, others):
        return False
    if label.isupper():
        return any(other.isupper() and other.isalpha() and len(other) > 1 for other in others)
    return any(len(other) == 2 and other.isalpha() for other in others)


def _refuse_units(table: TableFile, column: int, text: np.ndarray) -> None:
    if not any(map(NUMBER.fullmatch, text[0])) and all(map(NUMBER.fullmatch, text[-1])):
        problem = "is not a number, nor is the rest of the row. If it holds units, delete the row."
        raise table.fault(0, column, text[0, 0], problem)


def _floats(table: TableFile, column: int, cells: np.ndarray) -> list[float]:
    other_mark = "," if table.decimal == "." else "."
    values = []
    for row, cell in enumerate(cells):
        if other_mark in cell or not NUMBER.fullmatch(cell):
            raise table.fault(row, column, cell, _problem(cell, table.header[column], cells))
        values.append(value := float(cell.replace(",", ".")))
        if np.isinf(value) or (cell.lstrip("+-").isdigit() and int(cell) != value):
            problem = "does not fit a float64. Scale the column, or leave it out."
            raise table.fault(row, column, cell, problem)
    return values


def _problem(cell: str, name: str, cells: np.ndarray) -> str:
    if cell == name:
        return "repeats the header. Delete the row."
    if _GROUPED.fullmatch(cell) or any(map(NUMBER.fullmatch, cells)):
        return _why_no_number(cell)
    return (
        f"{'is not a number' if cell else 'is empty'}, and the column holds no number at all. "
        "Write it as numbers, leave it out with --features, or, if it is a target of class "
        "labels, add --classifier."
    )


def _why_no_number(cell: str) -> str:
    if GAP.fullmatch(cell):
        return f"is {'a missing value' if cell else 'empty'}. Fill it in, or delete the row."
    if _INFINITE.fullmatch(cell):
        return "is infinite. Replace it, or delete the row."
    if _GROUPED.fullmatch(cell):
        return "has a thousands separator. Save the numbers without it."
    return "is not a number. Write it plainly, as in -1234.5, or delete the row."
