"""scikit-learn's parameters, in the form in which `suite.toml` can hold them."""

from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import neural_network

from mlp_parity.common.params import parse_params, parse_value
from mlp_parity.harness.goldens.cases import Case
from mlp_parity.harness.intake.limits import MAX_WEIGHTS, IntakeError


def defaults(estimator: str) -> dict[str, Any]:
    # scikit-learn 1.6 has no `loss`; the recorder knows what to do about that.
    loss = {"loss": "squared_error"} if estimator == "MLPRegressor" else {}
    params = loss | getattr(neural_network, estimator)().get_params()
    return {name: plain(value) for name, value in params.items()}


def checked(params: Mapping[str, Any], estimator: str) -> dict[str, Any]:
    """Read MLflow's strings, and refuse a name that is unknown or a value that TOML lacks."""
    try:
        parsed = {name: plain(v) for name, v in parse_params(params, defaults(estimator)).items()}
    except ValueError as error:
        raise IntakeError(f"{error} The parameters are those of {estimator}.") from None
    for name, value in parsed.items():
        if name == "hidden_layer_sizes":
            valid = all(type(size) is int and size > 0 for size in _layers(value))
        else:
            valid = isinstance(value, int | float | str) or (name, value) == ("random_state", None)
        if not valid:
            raise IntakeError(f"{value!r} is not a value that {estimator} takes for {name}.")
    return parsed


def changed_in(network: Any, estimator: str) -> dict[str, Any]:
    """The parameters of a network that are not at their defaults, but for a seed that is none."""
    own = {
        name: value
        for name, default in defaults(estimator).items()
        if name != "verbose" and (value := plain(getattr(network, name, default))) != default
    }
    if not isinstance(own.get("random_state"), int):
        own.pop("random_state", None)
    return checked(own, estimator)


def for_function(params: Mapping[str, Any]) -> dict[str, Any]:
    """A case reads its strings as Python, which lets it hold what TOML lacks, such as None."""
    stored = {}
    for name, value in plain(dict(params)).items():
        is_native = isinstance(value, int | float) or (
            isinstance(value, str) and parse_value(value) == value
        )
        is_sizes = isinstance(value, list) and all(isinstance(each, int | float) for each in value)
        stored[name] = value if is_native or is_sizes else repr(value)
        if not isinstance(name, str) or parse_value(stored[name]) != value:
            raise IntakeError(
                f"params can hold numbers, text, None, lists and dicts, and {name!r} is {value!r}."
            )
    return stored


def plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range | np.ndarray):
        return [plain(item) for item in value]
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.item() if isinstance(value, np.generic) else value


def refuse_too_many_weights(networks: Sequence[Case]) -> None:
    count = 0
    for network in networks:
        X, y = network.data["X_train"], network.data["y_train"]
        n_outputs = len(np.unique(y)) if network.is_classification and y.ndim == 1 else y[0].size
        hidden = _layers(plain(network.values.get("hidden_layer_sizes", 100)))
        count += sum((a + 1) * b for a, b in pairwise([X.shape[1], *hidden, n_outputs]))
    if count > MAX_WEIGHTS:
        raise IntakeError(
            f"This model has {count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use smaller hidden_layer_sizes."
        )


def _layers(sizes: Any) -> list[Any]:
    return sizes if isinstance(sizes, list) else [sizes]
