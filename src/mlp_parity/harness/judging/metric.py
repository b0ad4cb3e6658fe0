"""The metric tier: about the same held-out error."""

import math
from dataclasses import dataclass

import numpy as np

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import held_out_error, targets_as_outputs


@dataclass(frozen=True)
class OutputError:
    """The metric tier's view of one output.

    `tolerance` is a share of the golden's RMSE, or if `absolute` a change in the target's units.
    """

    rmse: float
    golden_rmse: float
    tolerance: float
    name: str = "output 0"
    absolute: bool = False
    unit: str = ""
    no_worse: bool = False

    @property
    def change(self) -> float:
        """As a share of the golden's RMSE."""
        if self.rmse == self.golden_rmse:
            return 0.0
        return self.rmse / self.golden_rmse - 1 if self.golden_rmse else math.inf

    @property
    def holds(self) -> bool:
        return self._excess <= self.tolerance

    @property
    def share_used(self) -> float:
        """How much of the tolerance the change takes up; the worst output has the most."""
        return math.inf if math.isnan(self._excess) else self._excess / (self.tolerance or 1e-300)

    @property
    def cell(self) -> str:
        """The change, in the tolerance's own terms."""
        return self.in_units(f"{self._moved:+z.2g}") if self.absolute else f"{self._moved:+z.1%}"

    @property
    def allowance(self) -> str:
        sign = "+" if self.no_worse else "±"
        if self.absolute:
            return self.in_units(f"{sign}{self.tolerance:g}")
        return f"{sign}{100 * self.tolerance:g}%"

    def describe(self) -> str:
        ours, golden = (self.in_units(f"{each:.6g}") for each in (self.rmse, self.golden_rmse))
        return (
            f"held-out RMSE of {self.name}: {ours} for the golden's {golden}, a change of "
            f"{self.cell}, {'within' if self.holds else 'OUTSIDE'} the tolerance of "
            f"{self.allowance}{' (no worse than the golden)' if self.no_worse else ''}"
        )

    def in_units(self, number: str) -> str:
        return f"{number} {self.unit}".rstrip()

    @property
    def _moved(self) -> float:
        return self.rmse - self.golden_rmse if self.absolute else self.change

    @property
    def _excess(self) -> float:
        return self._moved if self.no_worse else abs(self._moved)


def output_errors(case: Case, expected: np.ndarray, obtained: np.ndarray) -> list[OutputError]:
    golden, allowed = held_out_error(case, expected), case.tolerances
    same_shape = obtained.shape == expected.shape
    ours = held_out_error(case, obtained) if same_shape else np.full_like(golden, np.nan)
    return [
        OutputError(
            float(rmse),
            float(golden_rmse),
            allowed.rmse.get(name, allowed.metric or 0),
            name,
            name in allowed.rmse,
            allowed.unit.get(name, ""),
            allowed.no_worse,
        )
        for name, rmse, golden_rmse in zip(case.output_names, ours, golden, strict=True)
    ]


def vacuous_outputs(case: Case, expected: np.ndarray) -> list[str]:
    """The outputs on which the training mean, or the class shares, would do as well as is asked.

    A mean that beats the golden counts too: then some other constant is within the tolerance.
    """
    mean = targets_as_outputs(case, case.data["y_train"]).mean(axis=0)
    errors = output_errors(case, expected, np.broadcast_to(mean, expected.shape))
    return [each.name for each in errors if each.holds or each.rmse < each.golden_rmse]
