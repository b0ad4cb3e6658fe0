"""`train_residual_mlp`: `MLPRegressor`'s fit, returned as a Lightning module."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mlp_parity.common.frames import like_columns_of, names_as_text
from mlp_parity.common.params import parse_params
from mlp_parity.mlp.estimators.regressor import MLPRegressor
from mlp_parity.mlp.lit.module import SOLVER_SETTINGS, LitResidualRegressor
from mlp_parity.mlp.rules.architecture import pack


class _Default:
    """Marks a value in the signature, so that passing the same value counts as explicit."""

    plain: Any


def _default(value: Any) -> Any:
    return type("Default", (_Default, type(value)), {"plain": value})(value)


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

    An explicit argument beats its key in `params`, which beats the argument's default.

    Parameters
    ----------
    X_train : array-like, frame or sparse matrix of shape (rows, n_inputs)
        float32 gives a float32 module, and anything else float64.
    y_train : array-like of shape (rows,) or (rows, n_outputs)
        The targets.
    params : mapping
        Any of `MLPRegressor`'s parameters, as values or as MLflow's strings. A whole
        `get_params()` will do.
    n_outputs : int
        The number of columns of `y_train`.
    max_epochs : int, default=2000
        `max_iter`.
    patience : int, default=20
        `n_iter_no_change`.
    val_frac : float, default=0.1
        `validation_fraction`. Rows are held out only with `early_stopping` in `params`.
    engine : {"auto", "compiled", "torch", "lightning"}, default="auto"
        What does the arithmetic. All give the same model.
    **fit_arguments
        For `MLPRegressor.fit`, such as `sample_weight`, `X_val` and `y_val`, or `checkpoint`.

    Returns
    -------
    LitResidualRegressor
        The trained module, in eval mode, on the CPU.

    Examples
    --------
    >>> import numpy as np
    >>> from mlp_parity import predict, train_residual_mlp
    >>> X = np.random.default_rng(0).normal(size=(100, 3))
    >>> params = {"hidden_layer_sizes": "(8,)", "learning_rate_init": 0.05, "random_state": 0}
    >>> model = train_residual_mlp(X, X[:, :2], params, n_outputs=2)
    >>> bool(np.abs(predict(model, X) - X[:, :2]).mean() < 0.1)
    True
    """
    settings = parse_params(params, MLPRegressor().get_params())
    arguments = {
        "max_iter": max_epochs,
        "n_iter_no_change": patience,
        "validation_fraction": val_frac,
        "engine": engine,
    }
    for name, value in arguments.items():
        if isinstance(value, _Default):
            settings.setdefault(name, value.plain)
        else:
            settings[name] = value
    if fit_arguments.get("y_val") is not None:
        y_val = like_columns_of(y_train, fit_arguments["y_val"])
        fit_arguments["y_val"] = _targets(y_val, n_outputs, "y_val")
    y = _targets(y_train, n_outputs, "y_train")
    module = _as_module(MLPRegressor(**settings).fit(X_train, y, **fit_arguments))
    module.feature_names_in_ = names_as_text(X_train)
    return module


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
        **{name: getattr(fitted, name) for name in SOLVER_SETTINGS},
    )
    module.model.load_flat(weights)
    module.n_iter_ = fitted.n_iter_
    module.loss_curve_ = getattr(fitted, "loss_curve_", [])
    for name in ("validation_scores_", "best_validation_score_", "validation_loss_curve_"):
        setattr(module, name, getattr(fitted, name, None))
    return module.eval()
