"""Trees' leaves as further categories, and the inputs that trees choose."""

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.tree import DecisionTreeRegressor

import mlp_parity
from mlp_parity.realmlp.model.boosting import Lesson
from mlp_parity.realmlp.model.trees import TreeLeaves
from mlp_parity.realmlp.training.autograd import AutogradRun
from tests.realmlp.common import classifier, labels_of, regressor


@pytest.mark.parametrize(("n_rows", "depth"), [(1, 2), (40, 1), (40, 6), (900, 4)])
def test_rows_share_a_code_just_where_they_share_a_fitted_leaf(n_rows, depth, monkeypatch):
    fitted, fit = [], DecisionTreeRegressor.fit
    monkeypatch.setattr(DecisionTreeRegressor, "fit", lambda *a, **k: fitted.append(fit(*a, **k)))
    rng = np.random.default_rng(depth)
    scaled, codes = rng.normal(size=(2000, 4)), rng.integers(9, size=(2000, 2))
    inputs, trees = (torch.tensor(scaled), torch.tensor(codes)), TreeLeaves(3, depth)
    trees.fit(*(part[:n_rows] for part in inputs), Lesson(rng.normal(size=(n_rows, 11)), None, 0))
    for ours, tree in zip(trees(*inputs).T.tolist(), fitted, strict=True):
        theirs = tree.apply(np.c_[scaled, codes])
        assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == tree.get_n_leaves()
        assert 0 <= min(ours) <= max(ours) < 2**depth


@pytest.mark.parametrize("make", [regressor, classifier])
def test_trees_find_a_narrow_band_among_columns_of_noise(make):
    X = np.random.default_rng(0).normal(size=(1500, 20))
    y = (X[:, 3] > 0.2) & (X[:, 3] < 0.9) ^ (X[:, 7] > 1.3)
    wrong = [
        np.mean((make(n_trees=k).fit(X[:500], y[:500]).predict(X[500:]) > 0.5) != y[500:])
        for k in (0, 8)
    ]
    assert wrong[1] < wrong[0] / 2


def test_trees_see_no_held_out_target():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, 8)), rng.normal(size=1000)
    model = regressor(n_trees=16, tree_depth=8, validation_fraction=0.5).fit(X, y)
    assert model.loss_curve_[-1] < 0.3
    assert min(model.validation_errors_) > 0.95


def test_trees_follow_the_rows_weights():
    X = np.random.default_rng(0).normal(size=(600, 2)).repeat(3, axis=1)
    y = np.r_[X[:300, 0], X[300:, 3]] > 0
    for first, group in ((100, 0), (0.01, 1)):
        model = regressor(n_trees=1, tree_depth=1, epochs=1)
        model.fit(X, y, np.repeat([first, 1], 300))
        assert model.to_torch().members[0].trees.column.item() // 3 == group


@pytest.mark.parametrize("make", [regressor, classifier])
def test_the_chosen_inputs_are_the_ones_that_matter(make):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1300, 40))).add_prefix("x")
    X["town"], X["colour"] = (rng.choice(list(each), 1300) for each in ("abcdefghijkl", "bgr"))
    y = abs(X["x7"]) + (X["town"] > "f") + (X["colour"] == "g") > 1.6
    narrow, wide = (make(max_inputs=k, epochs=32).fit(X[:300], y[:300]) for k in (3, None))
    wrong = [np.mean((each.predict(X[300:]) > 0.5) != y[300:]) for each in (narrow, wide)]
    assert wrong[0] < wrong[1]
    assert sorted(narrow.to_torch().members[0].chosen) == [7, 41, 43]
    only_those = X.assign(**dict.fromkeys(X.columns.difference(["x7", "town", "colour"]), 0.0))
    assert_array_equal(narrow.predict(only_those), narrow.predict(X))


def test_the_choice_sees_no_held_out_target_and_follows_the_weights():
    X = np.random.default_rng(0).normal(size=(900, 4))
    y = np.r_[X[:300, 0], X[300:600, 1], 9 * X[600:, 2]]
    for first, column in ((100, 0), (0.01, 1)):
        model = regressor(max_inputs=1, epochs=1)
        model.fit(X[:600], y[:600], np.repeat([first, 1], 300), X_val=X[600:], y_val=y[600:])
        assert model.to_torch().members[0].chosen == [column]


@pytest.mark.parametrize("columns", [["size"], ["town"], ["flag"], ["size", "town", "colour"]])
@pytest.mark.parametrize("max_inputs", [1, 99])
def test_a_choice_from_any_kind_and_number_of_columns(X, y, columns, max_inputs):
    model = regressor(max_inputs=max_inputs, n_trees=1, max_one_hot_cat_size=0)
    for target in (y, np.zeros(len(y))):
        assert np.isfinite(model.fit(X[columns], target).predict(X[columns])).all()
        assert len(model.to_torch().members[0].chosen) == min(max_inputs, len(columns))


@pytest.mark.parametrize(
    "view", [{"n_trees": 3}, {"max_inputs": 3}, {"max_inputs": 7, "n_trees": 2, "n_components": 1}]
)
def test_kernels_autograd_torch_and_a_saved_model_agree(X, y, view, tmp_path):
    X, labels = X.assign(size=X["size"].mask(X.index < 9)), labels_of(y)
    ours, plain = (classifier(**view, n_members=2) for _ in range(2))
    plain._start_run = AutogradRun
    expected = ours.fit(X, labels).predict_proba(X)
    assert_allclose(plain.fit(X, labels).predict_proba(X), expected, atol=1e-3)
    assert_array_equal(ours.predict_proba(X[5:6]), expected[5:6])
    ours.save(tmp_path / "model.safetensors")
    assert_array_equal(mlp_parity.load(tmp_path / "model.safetensors").predict_proba(X), expected)
    table = torch.tensor(ours.encode(X), requires_grad=True)
    outputs = ours.to_torch()(table)
    assert_allclose(outputs.detach(), expected, atol=1e-5)
    outputs[:, 0].sum().backward()
    assert table.grad.isfinite().all()
