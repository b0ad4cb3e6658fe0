"""A category's levels, and which of them a later cell means."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np

from mlp_parity.realmlp.tables.cells import (
    LARGEST_EXACT,
    NUMBER,
    label_of,
    meaning_of,
    read_cell,
)


class LevelIndex:
    """Finds a value's code: 1 + its position in `levels`, or 0 if it is new."""

    def __init__(self, name: str | int, levels: Iterable[str]) -> None:
        self.name = name
        self.codes = {level: code for code, level in enumerate(levels, start=1)}

    def code(self, value: Any) -> int:
        label = label_of(value)
        if _may_be_rounded(value):
            alike = self._by_meaning.get(("rounded", float(value)), [])
        elif label in self.codes:
            return self.codes[label]
        else:
            # Files of format 1 hold a level of bytes as its repr.
            alike = [str(value)] if str(value) in self.codes else []
            alike = alike or self._by_meaning.get(meaning_of(label), [])
        if len(alike) > 1:
            raise ValueError(
                f"Column {self.name!r} holds {label!r}, which could be any of the fitted levels "
                f"{alike[:5]}. Give it the spelling and the type that it had in the fit."
            )
        return self.codes[alike[0]] if alike else 0

    def refuse_another_type(self, values: Sequence[Any]) -> None:
        """For values that are all new: codes in place of names are no new levels."""
        values = [value for value in values if read_cell(value) is not None]
        if not values or len(self.codes) < 2:
            return
        if self._numeric == {False}:
            other_type = all(isinstance(value, NUMBER) for value in values)
        else:
            # One word may be a new level among numbers, but not beside True and False.
            other_type = (
                self._numeric == {True}
                and (len(values) > 1 or self.codes.keys() == {"0", "1"})
                and not any(isinstance(read_cell(value), NUMBER) for value in values)
            )
        if other_type:
            raise ValueError(
                f"Column {self.name!r} holds {list(map(label_of, values[:3]))}, but was fitted on "
                f"levels of another type, such as {list(self.codes)[:3]}."
            )

    @cached_property
    def _numeric(self) -> set[bool]:
        return {isinstance(read_cell(level), Real) for level in self.codes}

    @cached_property
    def _by_meaning(self) -> dict[Hashable, list[str]]:
        levels = defaultdict(list)
        for level in self.codes:
            meaning = meaning_of(level)
            levels[meaning].append(level)
            if isinstance(meaning, int):
                levels["rounded", float(meaning)].append(level)
        return levels


def learn_levels(name: str | int, training: list[Any], validation: list[Any]) -> tuple[str, ...]:
    """Sort the training rows' values together with those that only the validation rows have."""
    known = LevelIndex(name, dict.fromkeys(map(label_of, training)))
    new = [value for value in validation if not known.code(value)]
    if len(new) == len(validation):
        known.refuse_another_type(new)
    values = training + new
    for value in filter(_may_be_rounded, values):
        raise ValueError(
            f"Column {name!r} holds the level {value} as a float, which cannot tell such long "
            "numbers apart. Read the column as text, or as nullable integers (Int64)."
        )
    try:
        values.sort()
    except TypeError:
        values.sort(key=label_of)
    return tuple(dict.fromkeys(map(label_of, values)))


def _may_be_rounded(value: Any) -> bool:
    """A gap turns 64-bit integers into floats."""
    return isinstance(value, float | np.floating) and LARGEST_EXACT <= abs(float(value)) <= 2**64
