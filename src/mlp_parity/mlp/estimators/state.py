"""An estimator's fitted state: the list of it, and the plain functions that read and set it.

The exceptions are what checking the input learns: the columns, the classes and the engine.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import is_dataclass
from typing import Any

import numpy as np

from mlp_parity.mlp.job import TwinJob
from mlp_parity.mlp.lbfgs import Minimum
from mlp_parity.mlp.rules.architecture import Architecture
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import DivergenceError, History
from mlp_parity.mlp.run import TwinRun

# All that a fit leaves. Users rebuild and reset models by assigning to scikit-learn's attributes,
# so none of those has a second copy, and whatever is ours alone may be absent.
SKLEARN_STATE = (
    "coefs_",
    "intercepts_",
    "out_activation_",
    "n_layers_",
    "n_outputs_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "n_iter_",
    "t_",
    "loss_",
    "loss_curve_",
    "best_loss_",
    "validation_scores_",
    "best_validation_score_",
    "_no_improvement_count",
)
OWN_STATE = (
    "hidden_activation_",  # `set_params(activation=…)` must not change a fitted model.
    "engine_",
    "batch_size_",
    "validation_loss_curve_",
    "_column_names",
    "_multilabel",
    "_solver",  # The fields of `Solver` and `Moments`, from which `partial_fit` goes on.
    "_moments",
)


def layers_of(model: Any) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Return the matrices and the biases as float arrays, whatever a user has put there."""
    # As in scikit-learn, a lower `n_layers_` cuts the network short.
    used = slice(getattr(model, "n_layers_", len(model.coefs_) + 1) - 1)
    return (
        [_as_floats(matrix) for matrix in model.coefs_[used]],
        [_as_floats(bias).ravel() for bias in model.intercepts_[used]],
    )


def hidden_activation_of(model: Any) -> str:
    return getattr(model, "hidden_activation_", model.activation)


def architecture_of(model: Any) -> Architecture:
    matrices = layers_of(model)[0]
    units = (len(matrices[0]), *(matrix.shape[1] for matrix in matrices))
    return Architecture(units, hidden_activation_of(model), model.out_activation_)


def optimizer_so_far(model: Any, weights: np.ndarray) -> tuple[Solver, Moments]:
    moments, kept = Moments.at_rest(weights), model._moments
    if kept["first"].shape == weights.shape:  # Or else a user has assigned another network.
        moments.first[:], moments.second[:] = kept["first"], kept["second"]
        moments.step = kept["step"]
    return Solver(**model._solver), moments


def history_so_far(model: Any) -> History:
    """The curves are not copied, which would make a loop of `partial_fit` quadratic."""

    def kept(name: str, default: Any) -> Any:
        value = getattr(model, name, None)
        if isinstance(value, np.ndarray):
            return value.tolist()
        return default if value is None else value

    return History(
        losses=kept("loss_curve_", []),
        validation_losses=kept("validation_loss_curve_", []),
        validation_scores=kept("validation_scores_", []),
        best_loss=kept("best_loss_", math.inf),
        best_score=kept("best_validation_score_", -math.inf),
        stalled_epochs=kept("_no_improvement_count", 0),
        rows_seen=kept("t_", 0),
    )


def keep_minimum(model: Any, job: TwinJob, minimum: Minimum) -> None:
    keep_weights(model, job.architecture, minimum.weights)
    model.n_iter_, model.loss_ = minimum.n_iter, minimum.loss
    model.t_ = getattr(model, "t_", 0)
    model.batch_size_ = len(job.table)
    forget(model, "_solver", "_moments")


def keep_run(model: Any, run: TwinRun) -> None:
    history, early_stopping = run.history, run.rule.early_stopping
    keep_weights(model, run.job.architecture, run.final_weights())
    model._solver, model._moments = vars(run.job.solver), vars(run.job.moments)
    model.n_iter_, model.loss_ = run.epoch, history.losses[-1]
    model.t_ = history.rows_seen
    model.batch_size_ = run.plan.batch_size
    model.loss_curve_ = history.losses
    model.best_loss_ = None if early_stopping else history.best_loss
    model.validation_scores_ = history.validation_scores if early_stopping else None
    model.best_validation_score_ = history.best_score if early_stopping else None
    model.validation_loss_curve_ = history.validation_losses or None
    model._no_improvement_count = history.stalled_epochs


def keep_weights(model: Any, architecture: Architecture, weights: np.ndarray) -> None:
    if not np.isfinite(weights).all():
        raise DivergenceError("in its last step")
    keep_shape(model, architecture)
    model.coefs_, model.intercepts_ = architecture.unpack(weights)


def keep_shape(model: Any, architecture: Architecture) -> None:
    model.n_features_in_, model.n_outputs_ = architecture.units[0], architecture.units[-1]
    model.n_layers_ = len(architecture.units)
    model.hidden_activation_, model.out_activation_ = architecture.activation, architecture.output


def forget(model: Any, *names: str) -> None:
    for name in names:
        model.__dict__.pop(name, None)


@contextmanager
def unchanged_on_error(model: Any) -> Iterator[None]:
    before = vars(model).copy()
    try:
        yield
    except BaseException as error:
        kept_progress = isinstance(error, KeyboardInterrupt) and (
            vars(model).get("coefs_", before.get("coefs_")) is not before.get("coefs_")
        )
        if not kept_progress:
            model.__dict__ = before
        raise


def exported(model: Any) -> dict[str, Any]:
    state = {name: value for name, value in vars(model).items() if _is_learnt(name)}
    state["coefs_"], state["intercepts_"] = layers_of(model)
    return state


def restore(model: Any, state: dict[str, Any]) -> None:
    vars(model).update(each for each in upgraded(state).items() if _is_learnt(each[0]))


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Version 0.1.0 kept a second copy of the curves, and pickled three objects for dicts."""
    state = dict(state)
    for name in ("_history", "_solver", "_moments"):
        if is_dataclass(state.get(name)):
            state[name] = vars(state[name])
    if "_history" in state:
        state["_no_improvement_count"] = state.pop("_history")["stalled_epochs"]
    return state


def _as_floats(values: Any) -> np.ndarray:
    if type(values) is not np.ndarray:
        values = values.toarray() if hasattr(values, "toarray") else np.asarray(values)
    return values if values.dtype.char in "fd" else values.astype(np.float64)


def _is_learnt(name: str) -> bool:
    """A subclass's own fitted attributes count too."""
    return name in SKLEARN_STATE + OWN_STATE or (name.endswith("_") and not name.startswith("_"))
