"""Turning a fitted scikit-learn model into a case."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from mlp_parity.harness.intake import params as parameters
from mlp_parity.harness.intake.adding import Place, add_case
from mlp_parity.harness.intake.draft import Draft
from mlp_parity.harness.intake.limits import IntakeError, refuse_too_many_values
from mlp_parity.harness.intake.receipt import Receipt
from mlp_parity.harness.intake.refit import distance, reference_of, refuse_unless_reproduced


def freeze(
    fitted: Any,
    X_train: Any,
    y_train: Any,
    X_test: Any,
    y_test: Any,
    *,
    suite: str,
    case: str,
    golden: str | os.PathLike[str] = "golden",
    sample_weight: Any = None,
) -> Receipt:
    """Add the fit that gave `fitted` to a suite, with your own split.

    `fitted` is scikit-learn's `MLPRegressor` or `MLPClassifier`, or a `Pipeline` that ends in one.
    Pass the data as you passed it to `fitted.fit`: the case keeps what the network saw.

    Raises `ValueError`, and writes nothing, if the case exists or if scikit-learn does not arrive
    at the same weights again.
    """
    place = Place(Path(golden), suite, case)
    place.refuse_unless_free()
    transformers, mlp = _taken_apart(fitted)
    features, targets = _column_names(X_train), _column_names(y_train)
    for name, train, test in (("X", X_train, X_test), ("y", y_train, y_test)):
        if hasattr(train, "columns") and _column_names(test) not in ([], _column_names(train)):
            raise IntakeError(f"{name}_test must have the columns of {name}_train, in that order.")
    seen = list(getattr(fitted, "feature_names_in_", features))
    if features and not transformers and features != seen:
        raise IntakeError(f"The model was fitted on the columns {seen}, not on {features}.")

    X, X_held_out = (
        _features(name, rows, transformers, mlp)
        for name, rows in (("X_train", X_train), ("X_test", X_test))
    )
    data = {
        "X_train": _dense(X),
        "y_train": _targets("y_train", y_train, X, mlp),
        "X_test": _dense(X_held_out),
        "y_test": _targets("y_test", y_test, X_held_out, mlp),
    }
    if data["y_test"].shape[1:] != data["y_train"].shape[1:]:
        raise IntakeError("y_train and y_test must have the same number of columns.")
    has_labels = isinstance(mlp, MLPClassifier) and data["y_test"].ndim == 1
    if has_labels and set(data["y_test"].tolist()).isdisjoint(data["y_train"].tolist()):
        raise IntakeError("y_test has none of the labels of y_train. Write them alike.")
    if sample_weight is not None:
        data["sample_weight"] = np.asarray(sample_weight, np.float64)

    draft = _draft(mlp, X, data, transformers)
    draft.refuse_past_limits()
    refuse_unless_reproduced(mlp, draft, X)
    receipt = add_case(place, draft)
    notes = [f"The case holds the rows after {_names(transformers)}."] if transformers else []
    if distance(mlp, receipt.golden.trace) > draft.exact_tolerance:
        notes.append(
            "scikit-learn reproduced your model, but this fit amplifies rounding so much that the "
            "memory layout of X changes its last epochs. The golden is the fit in row-major order."
        )
    features = [] if transformers and len(features) != X.shape[1] else features
    return replace(receipt, features=features, targets=targets, notes=notes)


def _taken_apart(fitted: Any) -> tuple[list[Any], Any]:
    transformers = []
    while isinstance(fitted, Pipeline):
        *front, fitted = (step for _, step in fitted.steps)
        transformers += [step for step in front if hasattr(step, "transform")]
    if not isinstance(fitted, MLPRegressor | MLPClassifier):
        kind = f"{type(fitted).__module__}.{type(fitted).__name__}"
        hint = " Pass its best_estimator_." if hasattr(fitted, "best_estimator_") else ""
        raise IntakeError(
            "Goldens come from scikit-learn alone: freeze takes its MLPRegressor or MLPClassifier, "
            f"or a Pipeline that ends in one, and this is a {kind}.{hint}"
        )
    if not hasattr(fitted, "coefs_"):
        raise IntakeError("The model is not fitted yet. Fit it first, or use `mlp-parity init`.")
    if not isinstance(fitted.random_state, int | np.integer):
        raise IntakeError(
            f"The model has random_state={fitted.random_state!r}, so nothing can reproduce it. "
            "Fit it again with an integer, such as random_state=0."
        )
    return transformers, fitted


def _features(name: str, X: Any, transformers: list[Any], mlp: Any) -> Any:
    """The rows as the network saw them: in its dtype, and in their own memory layout."""
    refuse_too_many_values(int(np.prod(np.shape(X))), name)
    try:
        for transformer in transformers:
            X = transformer.transform(X)
        X = check_array(X, accept_sparse=["csr", "csc"], dtype=mlp.coefs_[0].dtype, input_name=name)
    except (ValueError, TypeError) as error:
        raise IntakeError(f"{name}: {error}") from None
    if X.shape[1] != (expected := len(mlp.coefs_[0])):
        raise IntakeError(f"{name} has {X.shape[1]} features, and the model takes {expected}.")
    refuse_too_many_values(X.shape[0] * X.shape[1], name)
    return X


def _targets(name: str, y: Any, X: Any, mlp: Any) -> np.ndarray:
    dtype = None if isinstance(mlp, MLPClassifier) else "numeric"
    try:
        y = _dense(check_array(y, accept_sparse=True, ensure_2d=False, dtype=dtype))
    except (ValueError, TypeError) as error:
        raise IntakeError(f"{name}: {error}") from None
    if y.dtype == object:
        y = np.array(y.tolist())
    if y.dtype == object:
        raise IntakeError(f"{name} must hold numbers or text, with no gaps.")
    if len(y) != X.shape[0]:
        raise IntakeError(f"{name} has {len(y)} rows, and X{name[1:]} has {X.shape[0]}.")
    return y[:, 0] if y.shape[1:] == (1,) else y


def _draft(mlp: Any, X: Any, data: dict[str, np.ndarray], transformers: list[Any]) -> Draft:
    estimator = reference_of(mlp).__name__
    changed = {
        name: value
        for name, default in parameters.defaults(estimator).items()
        if name != "verbose" and (value := parameters.plain(getattr(mlp, name, default))) != default
    }
    fit: dict[str, Any] = {"dtype": "float32"} if X.dtype == np.float32 else {}
    fit |= {"sparse": True} if scipy.sparse.issparse(X) else {}
    behind = f", behind {_names(transformers)}" if transformers else ""
    description = f"Frozen from a fitted {estimator}{behind}."
    return Draft(estimator, parameters.checked(changed, estimator), data, description, fit)


def _dense(array: Any) -> np.ndarray:
    return array.toarray() if scipy.sparse.issparse(array) else array


def _column_names(table: Any) -> list[str]:
    return [str(name) for name in getattr(table, "columns", ())]


def _names(transformers: list[Any]) -> str:
    return " and ".join(type(each).__name__ for each in transformers)
