"""From the user's tables to the four arrays of a case."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlp_parity.harness.goldens import npz
from mlp_parity.harness.intake import cells
from mlp_parity.harness.intake.limits import (
    MAX_VALUES,
    MIN_ROWS,
    IntakeError,
    refuse_too_many_values,
)
from mlp_parity.harness.intake.table import TableFile, listed

_ONE_ROW_IN = 5


@dataclass(frozen=True)
class Dataset:
    arrays: npz.Arrays
    features: list[str]
    targets: list[str]
    notes: list[str]


def dataset(
    table: TableFile,
    test: TableFile | None,
    targets: Sequence[str],
    features: Sequence[str] | None,
    classify: bool,
) -> Dataset:
    """Without `features`, use every column but the targets; without `test`, hold a fifth out."""
    targets, chosen = table.names(targets), bool(features)
    features = table.names(features) if features else _others(table, targets)
    for name, count in Counter(features + targets).items():
        if count > 1:
            both = name in features and name in targets
            problem = "cannot be both a feature and a target" if both else "is named twice"
            raise IntakeError(f"Column {name!r} {problem}.")
    width = len(features) + len(targets)
    n_rows = sum(each.count_rows(MAX_VALUES // width) for each in (table, test) if each)
    refuse_too_many_values(n_rows * width, f"{table.path}, in the {width} columns in use,")

    X, y = _arrays(table, features, targets, classify)
    if table.unnamed and not chosen:
        raise _saved_index(table, min(table.unnamed))
    if len(X) < MIN_ROWS:
        raise IntakeError(f"{table.path} has {len(X)} row(s), and a case needs {MIN_ROWS}.")
    if test:
        X_test, y_test = _arrays(test, features, targets, classify)
        if y_test.dtype.kind != y.dtype.kind:
            raise IntakeError(
                f"The labels in column {targets[0]!r} are numbers in one of {table.path} and "
                f"{test.path}, and text in the other. Write them alike."
            )
        notes = table.notes + test.notes
    else:
        held_out = _held_out(y, classify)
        X, y, X_test, y_test = X[~held_out], y[~held_out], X[held_out], y[held_out]
        notes = [*table.notes, "Held out a fixed random fifth of the rows; --test names your own."]
    arrays = {"X_train": X, "y_train": y, "X_test": X_test, "y_test": y_test}
    return Dataset(arrays, features, targets, list(dict.fromkeys(notes)))


def _others(table: TableFile, targets: Sequence[str]) -> list[str]:
    taken = {"", *targets}
    columns = [column for column, name in enumerate(table.header) if name not in taken]
    if saved := table.index_columns.intersection(columns):
        raise _saved_index(table, min(saved))
    if not columns:
        raise IntakeError(f"{table.path} has no column besides the targets to learn from.")
    return [table.header[table.find(table.header[column])] for column in columns]


def _saved_index(table: TableFile, column: int) -> IntakeError:
    name = table.header[column]
    what = f"{name!r} looks like" if name else "has no name, like"
    return IntakeError(
        f"{table.path}: column {column + 1} {what} a saved row index. Save the table "
        "without it (index=False in pandas), or choose the columns with --features."
    )


def _arrays(
    table: TableFile, features: Sequence[str], targets: Sequence[str], classify: bool
) -> tuple[np.ndarray, np.ndarray]:
    inputs, outputs = ([table.find(name) for name in names] for names in (features, targets))
    has_labels = classify and len(outputs) == 1
    frame = table.load(inputs if has_labels else inputs + outputs)
    used = {*inputs, *outputs}
    unused = [
        name or f"column {column + 1}"
        for column, name in enumerate(table.header)
        if column not in used and (name or column in table.unnamed)
    ]
    if unused:
        table.notes.append(f"Columns of {table.path.name} not used: {listed(unused)}.")
    cells.refuse_labelled_totals(table)
    values = cells.numbers(table, frame)
    cells.refuse_unlabelled_totals(table, values)
    X, y = values[:, : len(inputs)], values[:, len(inputs) :]
    if has_labels:
        return X, cells.labels(table, outputs[0])
    if classify:
        for row, output in np.argwhere((y != 0) & (y != 1)):
            problem = "is neither 0 nor 1, as it must be where a classifier has several targets."
            raise table.fault(row, outputs[output], f"{y[row, output]:g}", problem)
        return X, y.astype(np.int64)
    return X, y[:, 0] if len(outputs) == 1 else y


def _held_out(y: np.ndarray, classify: bool) -> np.ndarray:
    """Every fifth row of a fixed shuffle, class by class. `RandomState` never changes its draws."""
    order = np.random.RandomState(0).permutation(len(y))
    if classify and y.ndim == 1:
        order = order[np.argsort(y[order], kind="stable")]
    held_out = np.zeros(len(y), bool)
    held_out[order[_ONE_ROW_IN - 1 :: _ONE_ROW_IN]] = True
    return held_out
