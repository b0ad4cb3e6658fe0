"""What `init` and `freeze` say when they have added a case."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from textwrap import shorten

import numpy as np

from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import LOSS_CURVE, N_ITER, PREDICTIONS, Recording
from mlp_parity.harness.intake.table import listed
from mlp_parity.harness.judging.gate import location_option
from mlp_parity.harness.judging.metric import output_errors, vacuous_outputs
from mlp_parity.harness.reports.text import table, versions

_TOO_LOOSE = 0.5


@dataclass(frozen=True, repr=False)
class Receipt:
    """`has_spread` says that the metric tolerance comes from the reference's spread over seeds."""

    root: Path
    case: Case
    golden: Recording
    features: Sequence[str] = ()
    targets: Sequence[str] = ()
    notes: Sequence[str] = ()
    is_new: bool = True
    has_spread: bool = False

    def __repr__(self) -> str:
        """In words, since this is what a notebook shows under `freeze`."""
        case, folder, notes = self.case, self.root / self.case.suite, list(self.notes)
        if vacuous := vacuous_outputs(case, self.golden.trace[PREDICTIONS]):
            notes.append(
                f"Predicting the training mean would meet the tolerance on {listed(vacuous)}, so "
                "the metric tier alone proves nothing. A better fit or a tighter rmse would help."
            )
        elif self.has_spread and (case.tolerances.metric or 0) >= _TOO_LOOSE:
            notes.append(
                "The held-out error swings widely from seed to seed, so the metric tier alone "
                "proves little. Scaled data, more epochs or more held-out rows would tighten it."
            )
        unchanged = f"{case.id} in {folder} is this model already, so nothing changed:"
        return "\n".join(
            [
                *notes,
                f"Added {case.id} to {folder}:" if self.is_new else unchanged,
                table([[f"  {name}", value] for name, value in self._facts().items() if value]),
                f"Next: mlp-parity check {case.suite}{location_option(self.root)}",
            ]
        )

    def _facts(self) -> dict[str, str]:
        case, data, trace = self.case, self.case.data, self.golden.trace
        has_labels = case.is_classification and data["y_train"].ndim == 1
        n_features = math.prod(data["X_train"].shape[1:])
        errors = output_errors(case, trace[PREDICTIONS], trace[PREDICTIONS])
        rmse = [each.in_units(f"{each.rmse:.4g}") for each in errors]
        allowed = [each.allowance for each in errors]
        allowance = listed(allowed if len(set(allowed)) > 1 else allowed[:1])
        exact = "" if case.metric_only else f"{case.tolerances.exact:g} exact; "
        source = ", from the spread over seeds" if self.has_spread else ""
        return {
            "model": f"{case.estimator}, recorded with {versions(self.golden.versions)}",
            "whole": shorten(case.model, 200, placeholder=" …"),
            "rows": f"{len(data['y_train'])} to train on, {len(data['y_test'])} held out",
            "features": f"{n_features}: {listed(self.features)}".removesuffix(": "),
            "targets": listed(self.targets),
            "classes": listed([*map(str, np.unique(data["y_train"]))]) if has_labels else "",
            "epochs": str(trace.get(N_ITER, "")),
            "horizon": self._horizon(),
            "RMSE": f"{listed(rmse)} on the held-out rows",
            "tolerance": f"{exact}{allowance} in that RMSE{source}",
        }

    def _horizon(self) -> str:
        horizon, curve = self.golden.horizon, self.golden.trace.get(LOSS_CURVE, ())
        if self.case.metric_only:
            return "nothing is exact: judged by RMSE alone"
        if horizon is None:
            return f"none: exact to the {'last epoch' if len(curve) else 'end'}"
        if horizon == 0:
            return "exact at the start, then judged by RMSE"
        length = f" of {len(curve)}" if len(curve) else ""
        return f"exact to epoch {horizon}{length}, then judged by RMSE"
