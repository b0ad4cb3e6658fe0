"""Copying a fitted model from scikit-learn's classes, and back into them."""

import copy
from dataclasses import asdict
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.base import is_classifier
from sklearn.neural_network._stochastic_optimizers import AdamOptimizer, SGDOptimizer
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils.validation import check_is_fitted

from mlp_parity.common.saving import predicting_subclass
from mlp_parity.mlp.estimators.classifier import MLPClassifier, labelling_of
from mlp_parity.mlp.estimators.hooks import HOOKS, refuse_overrides
from mlp_parity.mlp.estimators.regressor import MLPRegressor
from mlp_parity.mlp.estimators.state import (
    SKLEARN_STATE,
    architecture_of,
    keep_weights,
    layers_of,
    optimizer_so_far,
)
from mlp_parity.mlp.rules.architecture import hidden_sizes, pack
from mlp_parity.mlp.rules.optimizer import Moments, Solver

# For each of scikit-learn's optimisers: its name for each field of `Solver`, and of `Moments`.
_SETTINGS = {
    "adam": {"beta_1": "beta_1", "beta_2": "beta_2", "epsilon": "epsilon"},
    "sgd": {
        "rate": "learning_rate",
        "schedule": "lr_schedule",
        "momentum": "momentum",
        "nesterov": "nesterov",
        "power_t": "power_t",
    },
}
_MOMENTS = {"adam": {"first": "ms", "second": "vs"}, "sgd": {"first": "velocities"}}


def from_sklearn(fitted: Any, **params: Any) -> MLPRegressor | MLPClassifier:
    """Copy a fitted scikit-learn MLP, without training it again.

    The optimiser's state comes along, so `partial_fit` goes on exactly as scikit-learn's would.

    Parameters
    ----------
    fitted : sklearn.neural_network.MLPRegressor or sklearn.neural_network.MLPClassifier
        It may come from the pickle of an older release, or have had its weights assigned.
    **params
        Parameters to set on the copy, such as `engine`.

    Returns
    -------
    MLPRegressor or MLPClassifier
        Shares no array with `fitted`.

    Examples
    --------
    >>> from sklearn import neural_network
    >>> from mlp_parity import from_sklearn
    >>> theirs = neural_network.MLPClassifier(solver="lbfgs").fit([[0], [1]], ["a", "b"])
    >>> from_sklearn(theirs).predict([[1]]).tolist()
    ['b']
    """
    if not isinstance(fitted, neural_network.MLPRegressor | neural_network.MLPClassifier):
        raise TypeError(
            f"from_sklearn takes scikit-learn's MLPRegressor or MLPClassifier, got {type(fitted)}. "
            "From a Pipeline, pass its last step; from a search, its best_estimator_."
        )
    check_is_fitted(fitted, "coefs_")
    refuse_overrides(fitted, (*HOOKS, "predict", "predict_proba"))
    # `get_params` fails on an old pickle, which lacks the parameters that came later.
    theirs = copy.deepcopy(vars(fitted))
    kind = MLPClassifier if is_classifier(fitted) else MLPRegressor
    settings = {
        name: theirs[name] for name in _their_class(fitted)().get_params() if name in theirs
    }
    if theirs.get("loss") == "squared_loss":  # Its name before scikit-learn 1.0.
        settings.pop("loss", None)
    ours = kind(**settings | params)

    state = {name: theirs[name] for name in SKLEARN_STATE if name in theirs}
    state |= {"hidden_activation_": fitted.activation, "validation_loss_curve_": None}
    if kind is MLPClassifier:
        state["classes_"], state["_multilabel"] = labelling_of(fitted)
    ours._import_state(state)
    keep_weights(ours, architecture_of(ours), pack(*layers_of(ours)))
    if theirs.get("_optimizer") is not None and fitted.solver != "lbfgs":
        _take_optimizer(ours, theirs["_optimizer"])
    return ours


def to_sklearn(ours: Any) -> Any:
    if subclass := predicting_subclass(type(ours)):
        raise TypeError(f"{subclass} overrides predict, so scikit-learn's class would differ.")
    theirs = _their_class(ours)()
    names, architecture = theirs.get_params().keys(), architecture_of(ours)
    if architecture.output == "exp" and "loss" not in names:
        raise ValueError("A model with loss='poisson' needs scikit-learn 1.7 or later.")
    settings = {name: getattr(ours, name) for name in names}
    # What `set_params` has changed since the fit must not change the model.
    settings["activation"] = architecture.activation
    if hidden_sizes(ours.hidden_layer_sizes) != architecture.units[1:-1]:
        settings["hidden_layer_sizes"] = architecture.units[1:-1]
    if "loss" in names:
        settings["loss"] = "poisson" if architecture.output == "exp" else "squared_error"
    state = {name: value for name, value in ours._export_state().items() if name in SKLEARN_STATE}
    vars(theirs).update(copy.deepcopy(settings | state))

    theirs.n_layers_, theirs.n_outputs_ = len(architecture.units), architecture.units[-1]
    theirs.n_features_in_ = architecture.units[0]
    theirs._best_coefs, theirs._best_intercepts = theirs.coefs_, theirs.intercepts_
    if is_classifier(ours):
        classes, multilabel = labelling_of(ours)
        # Repeated, or the binarizer warns that so many classes look like a regression's target.
        labels = np.eye(len(classes), dtype=int) if multilabel else np.repeat(classes, 3)
        theirs._label_binarizer = LabelBinarizer().fit(labels)
    if hasattr(ours, "_solver"):
        _give_optimizer(ours, theirs)
    return theirs


def _their_class(estimator: Any) -> Any:
    return neural_network.MLPClassifier if is_classifier(estimator) else neural_network.MLPRegressor


def _take_optimizer(ours: Any, optimizer: Any) -> None:
    name = "sgd" if isinstance(optimizer, SGDOptimizer) else "adam"
    settings = {field: getattr(optimizer, theirs) for field, theirs in _SETTINGS[name].items()}
    rate = float(optimizer.learning_rate_init)
    ours._solver = asdict(Solver(name, rate, rate)) | settings
    flat = {field: pack(getattr(optimizer, each), []) for field, each in _MOMENTS[name].items()}
    flat.setdefault("second", np.zeros_like(flat["first"]))
    ours._moments = asdict(Moments(**flat, step=getattr(optimizer, "t", 0)))


def _give_optimizer(ours: Any, theirs: Any) -> None:
    solver, moments = optimizer_so_far(ours, pack(theirs.coefs_, theirs.intercepts_))
    kind = SGDOptimizer if solver.name == "sgd" else AdamOptimizer
    optimizer = theirs._optimizer = kind(theirs.coefs_ + theirs.intercepts_, solver.initial_rate)
    for field, name in _SETTINGS[solver.name].items():
        setattr(optimizer, name, getattr(solver, field))
    for field, name in _MOMENTS[solver.name].items():
        matrices, biases = architecture_of(ours).unpack(getattr(moments, field))
        setattr(optimizer, name, matrices + biases)
    if solver.name == "adam":
        optimizer.t = moments.step
