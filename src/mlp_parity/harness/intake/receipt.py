"""What `init` and `freeze` say when they have added a case."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import (
    LOSS_CURVE,
    N_ITER,
    PREDICTIONS,
    Recording,
    held_out_error,
)
from mlp_parity.harness.intake.table import listed
from mlp_parity.harness.judging.gate import location_option
from mlp_parity.harness.reports.text import table, versions

_TOO_LOOSE = 0.5


@dataclass(frozen=True, repr=False)
class Receipt:
    root: Path
    case: Case
    golden: Recording
    features: Sequence[str] = ()
    targets: Sequence[str] = ()
    notes: Sequence[str] = ()

    def __repr__(self) -> str:
        """In words, since this is what a notebook shows under `freeze`."""
        notes = list(self.notes)
        if (self.case.tolerances.metric or 0) >= _TOO_LOOSE:
            notes.append(
                "The held-out error swings widely from seed to seed, so the metric tier alone "
                "proves little. Scaled data, more epochs or more held-out rows would tighten it."
            )
        return "\n".join(
            [
                *notes,
                f"Added {self.case.id} to {self.root / self.case.suite}:",
                table([[f"  {name}", value] for name, value in self._facts().items() if value]),
                f"Next: mlp-parity check {self.case.suite}{location_option(self.root)}",
            ]
        )

    def _facts(self) -> dict[str, str]:
        case, data, trace = self.case, self.case.data, self.golden.trace
        has_labels = case.is_classification and data["y_train"].ndim == 1
        errors = held_out_error(case, trace[PREDICTIONS])
        n_features = data["X_train"].shape[1]
        return {
            "model": f"{case.estimator}, recorded with {versions(self.golden.versions)}",
            "rows": f"{len(data['X_train'])} to train on, {len(data['X_test'])} held out",
            "features": f"{n_features}: {listed(self.features)}".removesuffix(": "),
            "targets": listed(self.targets),
            "classes": listed([*map(str, np.unique(data["y_train"]))]) if has_labels else "",
            "epochs": str(trace[N_ITER]),
            "horizon": self._horizon(),
            "RMSE": f"{listed([f'{error:.4g}' for error in errors])} on the held-out rows",
            "tolerance": f"{case.tolerances.exact:g} exact; {case.tolerances.metric:.0%} of that "
            "RMSE, from scikit-learn's spread over seeds",
        }

    def _horizon(self) -> str:
        if self.golden.horizon is None:
            return "none: exact to the last epoch"
        if self.golden.horizon == 0:
            return "exact at the start, then judged by RMSE"
        length = len(self.golden.trace[LOSS_CURVE])
        return f"exact to epoch {self.golden.horizon} of {length}, then judged by RMSE"
