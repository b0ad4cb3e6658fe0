"""Small synthetic tables, and estimators that fit them in a fraction of a second."""

import numpy as np
import pandas as pd

from mlp_parity import RealMLPClassifier, RealMLPRegressor

NOT_LIKE_REPEATING = {
    "check_sample_weight_equivalence_on_dense_data": "Repeats change the hold-out and the scaling."
}
SMALL = {"epochs": 8, "batch_size": 32, "n_hidden_layers": 2, "hidden_width": 16, "random_state": 0}


def regressor(**params):
    return RealMLPRegressor(**SMALL | params)


def classifier(**params):
    return RealMLPClassifier(**SMALL | params)


def mixed_table(n_rows=160):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "size": rng.normal(size=n_rows),
            "colour": rng.choice(["red", "green", "blue"], n_rows),
            "count": rng.integers(0, 9, n_rows),
            "town": rng.choice(list("abcdefghijkl"), n_rows),
            "flag": rng.random(n_rows) < 0.5,
        }
    )
    y = 2 * X["size"] + 2 * (X["colour"] == "red") + X["flag"] + rng.normal(0, 0.1, n_rows)
    return X, y.to_numpy()


def labels_of(y):
    return np.where(y > np.median(y), "high", "low")
