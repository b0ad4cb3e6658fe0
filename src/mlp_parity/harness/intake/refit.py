"""Does scikit-learn arrive at a user's model again?"""

from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from mlp_parity.harness.families.mlp.tracer import layers_of, named_layers
from mlp_parity.harness.families.reference import quiet_and_interruptible
from mlp_parity.harness.goldens import npz
from mlp_parity.harness.goldens.differences import relative_errors, scale_of
from mlp_parity.harness.goldens.traces import Trace
from mlp_parity.harness.intake.draft import Draft
from mlp_parity.harness.intake.limits import IntakeError


def refuse_unless_reproduced(mlp: Any, draft: Draft, X: Any) -> None:
    """BLAS rounds rows and columns differently, and `X` may be a copy of what was fitted."""
    layouts = [X]
    if isinstance(X, np.ndarray):
        layouts += [
            each for each in (np.ascontiguousarray(X), np.asfortranarray(X)) if each is not X
        ]
    for rows in layouts:
        again = _fit(reference_of(mlp)(**draft.params), rows, draft.data)
        gap = distance(mlp, named_layers("end", layers_of(again)))
        if gap <= draft.exact_tolerance and again.n_iter_ == mlp.n_iter_:
            return
    raise IntakeError(
        f"Refitting does not reproduce this model: the weights differ by {gap:.1e} of their "
        f"scale, after {again.n_iter_} epochs for its {mlp.n_iter_}. {_likely_cause(mlp, again)}"
    )


def _fit(estimator: Any, X: Any, data: npz.Arrays) -> Any:
    weights = {name: array for name, array in data.items() if name == "sample_weight"}
    try:
        with quiet_and_interruptible():
            return estimator.fit(X, data["y_train"], **weights)
    except (ValueError, TypeError) as error:
        raise IntakeError(f"scikit-learn cannot fit this data again: {error}") from None


def _likely_cause(mlp: Any, again: Any) -> str:
    theirs, ours = (getattr(each, "loss_curve_", [np.nan]) for each in (mlp, again))
    if np.isclose(theirs[0], ours[0], rtol=1e-12, atol=0):
        return (
            "The first epoch agrees, so the data and seed are right. The model was trained further "
            "(warm_start, partial_fit), was changed after its fit, or amplifies the rounding of "
            "another machine. Fit it once more here, and freeze that."
        )
    return (
        "Pass the very rows, order, dtype and sample_weight that it was fitted on, with its scaler "
        "if it had one. It must come from one call of fit, and be unchanged since."
    )


def distance(mlp: Any, other: Trace) -> float:
    """The largest difference in the final weights, relative to each array's scale."""
    return max(
        float(relative_errors(array, other[name], scale_of(array)).max())
        if array.shape == other[name].shape
        else np.inf
        for name, array in named_layers("end", layers_of(mlp)).items()
    )


def reference_of(mlp: Any) -> Any:
    return MLPClassifier if isinstance(mlp, MLPClassifier) else MLPRegressor
