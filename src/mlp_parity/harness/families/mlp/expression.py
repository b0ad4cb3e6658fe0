"""scikit-learn objects as the Python that builds them, which a suite can hold without a pickle.

The text is never executed. It is read node by node, and can name nothing but literals,
scikit-learn's estimators, splitters and scores, and NumPy's and SciPy's elementwise functions.
"""

import ast
import functools
import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import scipy.special
from sklearn import compose, feature_selection, model_selection, pipeline
from sklearn.base import BaseEstimator
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.utils import all_estimators

from mlp_parity.common.params import refuse_unknown

_MODULES = {"np": np, "special": scipy.special}
_SCORES = (
    "chi2",
    "f_classif",
    "f_regression",
    "r_regression",
    "mutual_info_classif",
    "mutual_info_regression",
)
_SPLITTERS = (model_selection.KFold, model_selection.StratifiedKFold, model_selection.ShuffleSplit)
_BUILDERS = (pipeline.make_pipeline, pipeline.make_union, compose.make_column_transformer, slice)
# These change no result. `memory` would also unpickle files, and `copy` overwrite the case's rows.
_LEFT_OUT = ("memory", "n_jobs", "verbose", "copy")


class NotStorableError(ValueError):
    """Only a pickle could store this."""


class Spelling(str):
    """Text that is an expression already."""


@functools.cache
def _names() -> dict[str, Any]:
    scores = [getattr(feature_selection, name) for name in _SCORES]
    others = {
        each.__name__: each for each in (*_BUILDERS, *_SPLITTERS, *scores, float, int, str, object)
    }
    return dict(all_estimators()) | others | {"nan": math.nan, "inf": math.inf}


def spell(value: Any) -> Spelling:
    """Return the expression for `value`; for an estimator, one that builds it unfitted."""
    match value:
        case Spelling():
            return value
        case np.generic():
            return spell(value.item())
        case None | bool() | int() | float() | str():
            text = repr(value)
        case tuple():
            text = f"({', '.join(map(spell, value))}{',' if len(value) == 1 else ''})"
        case list() | range():
            text = f"[{', '.join(map(spell, value))}]"
        case dict():
            text = f"{{{', '.join(f'{spell(key)}: {spell(item)}' for key, item in value.items())}}}"
        case slice():
            text = f"slice{spell((value.start, value.stop, value.step))}"
        case np.dtype():
            return spell(value.type)
        case _ if isinstance(value, (BaseEstimator, *_SPLITTERS)):
            return spell_estimator(value)
        case _ if hasattr(type(value), "tolist"):
            return spell(value.tolist())
        case _:
            text = _name_of(value)
    return Spelling(text)


def spell_estimator(estimator: Any, /, **replaced: Any) -> Spelling:
    """`replaced` stands in for the estimator's own parameters of those names."""
    name = _name_of(type(estimator))
    if name == "FrozenEstimator":
        raise NotStorableError("a FrozenEstimator, which was fitted elsewhere")
    changed = []
    for key, parameter in inspect.signature(type(estimator)).parameters.items():
        value = replaced.get(key, getattr(estimator, key))
        if key not in _LEFT_OUT and repr(value) != repr(parameter.default):
            # A generator's state is gone with the fit, so the step counts as unseeded.
            changed += [] if isinstance(value, np.random.RandomState) else [f"{key}={spell(value)}"]
    return Spelling(f"{name}({', '.join(changed)})")


def _name_of(value: Any) -> str:
    name = getattr(value, "__name__", "")
    if _names().get(name) is value:
        return name
    for prefix, module in _MODULES.items():
        if _is_elementwise(value) and getattr(module, name, None) is value:
            return f"{prefix}.{name}"
    raise NotStorableError(f"{name or type(value).__name__}, which is not scikit-learn's own")


def _is_elementwise(value: Any) -> bool:
    is_number_type = isinstance(value, type) and issubclass(value, np.number | np.bool_)
    return is_number_type or isinstance(value, np.ufunc)


def build(text: str, own: Mapping[str, Callable[..., Any]]) -> Any:
    """Return the object that `text` spells. A name in `own` is called, with or without `()`."""

    def read(node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value) if value is not ...:
                return value
            case ast.UnaryOp(ast.USub(), operand):
                return -read(operand)
            case ast.List(items):
                return [*map(read, items)]
            case ast.Tuple(items):
                return tuple(map(read, items))
            case ast.Dict(keys, values):
                return dict(zip(map(read, keys), map(read, values), strict=True))
            case ast.Name(name):
                refuse_unknown([name], _names() | dict(own), "name")
                return own[name]() if name in own else _names()[name]
            case ast.Attribute(ast.Name(module), name) if module in _MODULES:
                found = getattr(_MODULES[module], name, None)
                if _is_elementwise(found) or isinstance(found, float):
                    return found
            case ast.Call(function, arguments, keywords):
                named = {str(each.arg): read(each.value) for each in keywords}
                return _without_side_effects(callee(function)(*map(read, arguments), **named))
        raise ValueError(f"A model cannot hold `{ast.unparse(node) if node else '**'}`.")

    def callee(node: ast.expr) -> Any:
        match node:
            case ast.Name(name) if name in own:
                return own[name]
            case ast.Attribute(step, "set_output"):
                return read(step).set_output
        return read(node)

    try:
        return read(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, AttributeError) as error:
        raise ValueError(f"The model cannot be built: {error}") from None


def _without_side_effects(built: Any) -> Any:
    if isinstance(built, BaseEstimator):
        own = built.get_params(deep=False)
        built.set_params(**{key: None for key in ("memory", "n_jobs") if key in own})
    return built
