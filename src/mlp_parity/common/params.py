"""Estimator parameters as people keep them: Python values, or the strings that MLflow logs."""

import ast
import difflib
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)|np\.(True|False)_")


def store_arguments(estimator: object, arguments: Mapping[str, Any]) -> None:
    """Keep a constructor's `locals()` as attributes of the same names."""
    for name, value in arguments.items():
        if name != "self":
            setattr(estimator, name, value)


def parse_params(params: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """Turn "(32, 32)", "False" and "None" back into values, and refuse an unknown key."""
    if not isinstance(params, Mapping):
        raise TypeError(f"params must be a dict, got {type(params).__name__}.")
    refuse_unknown(params, known, "parameter")
    return {name: parse_value(value) for name, value in params.items()}


def refuse_unknown(names: Iterable[str], known: Collection[str], what: str) -> None:
    """Raise a `ValueError` that names the first unknown name, and the nearest known one."""
    for name in names:
        if name not in known:
            nearest = difflib.get_close_matches(str(name), list(known), n=1)
            hint = (
                f"Did you mean {nearest[0]!r}?"
                if nearest
                else f"Known: {', '.join(sorted(known))}."
            )
            raise ValueError(f"Unknown {what} {name!r}. {hint}")


def parse_value(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value == "inf":
        return math.inf
    try:
        return ast.literal_eval(_NUMPY_SCALAR.sub(r"\1\2", value))
    except (ValueError, SyntaxError):
        return value
