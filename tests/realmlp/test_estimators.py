"""The estimators' parameters, their place in scikit-learn, and saving."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import mlp_parity
from mlp_parity import RealMLPClassifier, RealMLPRegressor
from tests.realmlp.common import NOT_LIKE_REPEATING, classifier, labels_of, regressor


@parametrize_with_checks(
    [regressor(epochs=12), classifier(epochs=12)],
    expected_failed_checks=lambda _: NOT_LIKE_REPEATING,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_iris_with_one_epoch_batch_16_and_two_layers_of_32():
    X, y = load_iris(return_X_y=True)
    model = RealMLPClassifier(
        epochs=1, batch_size=16, n_hidden_layers=2, hidden_width=32, random_state=0
    ).fit(X, y)
    blocks = model.to_torch().members[0].network.blocks
    assert [tuple(block.weight.shape) for block in blocks] == [(16, 32), (32, 32)]
    assert model.n_iter_ == 1
    assert_allclose(model.predict_proba(X).sum(axis=1), np.ones(150))
    assert_array_equal(model.predict(X), model.predict_proba(X).argmax(axis=1))


@pytest.mark.parametrize("estimator", [RealMLPRegressor, RealMLPClassifier])
def test_every_parameter_is_validated(X, y, estimator):
    for name in estimator().get_params():
        with pytest.raises(ValueError, match=f"'{name}' parameter"):
            estimator(**{name: object()}).fit(X, y > 0)


@pytest.mark.parametrize(
    "params",
    [
        {"epochs": 0},
        {"p_drop": 1},
        {"lr": float("nan")},
        {"act": "tanh"},
        {"betas": (0.9, 1.0)},
        {"betas": (0.9,)},
        {"plr_hidden_1": 7, "num_emb_type": "pl"},
        {"plr_hidden_2": 1},
        {"random_state": -1},
        {"random_state": 2**32},
        {"device": "cuda:99"},
        {"patience": 3, "validation_fraction": 0},
    ],
    ids=str,
)
def test_a_bad_value_is_named(X, y, params):
    with pytest.raises(ValueError, match=next(iter(params))):
        regressor(**params).fit(X, y)


def test_seeds(X, y):
    def predictions(seed):
        return regressor(random_state=seed, epochs=np.int64(2)).fit(X, y).predict(X)

    assert_array_equal(predictions(np.int64(5)), predictions(5))
    assert_array_equal(predictions(np.random.RandomState(5)), predictions(np.random.RandomState(5)))
    assert not np.allclose(predictions(6), predictions(5))


def test_prediction_does_not_depend_on_the_chunks(X, y):
    model = regressor().fit(X, y)
    whole = model.predict(X)
    assert_allclose(model.set_params(batch_size_predict=7).predict(X), whole, atol=1e-5)


def test_grid_search_over_a_pipeline(X, y):
    scale = make_column_transformer((StandardScaler(), ["size"]), remainder="passthrough")
    search = GridSearchCV(
        make_pipeline(scale, regressor()), {"realmlpregressor__lr": [1e-6, 0.2]}, cv=2
    )
    assert search.fit(X, y).best_params_ == {"realmlpregressor__lr": 0.2}


@pytest.mark.parametrize("make", [regressor, classifier])
def test_saved_and_pickled_models_predict_the_same(X, y, make, tmp_path):
    X = X.assign(size=X["size"].mask(X.index < 9))
    model = make(n_members=2, optimizer=torch.optim.Adam)
    model.fit(X, y if make is regressor else labels_of(y))
    model.set_params(hidden_width=99).save(tmp_path / "model.safetensors")
    for restored in (
        mlp_parity.load(tmp_path / "model.safetensors"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert type(restored) is type(model)
        assert_array_equal(restored.predict(X), model.predict(X))
        assert restored.histories_ == model.histories_
        assert_array_equal(restored.feature_names_in_, X.columns)


def test_to_torch_is_a_plain_differentiable_copy(X, y):
    model = regressor(n_members=2, clamp_output=False).fit(X, y)
    expected, module = model.predict(X), model.to_torch()
    table = torch.tensor(model.encode(X), requires_grad=True)
    outputs = module(table)
    assert_allclose(outputs.detach()[:, 0], expected, atol=1e-4)
    outputs.sum().backward()
    assert table.grad[:, 0].mean().item() == pytest.approx(2, abs=0.7)
    assert_allclose(
        torch.export.export(module, (table,)).module()(table).detach(), outputs.detach()
    )
    torch.optim.SGD(module.parameters(), lr=1).step()
    assert_array_equal(model.predict(X), expected)


def test_progress_bar_and_curves(X, y, capsys):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    model = regressor(progress_bar=True).fit(X, y)
    assert "8/8" in capsys.readouterr().err
    curves = [list(line.get_ydata()) for line in model.plot_curves(figure.add_subplot()).lines]
    assert curves == [model.loss_curve_, model.validation_loss_curve_]


QUIET_FIT = """
import logging, os, sys
import numpy as np, torch
from mlp_parity import RealMLPRegressor

def state():
    loggers = logging.root.manager.loggerDict.items()
    return (
        torch.get_rng_state().tolist(), str(np.random.get_state()), torch.get_num_threads(),
        torch.backends.cudnn.benchmark, dict(os.environ),
        {name: each.level for name, each in loggers if getattr(each, "level", 0)},
    )

def fit(**params):
    before = state()
    X = np.arange(80.0).reshape(40, 2)
    RealMLPRegressor(epochs=9, hidden_width=8, random_state=0, **params).fit(X, X[:, 0])
    assert state() == before

torch.set_num_threads(2)
torch.backends.cudnn.benchmark = True
fit()
fit(n_members=3)
assert "lightning" not in sys.modules
import lightning
fit(callbacks=[lightning.Callback()])
"""


def test_a_fit_is_silent_and_leaves_the_process_alone(tmp_path):
    done = subprocess.run(
        [sys.executable, "-c", QUIET_FIT], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_a_fit_ignores_the_callers_grad_mode_and_default_dtype(X, y, mode):
    expected = regressor().fit(X, y).predict(X)
    torch.set_default_dtype(torch.float64)
    try:
        with mode():
            assert_array_equal(regressor().fit(X, y).predict(X), expected)
    finally:
        torch.set_default_dtype(torch.float32)
