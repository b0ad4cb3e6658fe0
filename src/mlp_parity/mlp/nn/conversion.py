"""A fitted scikit-learn model, with the steps around its network, as one torch module."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import preprocessing
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted
from torch import nn

from mlp_parity.common.searches import chosen
from mlp_parity.mlp.estimators.adoption import from_sklearn
from mlp_parity.mlp.estimators.base import BaseMLP
from mlp_parity.mlp.nn.steps import (
    ColumnPicker,
    ColumnScale,
    Elementwise,
    FixedProjection,
    GapFiller,
    RawToUnits,
    SideBySide,
)

_ELEMENTWISE = ("log", "log1p", "log2", "log10", "exp", "expm1", "exp2", "sqrt", "square")
_HYPERBOLIC = ("sinh", "arcsinh", "tanh", "arctanh")


def to_torch(fitted: Any) -> nn.Module:
    """Copy a fitted model, with its scalers, into one module from raw rows to your units.

    The networks' weights are the module's parameters. What the other steps have learnt is in its
    buffers, so training it further leaves them as they are.

    Parameters
    ----------
    fitted : estimator
        scikit-learn's MLP or ours, alone or inside any nesting of `Pipeline`,
        `TransformedTargetRegressor`, `MultiOutputRegressor` and fitted searches. The steps may be
        `StandardScaler`, `MinMaxScaler`, `MaxAbsScaler`, `RobustScaler`, `PCA`, `SimpleImputer`,
        a feature selector, a function such as `np.log1p`, and a `ColumnTransformer` of these.

    Returns
    -------
    torch.nn.Module
        In eval mode and in the network's precision. It takes (rows, features), and gives `predict`
        as (rows, outputs), or for a classifier `predict_proba`.

    Raises
    ------
    ValueError
        If the model is not fitted, or holds any other step.

    Examples
    --------
    >>> import numpy as np
    >>> import torch
    >>> from sklearn.datasets import make_regression
    >>> from sklearn.neural_network import MLPRegressor
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from mlp_parity import to_torch
    >>> X, y = make_regression(100, 3, n_targets=2, random_state=0)
    >>> mlp = MLPRegressor(learning_rate_init=0.5, tol=1, random_state=0)
    >>> model = make_pipeline(StandardScaler(), mlp).fit(X, y)
    >>> module = to_torch(model)
    >>> np.allclose(module(torch.tensor(X)).detach(), model.predict(X))
    True
    """
    steps = _model(fitted)
    module = RawToUnits(steps, fitted.n_features_in_, getattr(fitted, "feature_names_in_", None))
    return module.to(next(steps.parameters()).dtype).eval()


def _model(model: Any) -> nn.Module:
    """Only these very classes: a subclass may compute anything."""
    model = chosen(model)
    kind = type(model)
    if kind is Pipeline:
        *front, last = (step for _, step in model.steps)
        return nn.Sequential(*map(_step, front), _model(last))
    if isinstance(model, BaseMLP):
        return model.to_torch()
    if kind in (MLPRegressor, MLPClassifier):
        return from_sklearn(model).to_torch()
    if kind not in (TransformedTargetRegressor, MultiOutputRegressor):
        raise _unknown(kind.__name__)
    check_is_fitted(model)
    if kind is MultiOutputRegressor:
        return SideBySide(map(_model, model.estimators_))
    return nn.Sequential(_model(model.regressor_), _step(model.transformer_, undo=True))


def _step(step: Any, undo: bool = False) -> nn.Module:
    """The step's `transform`, or with `undo` its `inverse_transform`."""
    kind = type(step)
    if step is None or (kind is str and step == "passthrough"):
        return nn.Identity()
    if kind is Pipeline:
        parts = [_step(part, undo) for _, part in step.steps]
        return nn.Sequential(*(reversed(parts) if undo else parts))
    if kind is preprocessing.FunctionTransformer:
        return _function(
            *((step.inverse_func, step.inv_kw_args) if undo else (step.func, step.kw_args))
        )
    if kind.__module__.startswith("sklearn."):
        check_is_fitted(step)
        if (module := _affine(step, undo)) is not None:
            return module
        if not undo and (module := _on_columns(step)) is not None:
            return module
    raise _unknown(kind.__name__)


def _affine(step: Any, undo: bool) -> nn.Module | None:
    match step:
        case preprocessing.StandardScaler():
            return ColumnScale(step.mean_ if step.with_mean else None, step.scale_, undo)
        case preprocessing.RobustScaler():
            return ColumnScale(step.center_, step.scale_, undo)
        case preprocessing.MaxAbsScaler():
            scale, limits = ColumnScale(None, step.scale_, undo), (-1, 1)
        case preprocessing.MinMaxScaler():
            scale, limits = ColumnScale(step.min_, step.scale_, not undo), step.feature_range
        case PCA():
            spread = np.sqrt(step.explained_variance_) if step.whiten else None
            parts = [
                ColumnScale(step.mean_, None, undo),
                FixedProjection(step.components_ if undo else step.components_.T),
                ColumnScale(None, spread, undo),
            ]
            return nn.Sequential(*(reversed(parts) if undo else parts))
        case _:
            return None
    clips = getattr(step, "clip", False) and not undo
    return nn.Sequential(scale, nn.Hardtanh(*limits)) if clips else scale


def _on_columns(step: Any) -> nn.Module | None:
    match step:
        case SelectorMixin():
            return ColumnPicker(step.get_support(indices=True))
        case SimpleImputer(add_indicator=False) if pd.isna(step.missing_values):
            values = step.statistics_.astype(float)
            return nn.Sequential(GapFiller(values), ColumnPicker(np.flatnonzero(~np.isnan(values))))
        case ColumnTransformer():
            return SideBySide(
                _branch(step, *each) for each in step.transformers_ if _gives(step, each[0])
            )
    return None


def _gives(whole: ColumnTransformer, name: str) -> bool:
    return whole.output_indices_[name].stop > whole.output_indices_[name].start


def _branch(whole: ColumnTransformer, name: str, step: Any, columns: Any) -> nn.Module:
    names = getattr(whole, "feature_names_in_", None)
    positions = pd.Series(np.arange(whole.n_features_in_), names)
    given = (columns.start, columns.stop) if isinstance(columns, slice) else np.ravel(columns)
    by_name = any(isinstance(each, str) for each in given)
    columns = columns if isinstance(columns, slice) else given
    picked = positions.loc[columns] if by_name else positions.iloc[columns]
    branch = nn.Sequential(ColumnPicker(picked.to_numpy()), _step(step))
    if (weight := (whole.transformer_weights or {}).get(name)) is not None:
        branch.append(ColumnScale(None, weight, undo=True))
    return branch


def _function(function: Any, arguments: Any) -> nn.Module:
    if function is None:
        return nn.Identity()
    name = getattr(function, "__name__", repr(function))
    if arguments or name not in _ELEMENTWISE + _HYPERBOLIC or function is not getattr(np, name):
        raise _unknown(f"the function {name}")
    return Elementwise(name)


def _unknown(name: str) -> ValueError:
    return ValueError(
        f"to_torch has no torch form for {name}. It takes an MLP with affine scalers around it: "
        "convert that part of the model, and apply the rest yourself."
    )
