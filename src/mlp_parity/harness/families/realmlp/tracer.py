"""What the recorder and the runner share: a case's tables, and the shape of its trace."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from mlp_parity.common.params import refuse_unknown
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.traces import LOSS_CURVE, N_ITER, PREDICTIONS, Trace

Tensors = Mapping[str, np.ndarray]
# Of a larger tensor a golden keeps an even sample, so that the suite stays small.
_MOST_VALUES = 256


def table_of(array: np.ndarray) -> pd.DataFrame:
    """A data file holds mixed columns as a structured array, with "" for missing text."""
    frame = pd.DataFrame(array).rename(columns=str)
    for name, column in frame.items():
        if column.dtype.kind == "O":
            frame[name] = column.astype(object).where(column != "", np.nan)
    return frame


def uses_reference_masks(case: Case) -> bool:
    """`fit = { reference_masks = true }` swaps our dropout generator for the reference's."""
    refuse_unknown(case.fit, ["reference_masks"], "fit option")
    return bool(case.fit.get("reference_masks"))


def weights_of(network: Any) -> Tensors:
    return {name: tensor.detach().numpy() for name, tensor in network.named_parameters()}


class RealMLPTracer:
    """Collects a fit. With dropout from two generators, only the initial weights can agree."""

    def __init__(self, case: Case) -> None:
        self.case = case
        self.is_exact = uses_reference_masks(case) or case.values.get("p_drop") == 0
        self._start: Trace = {}
        self._masks: list[np.ndarray] = []
        self._steps = 0

    @property
    def has_seen_the_start(self) -> bool:
        return self._steps > 2

    def before_step(self, weights: Callable[[], Tensors]) -> None:
        # The default schedule's first step has rate 0, so the second is the first to show.
        if self._steps == 0:
            self._start |= _staged("initial", weights())
        elif self._steps == 2 and self.is_exact:
            self._start |= _staged("step_2", weights())
        self._steps += 1

    def on_gradient(self, gradients: Callable[[], Tensors]) -> None:
        if self._steps == 1 and self.is_exact:
            self._start |= _staged("gradient_1", gradients())

    def on_mask(self, keep: np.ndarray) -> None:
        self._masks.append(keep.ravel())

    def trace(
        self,
        estimator: Any,
        losses: Sequence[float],
        validation_errors: Sequence[float],
        best_epoch: int,
        weights: Tensors,
    ) -> Trace:
        trace = dict(self._start)
        if self._masks:
            trace["dropout/masks"] = np.packbits(np.concatenate(self._masks))
        trace[LOSS_CURVE] = np.array(losses, np.float64)
        if validation_errors:
            trace["curve/validation_error"] = np.array(validation_errors, np.float64)
        trace |= {N_ITER: np.array(len(losses)), "end/best_epoch": np.array(best_epoch)}
        if self.is_exact:
            trace |= _staged("end", weights)
        X = table_of(self.case.data["X_test"])
        predict = estimator.predict_proba if self.case.is_classification else estimator.predict
        return trace | {PREDICTIONS: np.asarray(predict(X), np.float64).reshape(len(X), -1)}


def _staged(stage: str, tensors: Tensors) -> Trace:
    return {f"{stage}/{name}": _sample(tensors[name]) for name in sorted(tensors)}


def _sample(tensor: np.ndarray) -> np.ndarray:
    positions = np.linspace(0, tensor.size - 1, min(tensor.size, _MOST_VALUES)).round()
    return tensor.ravel()[positions.astype(int)]
