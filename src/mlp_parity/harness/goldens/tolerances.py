"""How far a run may be from its golden."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from mlp_parity.common.params import refuse_unknown

FLOAT32_EXACT = 1e-4
_LOOSEST_EXACT = 1e-3


@dataclass(frozen=True)
class Tolerances:
    """`exact` is relative to each array's largest value, and `metric` to the held-out RMSE.

    `rmse` is the change in held-out RMSE in the target's units, and takes the place of `metric`
    for the outputs that it names. With `no_worse`, a lower RMSE always holds.
    """

    metric: float | None = None
    exact: float = 1e-9
    rmse: dict[str, float] = field(default_factory=dict)
    unit: dict[str, str] = field(default_factory=dict)
    no_worse: bool = False

    @classmethod
    def read(cls, table: Mapping[str, Any], outputs: Sequence[str]) -> "Tolerances":
        """In a suite, `rmse` and `unit` are one value for all outputs, or a table by name."""
        refuse_unknown(table, [each.name for each in fields(cls)], "tolerance")
        by_output = {key: _by_output(table.get(key, {}), outputs) for key in ("rmse", "unit")}
        read = cls(**{**table, **by_output})
        numbers = [(key, table[key]) for key in ("exact", "metric") if key in table]
        for key, value in [*numbers, *(("rmse", value) for value in read.rmse.values())]:
            if type(value) not in (int, float) or not 0 <= value < math.inf:
                raise ValueError(f"the {key} tolerance must be a finite number ≥ 0, got {value!r}.")
        if read.exact > _LOOSEST_EXACT:
            raise ValueError(
                f"exact = {read.exact:g} is too loose to be called exact: the most is "
                f"{_LOOSEST_EXACT:g}, and float64 takes 1e-9. To judge the held-out error alone, "
                "set metric_only = true."
            )
        if not all(isinstance(unit, str) for unit in read.unit.values()):
            raise ValueError(f'unit must be text, such as "mm", got {table["unit"]!r}.')
        if type(read.no_worse) is not bool:
            raise ValueError(f"no_worse must be true or false, got {read.no_worse!r}.")
        if read.metric is None and (left := [name for name in outputs if name not in read.rmse]):
            raise ValueError(f"tolerances need a value for metric or rmse: {left[0]!r} has none.")
        return read


def _by_output(value: Any, outputs: Sequence[str]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        return dict.fromkeys(outputs, value)
    refuse_unknown(value, outputs, "output")
    return dict(value)
