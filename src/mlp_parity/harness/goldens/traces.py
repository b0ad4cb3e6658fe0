"""What a fit shows of itself."""

from dataclasses import dataclass

import numpy as np

from mlp_parity.harness.goldens.cases import Case

# Arrays named "stage/name", in the order in which the fit produced them:
#   any other stage  the start of the fit, such as "initial", "gradient_1" and "step_1"
#   "curve"          float64, one value an epoch, such as "curve/loss"
#   "horizon"        the weights at the horizon, for a fit that is not stable to its end
#   "end"            "end/n_iter", the final weights, and "end/predictions" on the held-out rows
#                    as (rows, outputs), which for a classifier are its probabilities
# Only the predictions are in every trace.
Trace = dict[str, np.ndarray]
PREDICTIONS = "end/predictions"
N_ITER = "end/n_iter"
LOSS_CURVE = "curve/loss"
# A prime, so that no row or column of a matrix folds onto itself.
_FOLDED_SIZE = 32_749


@dataclass(frozen=True)
class Recording:
    """A run of the reference.

    `horizon` is None if the fit can be matched exactly to its end. Otherwise it is the last epoch
    that can, and at 0 only the start can. `versions` names the reference first.
    """

    trace: Trace
    horizon: int | None
    versions: dict[str, str]


def stage_of(name: str) -> str:
    return name.partition("/")[0]


def is_start(name: str) -> bool:
    return stage_of(name) not in ("curve", "horizon", "end")


def folded(name: str, array: np.ndarray) -> np.ndarray:
    """A large array from the start of a fit as a few sums, in which every entry still counts.

    Whole, the start would make a golden six times the size of its model.
    """
    if array.size <= 4 * _FOLDED_SIZE or not name.startswith(("initial/", "gradient_", "step_")):
        return array
    return np.bincount(np.arange(array.size) % _FOLDED_SIZE, array.ravel()).astype(array.dtype)


def is_folded(array: np.ndarray) -> bool:
    return array.shape == (_FOLDED_SIZE,)


def targets_as_outputs(case: Case, y: np.ndarray) -> np.ndarray:
    """What a perfect model would predict, as (rows, outputs)."""
    if case.is_classification and y.ndim == 1:
        y = y[:, None] == np.unique(case.data["y_train"])
    return y.reshape(len(y), -1)


def held_out_error(case: Case, predictions: np.ndarray) -> np.ndarray:
    """RMSE for each output; for a classifier one RMSE over all of its probabilities."""
    squared = (predictions.astype(np.float64) - targets_as_outputs(case, case.data["y_test"])) ** 2
    return np.sqrt(np.atleast_1d(squared.mean(axis=None if case.is_classification else 0)))
