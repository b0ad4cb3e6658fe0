import inspect
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from sklearn.linear_model import Ridge
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import mlp_parity
from mlp_parity import freeze
from tests.harness.intake.conftest import SMALL, files_in

NAMES = {"suite": "mine", "case": "frozen"}


@pytest.fixture
def split(frame):
    X, y = frame[["a", "b", "c"]], frame[["dy", "dz"]]
    return X[:45], y[:45], X[45:], y[45:]


def convert(split, features=lambda X: X, targets=lambda y: y):
    return [(targets if i % 2 else features)(part) for i, part in enumerate(split)]


KINDS = {
    "frames": (MLPRegressor, {}),
    "lists": (MLPRegressor, {"features": lambda X: X.to_numpy().tolist()}),
    "one column": (MLPRegressor, {"targets": lambda y: y[["dy"]]}),
    "whole numbers": (MLPRegressor, {"targets": lambda y: (5 * y.dy).astype(int)}),
    "sparse": (MLPRegressor, {"features": lambda X: scipy.sparse.csr_matrix(X.to_numpy())}),
    "text labels": (
        MLPClassifier,
        {"targets": lambda y: (y.dy > 0).map({True: "up", False: "no"})},
    ),
    "categories": (
        MLPClassifier,
        {"targets": lambda y: y.dy.round().astype(int).astype("category")},
    ),
    "multilabel": (MLPClassifier, {"targets": lambda y: y > 0}),
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("estimator", "conversion"), KINDS.values(), ids=KINDS)
def test_the_golden_is_the_users_model_on_their_split(
    split, command, estimator, conversion, scaled
):
    split = convert(split, **conversion)
    model = estimator(**SMALL, batch_size=16, early_stopping=estimator is MLPRegressor)
    model = make_pipeline(StandardScaler(with_mean=False), model) if scaled else model
    added = freeze(model.fit(*split[:2]), *split, **NAMES)
    predict = model.predict if estimator is MLPRegressor else model.predict_proba
    expected = predict(split[2]).reshape(15, -1)
    np.testing.assert_allclose(added.golden.trace["end/predictions"], expected, atol=1e-12)
    assert "45 to train on, 15 held out" in repr(added)
    assert command("check", "--engine", "torch").status == 0


def test_float32_stays_float32_with_its_own_tolerance(split, command):
    split = [part.to_numpy("float32") for part in split]
    added = freeze(MLPRegressor(**SMALL).fit(*split[:2]), *split, **NAMES, golden="other")
    assert (added.case.fit, added.case.tolerances.exact) == ({"dtype": "float32"}, 1e-4)
    assert repr(added).endswith("mlp-parity check mine --golden other")
    assert command("check", "--golden", "other", "--engine", "torch").status == 0


@pytest.mark.skipif(
    "sample_weight" not in inspect.signature(MLPRegressor.fit).parameters,
    reason="sample weights need scikit-learn 1.7",
)
def test_sample_weights_are_part_of_the_fit(split):
    weights = np.arange(45) % 3 + 1
    model = MLPRegressor(**SMALL).fit(*split[:2], sample_weight=weights)
    with pytest.raises(ValueError, match=r"does not reproduce.*sample_weight"):
        freeze(model, *split, **NAMES)
    added = freeze(model, *split, **NAMES, sample_weight=weights)
    np.testing.assert_allclose(added.golden.trace["end/coefs_0"], model.coefs_[0], atol=1e-12)


@pytest.mark.parametrize(("fitted_as", "passed_as"), ["FF", "FC", "CF"])
def test_a_fit_that_amplifies_rounding_is_frozen_in_any_layout(fitted_as, passed_as):
    X = np.random.default_rng(0).normal(size=(67, 33))
    y = np.sin(3 * X[:, 0])
    params = {"activation": "tanh", "solver": "lbfgs", "max_iter": 200, "tol": 0, "alpha": 0.1}
    # With one unit, BLAS multiplies by a vector, and sums in an order that depends on the layout.
    params = SMALL | params | {"hidden_layer_sizes": [1, 7]}
    model = MLPRegressor(**params).fit(np.asarray(X, order=fitted_as), y)
    added = freeze(model, np.asarray(X, order=passed_as), y, X, y, **NAMES)
    row_major = MLPRegressor(**params).fit(X, y).coefs_[0]
    assert added.golden.horizon is not None
    np.testing.assert_array_equal(added.golden.trace["end/coefs_0"], row_major)
    layout_mattered = np.abs(row_major - model.coefs_[0]).max() > 1e-8
    assert ("memory layout" in repr(added)) == layout_mattered


def fitted(X, y, **params):
    return MLPRegressor(**SMALL | params).fit(X, y)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda X, y: fitted(X[::-1], y[::-1], batch_size=9),
            "does not reproduce.*very rows, order",
        ),
        (lambda X, y: fitted(2 * X, y), "does not reproduce.*its scaler"),
        (lambda X, y: fitted(X, y).set_params(alpha=1), "does not reproduce"),
        (lambda X, y: fitted(X[["c", "b", "a"]], y), "fitted on the columns"),
        (lambda X, y: fitted(X.to_numpy()[:, :2], y), "has 3 features, and the model takes 2"),
        (lambda X, y: MLPRegressor(**SMALL), "not fitted"),
        (lambda X, y: Ridge().fit(X, y), "this is a .*Ridge.*reference="),
        (lambda X, y: mlp_parity.MLPRegressor(**SMALL), "from scikit-learn alone"),
    ],
)
def test_a_model_that_cannot_be_reproduced_is_refused(split, make, message):
    with pytest.raises(ValueError, match=message):
        freeze(make(*split[:2]), *split, **NAMES)
    assert not Path("golden").exists()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda X, y: (X.iloc[:, ::-1], y), "X_test must have the columns of X_train"),
        (lambda X, y: (X, y.iloc[:, ::-1]), "y_test must have the columns of y_train"),
        (lambda X, y: (X, y[1:]), "y_test has 14 rows, and X_test has 15"),
        (lambda X, y: (X, y.dy), "same number of columns"),
        (lambda X, y: (X, y * np.nan), "y_test: .*NaN"),
        (lambda X, y: (np.broadcast_to(0.0, (10**9, 3)), y), "limit of 100,000,000 values"),
    ],
)
def test_bad_held_out_rows_are_refused(split, spoil, message):
    with pytest.raises(ValueError, match=message):
        freeze(fitted(*split[:2]), *split[:2], *spoil(*split[2:]), **NAMES)


def test_freeze_changes_neither_the_model_nor_an_existing_case(split):
    model = fitted(*split[:2])
    weights = model.coefs_[0].copy()
    freeze(model, *split, **NAMES)
    before = files_in()
    with pytest.raises(ValueError, match="already exists"):
        freeze(fitted(*split[:2], alpha=1), *split, **NAMES)
    assert files_in() == before
    np.testing.assert_array_equal(model.coefs_[0], weights)
