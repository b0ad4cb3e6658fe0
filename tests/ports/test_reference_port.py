import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from mlp_parity.harness.ports import Port, linear_layers, port_predictions
from tests.ports.reference_port import make_port

BASE = {"hidden_layer_sizes": (8, 8), "alpha": 0.1, "max_iter": 25, "random_state": 3}
IMPATIENT = {"tol": 0.02, "n_iter_no_change": 1, "learning_rate_init": 0.03}


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"activation": "logistic", "batch_size": 64, "shuffle": False},
        {"activation": "tanh", "early_stopping": True, **IMPATIENT},
        {"solver": "sgd", "nesterovs_momentum": False},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "learning_rate": "adaptive", **IMPATIENT},
    ],
    ids=str,
)
def test_without_mistakes_it_is_scikit_learn(params):
    X = np.random.default_rng(0).normal(size=(255, 3))
    y = np.column_stack([np.sin(X[:, 0]), X[:, 1] * X[:, 2]])
    reference = MLPRegressor(**BASE, **params).fit(X, y)

    module = Port(make_port(), "right").train(X, y, BASE | params)

    np.testing.assert_allclose(port_predictions(module, X), reference.predict(X), rtol=0, atol=1e-9)
    for (weights, _), expected in zip(linear_layers(module), reference.coefs_, strict=True):
        np.testing.assert_allclose(weights, expected, rtol=0, atol=1e-9)
