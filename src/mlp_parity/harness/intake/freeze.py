"""Turning a fitted model, or the function that trains it, into a case."""

import copy
import os
import sys
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from inspect import isclass, isfunction
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator, is_classifier

from mlp_parity.harness.goldens.data import as_floats, is_frame
from mlp_parity.harness.intake import arrays, models
from mlp_parity.harness.intake.adding import add_case, already_there
from mlp_parity.harness.intake.draft import Draft
from mlp_parity.harness.intake.limits import IntakeError
from mlp_parity.harness.intake.params import for_function
from mlp_parity.harness.intake.place import Place, as_intake_error
from mlp_parity.harness.intake.receipt import Receipt
from mlp_parity.harness.intake.refit import as_reproducible, refuse_unless_trained_by_reference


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
    tolerances: Mapping[str, Any] | None = None,
    outputs: Sequence[str] | None = None,
    network_only: bool = False,
    reference: Any = None,
    params: Mapping[str, Any] | None = None,
    classifier: bool = False,
) -> Receipt:
    """Add the fit that gave `fitted` to a suite, with your own split.

    The case is the whole model, from raw rows to your units, and holds no pickle. Freezing the
    same model again changes nothing. If no fit can give the model again, since it had no seed or
    was trained further, its predictions are frozen in a case that declares the metric tier alone.

    Parameters
    ----------
    fitted : estimator, function, str or None
        scikit-learn's `MLPRegressor` or `MLPClassifier`, alone or inside any nesting of `Pipeline`,
        `TransformedTargetRegressor`, `MultiOutputRegressor` and fitted searches. With `reference`,
        the model that it trained or None. A function or "module:function" is the `reference`.
    X_train, y_train : array, DataFrame or sparse matrix
        Just what you passed to `fit`.
    X_test, y_test : array, DataFrame or sparse matrix
        The held-out rows, in the same form.
    suite : str
        The suite to make, or to add to.
    case : str
        The name of the new case.
    golden : path, default="golden"
        The folder of the suites.
    sample_weight : array of shape (rows,), optional
        The weights that the network was fitted with.
    tolerances : dict, optional
        Any of `rmse`, `unit`, `no_worse`, `metric` and `exact`, as in `suite.toml`. Without `rmse`
        or `metric`, the reference's spread over ten seeds gives a `metric`.
    outputs : list of str, optional
        The names of the outputs. By default, those of the columns of `y_train`.
    network_only : bool, default=False
        Keep the rows as the network saw them, and leave out the steps around it.
    reference : function or str, optional
        Record the golden from your own `train(X, y, params)`, which must be importable as
        "module:function". `mlp-parity check` then runs that code.
    params : dict, optional
        What `reference` is called with.
    classifier : bool, default=False
        Whether `reference` trains a classifier.

    Returns
    -------
    Receipt
        Prints as a summary. Its `case` and `golden` are what was stored.

    Raises
    ------
    ValueError
        If another case has the name, a step cannot be stored, or these rows do not give this
        model. Nothing is written then.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.neural_network import MLPRegressor
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from mlp_parity import freeze
    >>> X, y = make_regression(100, 3, random_state=0)
    >>> mlp = MLPRegressor(learning_rate_init=0.5, tol=1, random_state=0)
    >>> model = make_pipeline(StandardScaler(), mlp).fit(X[:80], y[:80])
    >>> freeze(model, X[:80], y[:80], X[80:], y[80:], suite="mine", case="first",
    ...        tolerances={"rmse": 0.5, "unit": "mm"})
    Added mine/first to ...
    """
    place, X, y = Place(Path(golden), suite, case), [X_train, X_test], [y_train, y_test]
    place.occupant()
    arrays.refuse_unless_alike(X, y)
    if isinstance(fitted, str) or isfunction(fitted) or isclass(fitted):
        fitted, reference = None, fitted
    if reference is None and (params is not None or classifier):
        raise IntakeError("params and classifier go with reference: a fitted model has its own.")
    if reference is not None and network_only:
        raise IntakeError("network_only goes with a scikit-learn model, and not with reference.")
    if not isinstance(tolerances, Mapping | None):
        raise IntakeError(f"tolerances must be a dict with keys such as rmse, got {tolerances!r}.")

    def completed(draft: Draft) -> Draft:
        names = [outputs] if isinstance(outputs, str) else outputs
        if names is None:
            names = arrays.output_names(arrays.column_names(y_train), draft.estimator)
        data = dict(draft.data)
        if sample_weight is not None:
            data["sample_weight"] = np.asarray(sample_weight, np.float64)
        return replace(draft, data=data, outputs=list(names), tolerances=tolerances or {})

    with _without_autologging():
        if reference is None:
            if network_only:
                fitted, X, y = _network_alone(fitted, X, y)
            draft, notes = as_reproducible(place, completed(_model_draft(fitted, X, y)), fitted, X)
        else:
            classifier = classifier or (isinstance(fitted, BaseEstimator) and is_classifier(fitted))
            draft, notes = completed(_function_draft(reference, params or {}, classifier, X, y)), []
            if fitted is not None:
                refuse_unless_trained_by_reference(place, draft, fitted)
        receipt = already_there(place, draft) or add_case(place, draft)
    notes += ["The case holds the rows as the network saw them."] if network_only else []
    return replace(
        receipt,
        features=arrays.column_names(X[0]) if is_frame(X[0]) else [],
        targets=arrays.column_names(y_train),
        notes=[*notes, *receipt.notes],
    )


def _without_autologging() -> AbstractContextManager[None]:
    """MLflow would log each of our fits, as a run of its own or over the user's."""
    if autologging := sys.modules.get("mlflow.utils.autologging_utils"):
        return autologging.disable_autologging()
    return nullcontext()


def _network_alone(fitted: Any, X: list[Any], y: list[Any]) -> tuple[Any, list[Any], list[Any]]:
    classify = is_classifier(_fitted_networks(fitted)[0])
    y_train = arrays.checked_targets("y_train", y[0], classify)
    y_test = arrays.checked_targets("y_test", y[1], classify)
    with as_intake_error():
        return models.down_to_the_network(fitted, copy.deepcopy(X), [y_train, y_test])


def _fitted_networks(fitted: Any) -> list[Any]:
    networks = models.networks_in(fitted)
    if not all(hasattr(network, "coefs_") for network in networks):
        raise IntakeError("The model is not fitted yet. Fit it first, or use `mlp-parity init`.")
    return networks


def _model_draft(fitted: Any, X: list[Any], y: list[Any]) -> Draft:
    networks, parts = _fitted_networks(fitted), models.taken_apart(fitted)
    features = arrays.column_names(X[0])
    seen = list(getattr(fitted, "feature_names_in_", features))
    if is_frame(X[0]) and seen != features:
        raise IntakeError(f"The model was fitted on the columns {seen}, not on {features}.")
    data = arrays.case_data(X, y, models.picks_columns(parts.model), is_classifier(networks[0]))
    rows = data["X_train"]
    if rows.ndim == 2 and rows.shape[1] != (n := getattr(fitted, "n_features_in_", rows.shape[1])):
        raise IntakeError(f"X_train has {rows.shape[1]} features, and the model takes {n}.")
    if "MultiOutputRegressor(" in parts.model:
        data |= {name: data[name].reshape(len(data[name]), -1) for name in ("y_train", "y_test")}
    taken_in = as_floats(rows[:1]) if parts.model else networks[0].coefs_[0]
    is_single = not is_frame(taken_in) and taken_in.dtype == np.float32
    fit: dict[str, Any] = {"dtype": "float32"} if is_single else {}
    fit |= {"sparse": True} if scipy.sparse.issparse(rows) else {}
    params = parts.params | ({} if models.are_seeded(networks) else {"random_state": 0})
    description = f"Frozen from a fitted {type(fitted).__name__}."
    return Draft(parts.estimator, params, data, description, fit, parts.model)


def _function_draft(
    function: Any, params: Mapping[str, Any], classify: bool, X: list[Any], y: list[Any]
) -> Draft:
    name = function
    if not isinstance(function, str):
        name = f"{function.__module__}:{getattr(function, '__qualname__', '<unnamed>')}"
    if name.startswith("__main__:") or "<" in name:
        raise IntakeError(
            f"`mlp-parity check` could not import {name}. Move the function to the top level of a "
            "module, such as my_model.py, and import it from there."
        )
    estimator = "Classifier" if classify else "Regressor"
    data = arrays.case_data(X, y, keep_columns=False, classify=classify)
    return Draft(estimator, for_function(params), data, f"Recorded from {name}.", reference=name)
