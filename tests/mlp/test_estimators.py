"""The estimators beside scikit-learn's."""

import inspect
import pickle
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
import torch
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import DataConversionWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from mlp_parity import MLPClassifier, MLPRegressor
from tests.support import (
    ENGINES,
    assert_close,
    assert_same_weights,
    classification,
    reference_for,
    regression,
)

SMALL = {"hidden_layer_sizes": (5,), "max_iter": 10, "random_state": 0}
X, Y = regression(200)
LABELS = classification(200)[1]
BOTH = [(MLPRegressor, Y), (MLPClassifier, LABELS)]


@parametrize_with_checks([MLPRegressor(max_iter=100), MLPClassifier(max_iter=100)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("kind", [MLPRegressor, MLPClassifier])
def test_every_parameter_has_scikit_learns_default_and_position(kind):
    ours = inspect.signature(kind).parameters
    theirs = inspect.signature(getattr(neural_network, kind.__name__)).parameters
    assert {n: (ours[n].default, ours[n].kind) for n in theirs} == {
        n: (each.default, each.kind) for n, each in theirs.items()
    }
    if not sklearn.__version__.startswith("1.6"):
        assert list(ours)[:2] == list(theirs)[:2]


@pytest.mark.parametrize(("kind", "y"), BOTH)
@pytest.mark.parametrize("params", [{}, {"early_stopping": True}, {"solver": "lbfgs"}])
def test_every_fitted_attribute_is_scikit_learns(kind, y, params):
    frame = pd.DataFrame(X, columns=list("abcd"))
    ours = kind(**SMALL, **params).fit(frame, y)
    theirs = reference_for(ours).fit(frame, y)
    assert_same_weights(ours, theirs)
    for name in vars(theirs).keys() - {"coefs_", "intercepts_"}:
        if name.endswith("_"):
            is_float = np.asarray(getattr(theirs, name)).dtype.kind == "f"
            check = assert_close if is_float else np.testing.assert_equal
            check(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    "params",
    [
        {"batch_size": 500},
        {"early_stopping": True, "tol": 0.5, "n_iter_no_change": 2},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "n_iter_no_change": 1},
        {"solver": "sgd", "learning_rate": "adaptive", "tol": 9, "max_iter": 99},
    ],
)
def test_verbose_lines_and_warnings_are_scikit_learns(engine, params, capsys):
    ours = MLPRegressor(**SMALL | params, verbose=True, engine=engine)
    MLPRegressor(max_iter=1, engine=engine).fit(X, Y)  # the imports have their say here
    said = []
    for estimator in (ours, reference_for(ours)):
        capsys.readouterr()
        with warnings.catch_warnings(record=True, action="always") as caught:
            estimator.fit(X, Y)
        said.append((capsys.readouterr().out, [(w.category, str(w.message)) for w in caught]))
    assert said[0] == said[1]


def test_a_column_of_targets_warns_once_and_gives_the_same_model():
    with pytest.warns(DataConversionWarning) as caught:
        column = MLPRegressor(**SMALL, tol=9, n_iter_no_change=1).fit(X, Y[:, None])
    assert len(caught) == 1
    assert column.predict(X).shape == (200,)
    assert_same_weights(column, clone(column).fit(X, Y), 0)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("shuffle", [False, True])
def test_a_loop_of_partial_fit_is_scikit_learns_loop(engine, shuffle):
    ours = MLPRegressor(**SMALL, batch_size=32, shuffle=shuffle, engine=engine)
    theirs = reference_for(ours)
    for _ in range(10):
        ours.partial_fit(X, Y)
        theirs.partial_fit(X, Y)
    assert_same_weights(ours, theirs)
    assert np.allclose(ours.predict(X), clone(ours).fit(X, Y).predict(X), 0, 1e-12) != shuffle


@pytest.mark.parametrize("warm_start", [False, True])
def test_online_training_one_row_at_a_time(warm_start):
    model = MLPClassifier(**SMALL, warm_start=warm_start)
    for row in range(3):
        model.partial_fit(X[[row]], LABELS[[row]], classes=[0, 1, 2])
    assert model.classes_.tolist() == [0, 1, 2]
    assert len(set(model.loss_curve_)) == 3


def test_without_a_seed_numpys_global_generator_decides_as_in_scikit_learn():
    ours = MLPRegressor(max_iter=3)
    theirs = reference_for(ours)
    for estimator in (ours, theirs):
        np.random.seed(5)  # noqa: NPY002
        estimator.fit(X, Y)
    assert_same_weights(ours, theirs)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("container", [scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_sparse_equals_dense(engine, container):
    holes = np.where(abs(X) > 0.5, X, 0)
    model = MLPClassifier(**SMALL, early_stopping=True, engine=engine)
    dense = clone(model).fit(holes, LABELS).predict_proba(holes)
    assert_close(model.fit(container(holes), LABELS).predict_proba(container(holes)), dense, 1e-12)


@pytest.mark.parametrize(
    "params", [*({"engine": e} for e in ENGINES), {"solver": "lbfgs", "engine": "torch"}]
)
def test_sparse_input_too_large_to_be_dense(params):
    huge = scipy.sparse.eye(100_000, 200_000, format="csr")  # 160 GB if dense
    model = MLPRegressor(hidden_layer_sizes=1, batch_size=50_000, max_iter=1, **params)
    assert np.isfinite(model.fit(huge, np.ones(100_000)).predict(huge)).all()


def test_text_pipeline():
    texts = [f"{word} film number {n}" for n in range(10) for word in ("good", "bad")]
    labels = ["liked", "disliked"] * 10
    pipeline = make_pipeline(TfidfVectorizer(), MLPClassifier(random_state=0)).fit(texts, labels)
    assert pipeline.predict(["good", "bad"]).tolist() == ["liked", "disliked"]


@pytest.mark.parametrize(("kind", "y"), BOTH)
def test_a_search_scores_as_scikit_learns_does_and_pickles(kind, y, tmp_path):
    grid = {f"{kind.__name__.lower()}__alpha": [1e-4, 10]}
    ours, theirs = (
        GridSearchCV(make_pipeline(StandardScaler(), model), grid, cv=2).fit(X, y)
        for model in (kind(**SMALL), reference_for(kind(**SMALL)))
    )
    assert_close(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"])
    joblib.dump(ours, tmp_path / "search")
    for copy in (pickle.loads(pickle.dumps(ours)), joblib.load(tmp_path / "search", "r")):
        assert np.array_equal(copy.predict(X), ours.predict(X))
        copy.best_estimator_[-1].partial_fit(X, y)


@pytest.mark.parametrize("engine", ["torch", "lightning"])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_the_callers_gradient_mode_neither_matters_nor_changes(engine, mode):
    with mode():
        model = MLPRegressor(**SMALL, engine=engine).fit(X, Y)
        assert not torch.is_grad_enabled()
    assert_same_weights(model, reference_for(model).fit(X, Y))


def test_a_failed_fit_leaves_the_estimator_as_it_was():
    model = MLPRegressor(**SMALL, solver="sgd", batch_size=8)
    with pytest.raises(ValueError, match="diverged"):
        model.fit(X * 1e200, Y)
    with pytest.raises(NotFittedError):
        model.predict(X)
    untouched = clone(model).fit(X, Y)
    for failing in (model.fit(X, Y).fit, model.partial_fit):
        with pytest.raises(ValueError, match="diverged"):
            failing(X * 1e200, Y)
    assert_same_weights(model.partial_fit(X, Y), untouched.partial_fit(X, Y), 0)
    assert model.loss_curve_ == untouched.loss_curve_


def test_a_warm_start_may_change_solver_and_stopping_but_not_shape():
    model = MLPRegressor(**SMALL, solver="lbfgs", warm_start=True).fit(X, Y)
    model.set_params(solver="adam").fit(X, Y).set_params(early_stopping=True).fit(X, Y)
    assert (len(model.loss_curve_), len(model.validation_scores_)) == (20, 10)
    with pytest.raises(ValueError, match="Fit anew"):
        model.set_params(hidden_layer_sizes=(6,)).fit(X, Y)


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (MLPRegressor("poisson"), Y, "needs y ≥ 0"),
        (MLPClassifier(), Y, "Unknown label type"),
        (MLPClassifier(), np.c_[LABELS, LABELS], "Multioutput target"),
        (
            MLPRegressor(engine="compiled", dropout=0.1),
            Y,
            "not support dropout. Use engine='torch'",
        ),
        (MLPRegressor(print, engine="compiled"), Y, "not support a custom loss"),
        (MLPRegressor(engine="compiled", device="cuda"), Y, "not support device='cuda'"),
        (MLPRegressor(engine="lightning", solver="lbfgs"), Y, "not support solver='lbfgs'"),
        (MLPRegressor(engine="torch", trainer_params={"a": 1}), Y, "not support trainer_params"),
        (MLPRegressor(trainer_params={"max_epochs": 1}), Y, "cannot set max_epochs"),
        (MLPRegressor(solver="lbfgs", dropout=0.1), Y, "dropout with solver='lbfgs'"),
        (MLPRegressor(device="cuda:99"), Y, "device='cuda:99' is not available"),
        (MLPRegressor(device="abacus"), Y, "device='abacus' is not available"),
    ],
)
def test_what_cannot_be_served_is_refused(model, y, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X, y)
