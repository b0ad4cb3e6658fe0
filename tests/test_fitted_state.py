"""A fit leaves a model, and nothing else that a later fit, a copy or a cache could trip over."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from lightning.pytorch.callbacks import EarlyStopping
from numpy.testing import assert_array_equal
from sklearn.base import clone, is_classifier

from mlp_parity import MLPClassifier, MLPRegressor
from mlp_parity.mlp.estimators.state import OWN_STATE, SKLEARN_STATE
from mlp_parity.mlp.rules.optimizer import Moments, Solver
from mlp_parity.mlp.rules.stopping import History
from tests.realmlp.common import classifier, regressor
from tests.support import ENGINES, assert_same_weights, regression

X, Y = regression(60)
TWIN = {"hidden_layer_sizes": (4,), "max_iter": 6, "random_state": 0}
DECAYING = TWIN | {"solver": "sgd", "learning_rate": "invscaling", "early_stopping": True}


def impatient(monitor):
    return [EarlyStopping(monitor, min_delta=1e9, patience=3)]


MODELS = {
    **{f"regressor {each}": MLPRegressor(**DECAYING, engine=each) for each in ENGINES},
    **{f"classifier {each}": MLPClassifier(**TWIN, engine=each) for each in ENGINES},
    "lbfgs": MLPClassifier(**TWIN, solver="lbfgs"),
    "dropout and loss": MLPRegressor(torch.nn.HuberLoss(), **TWIN, dropout=0.2),
    "callbacks": MLPRegressor(**TWIN, trainer_params={"callbacks": impatient("train_loss")}),
    "RealMLP regressor": regressor(epochs=3, loss=torch.nn.HuberLoss(), n_members=2),
    "RealMLP classifier": classifier(epochs=3, optimizer=torch.optim.Adam),
    "RealMLP callbacks": regressor(callbacks=impatient("val_error")),
}
every_model = pytest.mark.parametrize("unfitted", MODELS.values(), ids=MODELS)


def fit(model, y=Y):
    return model.fit(X, y > 0 if is_classifier(model) else y)


def outputs(model):
    return getattr(model, "predict_proba", model.predict)(X)


def described(value):
    if isinstance(value, EarlyStopping | torch.nn.Module):
        return described(vars(value))
    if isinstance(value, dict):
        return {name: described(each) for name, each in value.items()}
    return list(map(described, value)) if isinstance(value, list) else repr(value)


def assert_same_fit(a, b):
    assert_array_equal(outputs(a), outputs(b))
    assert a.n_iter_ == b.n_iter_
    assert vars(a).keys() == vars(b).keys()


@every_model
def test_a_second_fit_a_clone_and_a_pickle_give_the_first_model(unfitted):
    model = clone(unfitted)
    settings = described(model.get_params())
    first = copy.deepcopy(fit(model))
    assert described(model.get_params()) == settings
    restored = pickle.loads(pickle.dumps(model))
    assert_same_fit(restored, first)
    for again in (clone(model), restored, model):
        assert_same_fit(fit(again), first)


@every_model
def test_a_fit_after_another_kind_of_fit_is_a_first_fit(unfitted):
    model, frame = clone(unfitted), pd.DataFrame(X[:, :3].astype(np.float32), columns=list("abc"))
    y = Y.argsort() % 3 if is_classifier(model) else np.c_[Y, Y]
    if isinstance(model, MLPRegressor | MLPClassifier):
        other = {"solver": "adam", "early_stopping": not model.early_stopping, "activation": "tanh"}
    else:
        other = {"categorical_features": ["a"], "n_members": 3, "epochs": 1}
    model.set_params(**other).fit(frame, y, X_val=frame, y_val=y)
    model.set_params(**{name: getattr(unfitted, name) for name in other})
    assert_same_fit(fit(model), fit(clone(unfitted)))


@pytest.mark.parametrize("name", ["regressor compiled", "classifier lightning"])
def test_the_twin_lists_all_that_it_sets(name):
    model = fit(clone(MODELS[name]))
    assert vars(model).keys() - model.get_params().keys() <= {*SKLEARN_STATE, *OWN_STATE}


PLAIN = ["regressor compiled", "lbfgs", "RealMLP regressor", "RealMLP classifier"]


@pytest.mark.parametrize("name", PLAIN)
def test_caches_tell_two_fits_apart_and_know_one_again(name, tmp_path):
    a, b = (fit(clone(MODELS[name]), y) for y in (Y, -Y))
    assert a != b
    assert len({a, b}) == 2
    cached = joblib.Memory(tmp_path, verbose=0).cache(outputs)
    for model in (a, b):
        assert_array_equal(cached(model), outputs(model))
        assert cached.check_call_in_cache(model)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(**local, processes=False, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("name", PLAIN)
def test_dask_gives_each_fitted_model_its_own_predictions(name, client):
    import dask

    models = [fit(clone(MODELS[name]), y) for y in (Y, -Y)]
    for futures in (
        [client.submit(outputs, model) for model in models],
        [client.submit(outputs, each) for each in client.scatter(models)],
        client.map(outputs, models),
        client.compute([dask.delayed(outputs, pure=True)(model) for model in models]),
    ):
        assert_array_equal(client.gather(futures), list(map(outputs, models)))
    methods = [client.submit(model.predict, X) for model in models]
    assert_array_equal(client.gather(methods), [model.predict(X) for model in models])


@pytest.mark.parametrize("name", ["regressor compiled", "lbfgs", "RealMLP classifier"])
def test_skops_needs_to_trust_the_estimators_class_alone(name):
    skops = pytest.importorskip("skops.io")
    model = clone(MODELS[name])
    model = fit(model.set_params(optimizer=None) if "RealMLP" in name else model)
    kind = f"{type(model).__module__}.{type(model).__name__}"
    assert_same_fit(skops.loads(skops.dumps(model), trusted=[kind]), model)


def test_a_twin_pickled_by_version_0_1_trains_on():
    model = MLPRegressor(**TWIN, tol=9).fit(X, Y)
    state = copy.deepcopy(vars(model))
    state["_history"] = History(stalled_epochs=state.pop("_no_improvement_count"))
    state["_solver"], state["_moments"] = Solver(**state["_solver"]), Moments(**state["_moments"])
    old = MLPRegressor.__new__(MLPRegressor)
    old.__setstate__(state)
    for each in (old, model):
        each.partial_fit(X, Y).set_params(warm_start=True).fit(X, Y)
    assert_same_weights(old, model, 0)
    assert old.n_iter_ == 5
