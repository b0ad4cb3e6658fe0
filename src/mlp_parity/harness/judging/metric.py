"""The metric tier: about the same held-out error."""

import math
from dataclasses import dataclass

import numpy as np

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import held_out_error


@dataclass(frozen=True)
class OutputError:
    """The metric tier's view of one output."""

    rmse: float
    golden_rmse: float
    tolerance: float

    @property
    def change(self) -> float:
        if self.rmse == self.golden_rmse:
            return 0.0
        return self.rmse / self.golden_rmse - 1 if self.golden_rmse else math.inf

    @property
    def holds(self) -> bool:
        return abs(self.change) <= self.tolerance


def output_errors(case: Case, expected: np.ndarray, obtained: np.ndarray) -> list[OutputError]:
    golden = held_out_error(case, expected)
    same_shape = obtained.shape == expected.shape
    ours = held_out_error(case, obtained) if same_shape else np.full_like(golden, np.nan)
    return [
        OutputError(float(rmse), float(golden_rmse), case.tolerances.metric)
        for rmse, golden_rmse in zip(ours, golden, strict=True)
    ]
