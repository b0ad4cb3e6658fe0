"""scikit-learn's parameters, in the form in which `suite.toml` can hold them."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn import neural_network

from mlp_parity.common.params import parse_params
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


def plain(value: Any) -> Any:
    if isinstance(value, list | tuple | range | np.ndarray):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def refuse_too_many_weights(params: Mapping[str, Any], n_inputs: int, n_outputs: int) -> None:
    sizes = [n_inputs, *_layers(params.get("hidden_layer_sizes", 100)), n_outputs]
    if (count := sum((a + 1) * b for a, b in pairwise(sizes))) > MAX_WEIGHTS:
        raise IntakeError(
            f"This network has {count:,} weights, and the limit is {MAX_WEIGHTS:,}. "
            "Use smaller hidden_layer_sizes."
        )


def _layers(sizes: Any) -> list[Any]:
    return sizes if isinstance(sizes, list) else [sizes]
