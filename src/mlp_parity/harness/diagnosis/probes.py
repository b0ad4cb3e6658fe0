"""The small synthetic problems that a port is run on. Each makes a few rules easy to see."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.neural_network import MLPRegressor

from mlp_parity.harness.families.reference import quiet_and_interruptible
from mlp_parity.harness.ports import reference_defaults

# No epoch gains this much, so the stopping epoch depends on the counting alone.
UNREACHABLE_TOL = 1e3

# Both leave a short last batch at the usual batch sizes, and a hold-out that rounds down or up.
_MANY_ROWS, _FEW_ROWS = 452, 101
# The widths all differ, so that a matrix's shape tells its place. Plain mse_loss happens to be
# right with two outputs, hence three.
_FEATURES, _HIDDEN, _WIDE, _OUTPUTS = 5, (12, 8), (64, 48), 3
_SEED = 7


@dataclass(frozen=True, eq=False)
class Probe:
    name: str
    X: np.ndarray
    y: np.ndarray
    params: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.params.get(key, reference_defaults()[key])

    def varied(self, name: str, **params: Any) -> Probe:
        return replace(self, name=name, params=self.params | params)

    def stream(self) -> np.random.RandomState:
        return np.random.RandomState(self["random_state"])

    @property
    def n_held_out(self) -> int:
        return math.ceil(self["validation_fraction"] * len(self.X)) if self["early_stopping"] else 0

    @functools.cached_property
    def reference(self) -> MLPRegressor:
        with quiet_and_interruptible():
            return MLPRegressor(**self.params).fit(self.X, self.y)


def _probe(name: str, rows: int, outputs: int = _OUTPUTS, **params: Any) -> Probe:
    rng = np.random.RandomState(rows)
    X = rng.normal(size=(rows, _FEATURES))
    y = np.sin(X @ rng.normal(size=(_FEATURES, outputs))) + 0.5 * rng.normal(size=(rows, outputs))
    # Unequal scales tell R² from the squared error, and from R² pooled over the outputs.
    y *= [4.0, 1.0, 0.5][:outputs]
    return Probe(name, X, y, {"random_state": _SEED, **params})


_SMALL: dict[str, Any] = {"hidden_layer_sizes": _HIDDEN, "activation": "tanh"}
_SURVEY: dict[str, Any] = {**_SMALL, "max_iter": 16, "n_iter_no_change": 99}

PENALTY = _probe(
    "a strong penalty",
    _MANY_ROWS,
    **_SMALL,
    alpha=3.0,
    learning_rate_init=0.01,
    max_iter=9,
    tol=UNREACHABLE_TOL,
    n_iter_no_change=4,
)
# Faint features give their weights gradients of the size of any likely epsilon.
EPSILON = replace(
    _probe("faint features", _MANY_ROWS, **_SMALL, alpha=1e-8, epsilon=3e-5, max_iter=8),
    X=PENALTY.X * [1, 1, 1e-4, 1e-7, 1e-9],
)
SETTINGS = PENALTY.varied(
    "other optimiser settings", learning_rate_init=0.004, beta_1=0.7, beta_2=0.8, batch_size=120
)
HOLD_OUT = PENALTY.varied("early stopping", early_stopping=True, activation="relu", alpha=0.1)
_SMOOTH = _probe(
    "a smooth validation curve",
    _FEW_ROWS,
    **_SURVEY,
    early_stopping=True,
    validation_fraction=0.25,
    learning_rate_init=0.008,
)
# These run to max_iter, and the probes that follow them are made from the curves that they show.
SURVEYS = (
    _SMOOTH,
    _SMOOTH.varied("a rough validation curve", learning_rate_init=0.12),
    _probe("a loss curve", _FEW_ROWS, **_SURVEY, alpha=2.0, batch_size=80, learning_rate_init=0.12),
)

PROBES = (
    PENALTY,
    EPSILON,
    SETTINGS,
    HOLD_OUT,
    *SURVEYS,
    _probe("default parameters", _FEW_ROWS, outputs=1, max_iter=3),
    _probe(
        "shuffle=False",
        _FEW_ROWS,
        hidden_layer_sizes=_WIDE,
        activation="tanh",
        shuffle=False,
        batch_size=40,
        max_iter=3,
    ),
    _probe(
        "activation='logistic'",
        _FEW_ROWS,
        hidden_layer_sizes=_WIDE,
        activation="logistic",
        batch_size=150,
        max_iter=3,
        random_state=_SEED + 1,
    ),
)
