"""Does the reference arrive at a user's model again?"""

import copy
import math
import warnings
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from mlp_parity.harness.families import family_of
from mlp_parity.harness.families.mlp.tracer import layers_of, named_layers
from mlp_parity.harness.families.mlp.wrappers import side_by_side, whole_model
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.goldens.data import FROZEN, is_frame
from mlp_parity.harness.goldens.differences import relative_errors, scale_of
from mlp_parity.harness.goldens.tolerances import FLOAT32_EXACT
from mlp_parity.harness.goldens.traces import LOSS_CURVE, N_ITER, PREDICTIONS, Trace
from mlp_parity.harness.intake.adding import exact_tolerance, rehearsed
from mlp_parity.harness.intake.draft import Draft
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.models import are_seeded, networks_in
from mlp_parity.harness.intake.place import Place, as_intake_error

_IN_ANOTHER_LAYOUT = (
    "scikit-learn reproduced your model, but this fit amplifies rounding so much that the memory "
    "layout of the data changes its last epochs. The golden is the fit in row-major order."
)


def as_reproducible(
    place: Place, draft: Draft, fitted: Any, X_given: list[Any]
) -> tuple[Draft, list[str]]:
    """Return the draft that stands for the user's model, and what to tell them about it.

    Where no fit can give the model again, the draft holds its predictions instead. Where the fault
    is more likely in the rows that were passed, it is refused.
    """
    case, networks = rehearsed(place, draft), networks_in(fitted)
    predictions = _predictions(fitted, X_given[1], case.is_classification)
    if not are_seeded(networks):
        return _frozen(draft, networks, predictions, "has no integer random_state")
    theirs = side_by_side(
        [
            named_layers("end", layers_of(each)) | {N_ITER: np.array(each.n_iter_)}
            for each in networks
        ]
    )
    layouts = product(_layouts(case.data["y_train"]), _layouts(case.data["X_train"], X_given[0]))
    for attempt, (y, X) in enumerate(layouts):
        again = _replay(replace(case, data=case.data | {"X_train": X, "y_train": y}))
        gap = max(_distance(array, again.get(name)) for name, array in theirs.items())
        if gap <= exact_tolerance(again):
            _refuse_other_predictions(predictions, again, "A step was changed after the fit.")
            return draft, [_IN_ANOTHER_LAYOUT] if attempt else []
    if cause := _cause_in_the_model(case, networks, again):
        return _frozen(draft, networks, predictions, cause)
    steps = (
        " If a step was fitted on other rows, as a scaler on the whole table, fit the model again "
        "in one call, or pass network_only=True."
    )
    raise IntakeError(
        f"Refitting does not reproduce this model: the weights differ by {gap:.1e} of their "
        f"scale, after {again[N_ITER]} epochs for its {theirs[N_ITER]}. Pass the very rows, order, "
        "dtype and sample_weight that it was fitted on, with its scaler if it had one. Its "
        f"parameters must be unchanged since.{steps if case.model else ''}"
    )


def refuse_unless_trained_by_reference(place: Place, draft: Draft, fitted: Any) -> None:
    from mlp_parity.harness.families.function.tracer import held_out_predictions

    case = rehearsed(place, draft)
    advice = (
        f"Pass the rows and params that {draft.reference} was called with, and seed it from "
        "params. With None for the model, the golden is a new fit."
    )
    with as_intake_error():
        _refuse_other_predictions(held_out_predictions(fitted, case), _replay(case), advice)


def _predictions(fitted: Any, X: Any, classify: bool) -> np.ndarray:
    """On a copy, since a step with `copy=False` overwrites its input."""
    with as_intake_error("X_test: "), warnings.catch_warnings(action="ignore"):
        predictions = (fitted.predict_proba if classify else fitted.predict)(copy.deepcopy(X))
    return np.asarray(predictions).reshape(len(predictions), -1)


def _refuse_other_predictions(predictions: np.ndarray, again: Trace, advice: str) -> None:
    """The user's own held-out rows may be in float32, whatever the model is."""
    if (gap := _distance(predictions, again[PREDICTIONS])) > FLOAT32_EXACT:
        raise IntakeError(
            f"Refitting does not reproduce this model: the predictions differ by {gap:.1e} of "
            f"their scale. {advice}"
        )


def _layouts(stored: Any, given: Any = None) -> list[Any]:
    """BLAS rounds rows and columns differently, and `given` may be a copy of what was fitted."""
    if isinstance(stored, np.ndarray):
        return [stored] if stored.flags.f_contiguous else [stored, np.asfortranarray(stored)]
    if is_frame(stored):
        return [stored, given] if isinstance(given, pd.DataFrame) else [stored]
    return [stored, scipy.sparse.csr_matrix(given)]


def _replay(case: Case) -> Trace:
    with as_intake_error("The reference cannot fit this data again: "):
        return family_of(case).recorder.replay(case, 0)


def _distance(array: np.ndarray, other: np.ndarray | None) -> float:
    if other is None or other.shape != array.shape:
        return math.inf
    return float(relative_errors(array, other, scale_of(array)).max())


def _cause_in_the_model(case: Case, networks: list[Any], again: Trace) -> str:
    if any(map(_was_trained_further, networks)):
        return "was trained further (warm_start, partial_fit)"
    first_loss = getattr(networks[0], "loss_curve_", [np.nan])[0]
    if np.isclose(first_loss, again[LOSS_CURVE][0], rtol=1e-12, atol=0):
        return "starts as a new fit does, but was trained otherwise or elsewhere, or changed since"
    reseeded = case.with_params(random_state=case.values.get("random_state", 0) ^ 1)
    ours, other = (whole_model(each).networks[0].data["X_train"] for each in (case, reseeded))
    if ours.shape != other.shape or abs(ours - other).max() > 0:
        return "has a step that draws random numbers without a random_state"
    return ""


def _was_trained_further(network: Any) -> bool:
    if network.solver == "lbfgs":
        return network.warm_start
    return len(getattr(network, "loss_curve_", ())) > network.n_iter_


def _frozen(
    draft: Draft, networks: list[Any], predictions: np.ndarray, cause: str
) -> tuple[Draft, list[str]]:
    """The case's own fit is the nearest that one call of `fit` can come."""
    params, first = dict(draft.params), networks[0]
    if first.solver != "lbfgs" and _was_trained_further(first):
        passes = math.ceil(first.t_ / len(draft.data["y_train"]))
        params["max_iter"] = len(first.loss_curve_) if first.early_stopping else passes
    note = (
        f"The model {cause}, so no fit can give it again. Its predictions are frozen, and the case "
        "declares the metric tier alone, which shows only a similar held-out error."
    )
    data = draft.data | {FROZEN: predictions}
    return replace(draft, params=params, data=data, metric_only=True), [note]
