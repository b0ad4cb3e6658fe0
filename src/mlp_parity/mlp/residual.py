"""`train_residual_mlp`: `MLPRegressor`'s fit, returned as a Lightning module."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlp_parity.common.params import parse_params
from mlp_parity.mlp.estimators.regressor import MLPRegressor
from mlp_parity.mlp.lit.module import LitResidualRegressor
from mlp_parity.mlp.rules.architecture import pack

_SOLVER_PARAMS = (
    "solver",
    "learning_rate",
    "power_t",
    "momentum",
    "nesterovs_momentum",
    "beta_1",
    "beta_2",
    "epsilon",
)


class _Default:
    """Marks a value in the signature, so that passing the same value counts as explicit."""


def _default(value: Any) -> Any:
    return type("Default", (_Default, type(value)), {})(value)


_MAX_EPOCHS, _PATIENCE, _VAL_FRAC, _ENGINE = map(_default, (2000, 20, 0.1, "auto"))


def train_residual_mlp(
    X_train: Any,
    y_train: Any,
    params: Mapping[str, Any],
    n_outputs: int,
    max_epochs: int = _MAX_EPOCHS,
    patience: int = _PATIENCE,
    val_frac: float = _VAL_FRAC,
    *,
    engine: str = _ENGINE,
    **fit_arguments: Any,
) -> LitResidualRegressor:
    """Train the model of `MLPRegressor(max_iter=2000, n_iter_no_change=20, **params)`.

    `params` may hold MLflow's strings, or be a whole `get_params()`. An explicit argument beats a
    key in `params`, which beats the default. `fit_arguments`, such as `sample_weight`, go to
    `MLPRegressor.fit`. The module comes back in eval mode, on the CPU.
    """
    settings = parse_params(params, MLPRegressor().get_params())
    arguments = {
        "max_iter": max_epochs,
        "n_iter_no_change": patience,
        "validation_fraction": val_frac,
        "engine": engine,
    }
    for name, value in arguments.items():
        if not (isinstance(value, _Default) and name in settings):
            settings[name] = value
    if "y_val" in fit_arguments:
        fit_arguments["y_val"] = _targets(fit_arguments["y_val"], n_outputs, "y_val")
    y = _targets(y_train, n_outputs, "y_train")
    return _as_module(MLPRegressor(**settings).fit(X_train, y, **fit_arguments))


def _targets(y: Any, n_outputs: int, name: str) -> np.ndarray:
    y = np.asarray(y)
    if y.ndim not in (1, 2) or (y.shape[1] if y.ndim == 2 else 1) != n_outputs:
        raise ValueError(f"n_outputs is {n_outputs!r}, but {name} has shape {y.shape}.")
    return y.reshape(len(y)) if n_outputs == 1 else y


def _as_module(fitted: MLPRegressor) -> LitResidualRegressor:
    weights = pack(fitted.coefs_, fitted.intercepts_)
    seeded = isinstance(fitted.random_state, int | np.integer)
    module = LitResidualRegressor(
        fitted.n_features_in_,
        fitted.n_outputs_,
        [len(bias) for bias in fitted.intercepts_[:-1]],
        fitted.activation,
        fitted.alpha,
        fitted.learning_rate_init,
        fitted.batch_size_,
        random_state=fitted.random_state if seeded else np.random.RandomState(),
        dtype=weights.dtype,
        loss="poisson" if fitted.out_activation_ == "exp" else "squared_error",
        **{name: getattr(fitted, name) for name in _SOLVER_PARAMS},
    )
    module.model.load_flat(weights)
    module.n_iter_ = fitted.n_iter_
    module.loss_curve_ = getattr(fitted, "loss_curve_", [])
    for name in ("validation_scores_", "best_validation_score_", "validation_loss_curve_"):
        setattr(module, name, getattr(fitted, name, None))
    if hasattr(fitted, "feature_names_in_"):
        module.feature_names_in_ = fitted.feature_names_in_.tolist()
    return module.eval()
