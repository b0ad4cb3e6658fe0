"""The parameters that both estimators take, and the values that each may have."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils._param_validation import HasMethods, Interval, Options, StrOptions

from mlp_parity.mlp.engines import ENGINES
from mlp_parity.mlp.rules.architecture import HIDDEN_ACTIVATIONS
from mlp_parity.mlp.rules.optimizer import SCHEDULES

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NOT_NEGATIVE = Interval(Real, 0, None, closed="left")
_BELOW_ONE = Interval(Real, 0, 1, closed="left")

SHARED_CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", _COUNT],
    "activation": [StrOptions(set(HIDDEN_ACTIVATIONS))],
    "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
    "learning_rate": [StrOptions(set(SCHEDULES))],
    "batch_size": [StrOptions({"auto"}), _COUNT],
    "n_iter_no_change": [_COUNT, Options(Real, {math.inf})],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    "engine": [StrOptions({"auto", *ENGINES})],
    "device": [str, HasMethods("__enter__")],  # a torch.device, without importing torch
    "trainer_params": [dict, None],
    "max_iter": [_COUNT],
    "max_fun": [_COUNT],
    "learning_rate_init": [_POSITIVE],
    "epsilon": [_POSITIVE],
    "alpha": [_NOT_NEGATIVE],
    "power_t": [_NOT_NEGATIVE],
    "tol": [_NOT_NEGATIVE],
    "validation_fraction": [_BELOW_ONE],
    "beta_1": [_BELOW_ONE],
    "beta_2": [_BELOW_ONE],
    "dropout": [_BELOW_ONE],
    "shuffle": ["boolean"],
    "warm_start": ["boolean"],
    "nesterovs_momentum": ["boolean"],
    "early_stopping": ["boolean"],
    "progress_bar": ["boolean"],
}


@dataclass(repr=False, eq=False)
class Parameters:
    """scikit-learn 1.9's parameters with its defaults, then ours. The constructor only stores."""

    loss: str | Callable[..., Any] = "squared_error"
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: int | np.random.RandomState | None = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: float = 0.0
    engine: str = "auto"
    device: Any = "cpu"
    progress_bar: bool = False
    trainer_params: dict[str, Any] | None = None
