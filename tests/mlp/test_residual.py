import inspect

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import neural_network
from sklearn.datasets import make_regression

from mlp_parity import LitResidualRegressor, ResidualMLP, predict, train_residual_mlp
from tests.support import ENGINES, assert_close, regression

SMALL = {"hidden_layer_sizes": (5,), "random_state": 0}


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_is_the_notebooks_regressor(engine, early_stopping):
    X, y = regression(n_outputs=2)
    params = SMALL | {"learning_rate_init": 0.05, "alpha": 0.1, "early_stopping": early_stopping}
    reference = neural_network.MLPRegressor(max_iter=2000, n_iter_no_change=20, **params).fit(X, y)
    model = train_residual_mlp(X, y, params, 2, engine=engine)
    assert isinstance(model, LitResidualRegressor)
    assert not any(module.training for module in model.modules())
    assert model.n_iter_ == reference.n_iter_ < 2000
    assert_close(model.loss_curve_, reference.loss_curve_)
    assert_close(predict(model, X), reference.predict(X))


@pytest.mark.parametrize("engine", ENGINES)
def test_nesterov_sgd_with_a_large_penalty(engine):
    X, y = regression(200)
    params = {"hidden_layer_sizes": 10, "activation": "logistic", "solver": "sgd", "alpha": 1}
    params |= {"random_state": 0, "max_iter": 50, "n_iter_no_change": 10}
    reference = neural_network.MLPRegressor(**params).fit(X, y)
    model = train_residual_mlp(X, y, params, 1, engine=engine)
    assert_close(model.loss_curve_, reference.loss_curve_, 1e-10)
    assert_close(model.model.net[0].weight.detach().T, reference.coefs_[0], 1e-10)


@pytest.mark.parametrize("seed", range(10))
def test_defaults_match_for_each_seed(seed):
    X, y = make_regression(1000, 20, random_state=0)
    reference = neural_network.MLPRegressor(max_iter=5, random_state=seed).fit(X, y)
    model = train_residual_mlp(X, y, {"random_state": seed}, 1, max_epochs=5)
    assert_close(predict(model, X)[:, 0], reference.predict(X))


def test_an_argument_beats_a_key_which_beats_the_default():
    X, y = regression()
    params = SMALL | {"max_iter": 3, "tol": 1e9}
    assert inspect.signature(train_residual_mlp).parameters["max_epochs"].default == 2000
    assert train_residual_mlp(X, y, params, 1).n_iter_ == 3
    assert train_residual_mlp(X, y, params, 1, max_epochs=2000).n_iter_ == 22
    params = SMALL | {"n_iter_no_change": 2, "tol": 1e9}
    assert train_residual_mlp(X, y, params, 1).n_iter_ == 4
    assert train_residual_mlp(X, y, params, 1, patience=20).n_iter_ == 22


@pytest.mark.parametrize("spell", [str, lambda value: value])
def test_takes_a_whole_get_params_and_mlflows_strings(spell):
    X, y = regression()
    sizes = (np.int64(4), np.int64(3))
    reference = neural_network.MLPRegressor(hidden_layer_sizes=sizes, max_iter=7, random_state=3)
    params = {name: spell(value) for name, value in reference.get_params().items()}
    model = train_residual_mlp(X, y[:, None], params, 1)
    assert_close(predict(model, X)[:, 0], reference.fit(X, y).predict(X))
    assert model.weight_decay == 1e-4 / 120


def test_none_as_a_string_is_no_seed():
    X, y = regression()
    first, second = (train_residual_mlp(X, y, {"random_state": "None"}, 1, 1) for _ in range(2))
    assert first.loss_curve_ != second.loss_curve_


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_features_decide_the_dtype(dtype):
    X, y = regression()
    assert predict(train_residual_mlp(X.astype(dtype), y, SMALL, 1, 2), X).dtype == dtype


def test_poisson_predictions_are_rates():
    X, y = regression()
    model = train_residual_mlp(X, np.exp(y), SMALL | {"loss": "poisson"}, 1, 3)
    assert_close(np.log(predict(model, X)), predict(model.model, X))


def with_nan(array):
    array = array.copy()
    array.flat[3] = np.nan
    return array


X, Y = regression()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((with_nan(X), Y, {}, 1), "X contains NaN"),
        ((X, with_nan(Y), {}, 1), "y contains NaN"),
        ((X, Y[:-1], {}, 1), r"inconsistent numbers of samples: \[120, 119\]"),
        ((X, Y, {}, 2), r"n_outputs is 2, but y_train has shape \(120,\)"),
        ((X, Y, {"alhpa": 1}, 1), "'alhpa'. Did you mean 'alpha'"),
        ((X, Y, {"alpha": "much"}, 1), "'alpha' parameter"),
        ((X, Y, {"hidden_layer_sizes": (3, 0)}, 1), "hidden_layer_sizes must be > 0"),
        ((X[:0], Y[:0], {}, 1), "0 sample"),
        ((X[:1], Y[:1], {"early_stopping": True}, 1), "Too few rows"),
        ((X[:2], Y[:2], {"early_stopping": True}, 1), "validation set is too small"),
        ((X[:10], Y[:10], {"early_stopping": True}, 1), "validation set is too small"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        train_residual_mlp(*arguments)


def test_eleven_rows_are_enough_to_stop_early():
    model = train_residual_mlp(X[:11], Y[:11], SMALL | {"early_stopping": True}, 1, 3)
    assert np.isfinite(model.validation_scores_).all()


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("early_stopping", [False, True])
def test_divergence_is_named(engine, early_stopping):
    params = {"solver": "sgd", "learning_rate_init": 10, "early_stopping": early_stopping}
    with pytest.raises(ValueError, match=r"non-finite parameter weights.*diverged.*learning rate"):
        train_residual_mlp(X * 1000, Y * 1000, params | {"random_state": 0}, 1, engine=engine)


def test_predict_takes_any_module_and_leaves_its_mode():
    module = torch.nn.Sequential(torch.nn.Linear(4, 1), torch.nn.Dropout(), torch.nn.Flatten(0))
    module[0].eval()
    many = np.tile(X, (100, 1))
    expected = module[0](torch.tensor(many).float()).detach()
    assert_close(predict(module, many), expected.numpy(), 1e-6)
    assert [each.training for each in module] == [False, True, True]
    assert predict(torch.nn.Identity(), X[:0]).shape == (0, 4)


def test_predict_names_bad_input():
    with pytest.raises(ValueError, match=r"takes 3 features.*\(120, 4\)"):
        predict(ResidualMLP(3, 1, 4, random_state=0), X)
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = train_residual_mlp(frame, Y, SMALL, 1, 1)
    with pytest.raises(ValueError, match="trained on"):
        predict(model, frame[list("badc")])
    with pytest.raises(ValueError, match="NaN"):
        predict(model, with_nan(X))
