"""The synthetic problems that `twin.py` times."""

import math
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import neural_network

import mlp_parity


@dataclass(frozen=True)
class Problem:
    """`layout` is "array", "frame" or "sparse". With `classes`, it is a classification."""

    rows: int
    features: int
    hidden: tuple[int, ...]
    outputs: int = 1
    classes: int = 0
    dtype: str = "float64"
    layout: str = "array"
    weighted: bool = False
    params: dict[str, Any] = field(default_factory=dict)

    def __str__(self) -> str:
        notes = [f"{self.classes} classes"] * bool(self.classes)
        notes += [f"{self.outputs} outputs"] * (self.outputs > 1) + ["weights"] * self.weighted
        notes += [note for note in (self.dtype, self.layout) if note not in ("float64", "array")]
        for name, value in self.params.items():
            if value is not False and value not in ("relu", "adam", "auto"):
                plain = name if value is True else f"{name} {value}"
                notes.append(value if isinstance(value, str) else plain.replace("_", " "))
        return ", ".join([f"{self.rows:,} × {self.features:,}", str(self.hidden), *notes])

    @property
    def epochs(self) -> int:
        """As many as take scikit-learn very roughly a second, and at most its default of 200."""
        units = (self.features, *self.hidden, self.classes or self.outputs)
        weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(units))
        batch = self.params.get("batch_size", "auto")
        batch = min(200 if batch == "auto" else batch, self.rows)
        seconds_a_step = 1.5e-4 + weights * (1e-8 + 8e-11 * batch) + 4e-9 * batch * sum(units)
        return int(np.clip(1 / (seconds_a_step * math.ceil(self.rows / batch)), 2, 200))

    def data(self) -> dict[str, Any]:
        """Return the arguments of `fit`. The target is a smooth function of two projections."""
        rng = np.random.default_rng(0)
        if self.layout == "sparse":
            X = sparse.random(self.rows, self.features, 30 / self.features, "csr", random_state=rng)
        else:
            X = rng.standard_normal((self.rows, self.features), np.dtype(self.dtype))
        shape = (2, self.features, self.classes or self.outputs)
        first, second = (rng.normal(size=shape) / math.sqrt(self.features)).astype(self.dtype)
        y = np.sin(2 * (X @ first)) + np.tanh(X @ second) ** 2
        y += rng.normal(scale=0.05, size=y.shape)
        arguments = {
            "X": pd.DataFrame(np.asfortranarray(X)) if self.layout == "frame" else X,
            "y": y.argmax(axis=1) if self.classes else y.squeeze(),
        }
        if self.weighted:
            arguments["sample_weight"] = rng.uniform(0.5, 2, self.rows)
        return arguments

    def models(self) -> tuple[Any, Any]:
        """Return scikit-learn's estimator and ours, set to run every one of the same epochs."""
        name = "MLPClassifier" if self.classes else "MLPRegressor"
        params = {"max_iter": self.epochs, "n_iter_no_change": 1000, "random_state": 0}
        params |= {"hidden_layer_sizes": self.hidden, **self.params}
        return getattr(neural_network, name)(**params), getattr(mlp_parity, name)(**params)


SMALL_NETWORKS = [(16,), (32, 32), (100,), (64, 64), (128, 64, 32), (256, 256)]

# Where there is least to gain: large products, reading X, and fixed costs.
CORNERS = [
    Problem(20_000, 1000, (100,)),
    Problem(20_000, 1000, (16,), layout="frame"),
    Problem(200_000, 1000, (32,), classes=2, dtype="float32", params={"early_stopping": True}),
    Problem(5000, 784, (512, 256), classes=10, params={"solver": "sgd"}),
    Problem(3000, 100, (1024, 1024), dtype="float32", params={"activation": "tanh"}),
    Problem(20_000, 50, (256, 256), params={"batch_size": 4096}),
    Problem(2000, 50, (256, 256), params={"batch_size": 8}),
    Problem(300, 5, (8,), classes=3, params={"early_stopping": True}),
]

_LBFGS = {"solver": "lbfgs", "max_iter": 30}
LBFGS_AND_SPARSE = [
    Problem(300, 10, (100,), params=_LBFGS),
    Problem(5000, 3, (64, 64), params=_LBFGS),
    Problem(10_000, 1000, (100,), classes=5, params=_LBFGS),
    Problem(5000, 1000, (32,), layout="sparse"),
    Problem(5000, 20_000, (100,), classes=5, layout="sparse"),
    Problem(5000, 5000, (50,), classes=2, layout="sparse", params=_LBFGS),
]


def drawn(seed: int, count: int) -> list[Problem]:
    """Draw problems at random, so that nobody can have tuned for them."""
    rng = np.random.default_rng(seed)

    def size(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    def pick(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    problems = []
    for i in range(count):
        rows, classes = size(300, 200_000), pick(0, 0, 0, 2, 3, 10)
        params = {
            "activation": ("relu", "tanh", "logistic", "identity")[i % 4],
            "solver": pick("adam", "adam", "sgd"),
            "early_stopping": pick(False, False, True),
            "batch_size": pick("auto", "auto", "auto", 32, 256),
        }
        problems.append(
            Problem(
                rows,
                features=size(2, 1000),
                hidden=tuple(size(8, 512) for _ in range(pick(1, 1, 2, 2, 3))),
                outputs=1 if classes else pick(1, 1, 3),
                classes=classes,
                dtype=pick("float64", "float64", "float32"),
                layout=pick("array", "array", "frame"),
                weighted=pick(False, False, True),
                params=params,
            )
        )
    return problems
