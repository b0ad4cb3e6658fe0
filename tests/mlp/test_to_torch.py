"""`to_torch` against the model's own `predict`."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.decomposition import PCA
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

import mlp_parity
from mlp_parity import predict, to_torch
from tests.support import assert_close, regression

SMALL = {"hidden_layer_sizes": (4,), "max_iter": 3, "random_state": 0}
MLP = MLPRegressor(**SMALL)
X, Y = regression(80, 2)
X, Y = pd.DataFrame(X * [1, 10, 0.1, 3] + [0, 500, 9, 20], columns=list("abcd")), Y + 5

SCALERS = [
    pre.StandardScaler(),
    pre.StandardScaler(with_mean=False),
    pre.StandardScaler(with_std=False),
    pre.MinMaxScaler((-1, 2), clip=True),
    pre.MaxAbsScaler(),
    pre.RobustScaler(with_centering=False, unit_variance=True),
    PCA(whiten=True),
    make_pipeline(pre.FunctionTransformer(np.arcsinh, np.sinh), pre.RobustScaler()),
]


def assert_converts(model, rows=X, y=Y):
    """The held-out rows lie outside the training range."""
    model, new = clone(model).fit(rows, y), rows * 1.02
    expected = getattr(model, "predict_proba", model.predict)(new).reshape(len(new), -1)
    module = to_torch(model)
    assert_close(predict(module, new), expected, 1e-12)
    return module


@pytest.mark.parametrize("scaler", SCALERS, ids=str)
def test_a_scaler_on_either_side(scaler):
    assert_converts(TransformedTargetRegressor(make_pipeline(scaler, MLP), transformer=scaler))


@pytest.mark.parametrize(
    "columns",
    [["c", "a"], [-1, 0], slice("b", "c"), slice(1, 3), X.columns > "b", make_column_selector("d")],
    ids=lambda columns: type(columns).__name__,
)
@pytest.mark.parametrize("remainder", ["drop", "passthrough", pre.MaxAbsScaler()], ids=str)
def test_columns_however_they_are_chosen(columns, remainder):
    parts = [("some", pre.StandardScaler(), columns), ("none", pre.Normalizer(), [])]
    step = ColumnTransformer(parts, remainder=remainder, transformer_weights={"some": 3})
    assert_converts(make_pipeline(step, "passthrough", MLP))


def test_wrappers_nested_with_a_search_for_each_output():
    search = GridSearchCV(MLP, {"hidden_layer_sizes": [(2,), (5, 3)]}, cv=2)
    each = TransformedTargetRegressor(search, func=np.log, inverse_func=np.exp)
    assert_converts(make_pipeline(pre.StandardScaler(), MultiOutputRegressor(each)))


def test_gaps_and_dropped_columns():
    rows = X.assign(a=X.a.where(X.a > 0), c=0.0)
    assert_converts(make_pipeline(SimpleImputer(), VarianceThreshold(), MLP), rows.fillna(1))
    model = clone(make_pipeline(SimpleImputer(), MLP)).fit(rows, Y)
    assert_close(to_torch(model)(torch.tensor(rows.to_numpy())).detach(), model.predict(rows))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("kind", [MLPClassifier, mlp_parity.MLPClassifier])
def test_a_classifier_gives_probabilities(kind, n_classes):
    assert_converts(make_pipeline(pre.StandardScaler(), kind(**SMALL)), y=np.arange(80) % n_classes)


def test_the_module_trains_its_network_alone_and_can_be_saved():
    module = assert_converts(make_pipeline(pre.StandardScaler(), MLP), y=Y[:, 0])
    assert sum(each.numel() for each in module.parameters()) == 4 * 5 + 5
    other = assert_converts(make_pipeline(pre.StandardScaler(), MLP), X + 1, Y[:, 1])
    torch.save(module.state_dict(), file := io.BytesIO())
    other.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    assert_close(predict(other, X), predict(module, X), 0)
    with pytest.raises(ValueError, match="takes 4 features"):
        module(torch.zeros(3, 1))


class Halved(pre.StandardScaler):
    def transform(self, X):
        return super().transform(X) / 2


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (make_pipeline(pre.QuantileTransformer(n_quantiles=9), MLP), "QuantileTransformer"),
        (make_pipeline(Halved().set_output(transform="default"), MLP), "Halved"),
        (make_pipeline(pre.FunctionTransformer(lambda x: x), MLP), "<lambda>"),
        (make_pipeline(pre.StandardScaler(), Ridge()), "Ridge"),
        (GridSearchCV(MLP, {}, cv=2, refit=False), "refit=True"),
    ],
)
def test_what_has_no_torch_form_is_named(model, words):
    with pytest.raises(ValueError, match=words):
        to_torch(clone(model).fit(X, Y))
