"""A table as it stands in its file: named columns of text, and where each row is."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.intake.limits import IntakeError

_LONGEST_QUOTE = 40


@dataclass(frozen=True)
class Table:
    """Columns are known by position, since a header may be empty or repeated.

    `row_numbers` are what the user's own viewer shows. `decimal` is the decimal mark, where the
    format or the user settles it, and `usual_decimal` the one that a reader would assume.
    """

    path: Path
    header: list[str]
    columns: Sequence[Sequence[str]]
    row_numbers: Sequence[int]
    decimal: str | None = None
    usual_decimal: str | None = None
    index_columns: frozenset[int] = frozenset()
    stored_as: dict[int, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def find(self, name: str) -> int:
        """Letter case counts only where it tells two columns apart."""
        found = [i for i, each in enumerate(self.header) if each == name] or [
            i for i, each in enumerate(self.header) if each.casefold() == name.casefold()
        ]
        if len(found) > 1:
            raise IntakeError(
                f"{self.path}: columns {found[0] + 1} and {found[1] + 1} are both named "
                f"{name!r}. Give each a name of its own."
            )
        if not found:
            raise unknown_column(self.path, name, self.header)
        return found[0]

    def fault(self, row: int, column: int, problem: str) -> IntakeError:
        """The error for one cell; `problem` completes a sentence that begins with the cell."""
        cell = self.columns[column][row]
        shown = repr(cell[:_LONGEST_QUOTE]) if cell else "the cell"
        return IntakeError(
            f"{self.path}, row {self.row_numbers[row]}, column {self.header[column]!r}: "
            f"{shown} {problem}"
        )


def unknown_column(path: Path, name: str, header: Sequence[str]) -> IntakeError:
    try:
        refuse_unknown([name], [each[:_LONGEST_QUOTE] for each in header if each], "column")
    except ValueError as error:
        return IntakeError(f"{path}: {error}")
    return IntakeError(f"{path}: Unknown column {name!r}.")


def listed(names: Sequence[str], most: int = 12) -> str:
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
