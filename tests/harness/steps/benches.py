"""Small cases on scikit-learn's own tables, recorded once a process."""

from functools import cache

import numpy as np
from sklearn import datasets

from tests.ports.planted import Bench, make_case

SMALL = {"hidden_layer_sizes": (12, 8), "max_iter": 27, "n_iter_no_change": 30, "batch_size": 128}
EARLY = SMALL | {"early_stopping": True, "learning_rate_init": 0.05, "n_iter_no_change": 6}
WHOLE = (
    "TransformedTargetRegressor("
    "make_pipeline(StandardScaler(), network), transformer=StandardScaler())"
)


def standard(values):
    return (values - values.mean(axis=0)) / values.std(axis=0)


@cache
def bench(name):
    X, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    Z, z = standard(X), standard(y)
    rng = np.random.default_rng(0)
    cancer, sick = datasets.load_breast_cancer(return_X_y=True)
    wine, grape = datasets.load_wine(return_X_y=True)
    labels = np.column_stack([z > 0, Z[:, 0] > 0, Z[:, 2] > 1]).astype(int)
    sgd = SMALL | {"solver": "sgd", "learning_rate_init": 0.01}
    cases = {
        "scaled": lambda: make_case(Z, z, SMALL | {"alpha": 0.01}),
        "raw": lambda: make_case(X, y, SMALL),
        "raw tanh": lambda: make_case(
            X, y, SMALL | {"activation": "tanh", "learning_rate_init": 0.03, "max_iter": 150}
        ),
        "early": lambda: make_case(Z, z, EARLY),
        "two outputs": lambda: make_case(Z, np.column_stack([z, Z[:, 0] ** 2]), EARLY),
        "sgd": lambda: make_case(Z, z, sgd),
        "adaptive": lambda: make_case(
            Z,
            z,
            sgd | {"learning_rate": "adaptive", "n_iter_no_change": 1, "tol": 0.01, "max_iter": 99},
        ),
        "lbfgs": lambda: make_case(Z, z, SMALL | {"solver": "lbfgs", "max_iter": 300}),
        "float32": lambda: make_case(Z, z, SMALL, dtype="float32"),
        "weights": lambda: make_case(Z, z, EARLY, weight=rng.integers(1, 5, len(y)) / 2),
        "binary": lambda: make_case(
            cancer, sick, EARLY | {"learning_rate_init": 0.001}, classes=True
        ),
        "multiclass": lambda: make_case(
            standard(wine),
            np.array(["c", "a", "b"])[grape],
            EARLY | {"batch_size": 50},
            classes=True,
        ),
        "multilabel": lambda: make_case(Z, labels, EARLY, classes=True),
        # Eight distinct rows of X, each with many targets.
        "equal rows": lambda: make_case((Z[:, :3] > 0) * 1.0, z, EARLY | {"batch_size": 32}),
        "equal rows, classes": lambda: make_case(
            (Z[:, :3] > 0) * 1.0, (z > 0) * 1, EARLY | {"batch_size": 33}, classes=True
        ),
        "whole": lambda: make_case(X, y, EARLY, model=WHOLE),
    }
    return Bench(cases[name]())
