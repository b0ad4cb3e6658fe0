"""`freeze` on what notebooks hold: a case is raw rows in, and the user's units out."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn
from sklearn import preprocessing as pre
from sklearn.base import clone
from sklearn.compose import (
    ColumnTransformer,
    TransformedTargetRegressor,
    make_column_selector,
    make_column_transformer,
)
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import MultiOutputRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.random_projection import GaussianRandomProjection

from mlp_parity import freeze
from mlp_parity.harness.families.mlp import recorder
from mlp_parity.harness.families.mlp.expression import build
from mlp_parity.harness.families.mlp.wrappers import whole_model
from tests.harness.intake.conftest import SMALL, files_in
from tests.support import assert_close, run_python

NAMES = {"suite": "mine", "case": "frozen", "tolerances": {"rmse": 0.02, "unit": "mm"}}
MLP = MLPRegressor(**SMALL)
SCALED = make_pipeline(pre.StandardScaler(), MLP)
ONE_HOT = pre.OneHotEncoder(handle_unknown="ignore")


def split(X, y):
    return X[:45], y[:45], X[45:], y[45:]


def frozen(model, X, y, **options):
    model = clone(model).fit(X[:45], y[:45])
    return model, freeze(model, *split(X, y), **NAMES | options)


@pytest.fixture
def X(frame):
    return frame[["a", "b", "c"]] * [1, 30, 0.1] + [0, 500, 7]


@pytest.fixture
def y(frame):
    return frame[["dy", "dz"]] + 10


def mixed(X):
    kind = pd.Series(["blue", "red", None] * 20)
    return X.assign(kind=kind, order=np.arange(60) % 3, a=X.a.where(X.a < 1), on=X.b > 500)


MODELS = {
    "scaler": SCALED,
    "both sides": TransformedTargetRegressor(SCALED, transformer=pre.MinMaxScaler((-1, 1))),
    "functions": make_pipeline(
        pre.RobustScaler(), TransformedTargetRegressor(MLP, func=np.log1p, inverse_func=np.expm1)
    ),
    "one an output": MultiOutputRegressor(
        TransformedTargetRegressor(
            make_pipeline(SelectKBest(f_regression, k=2), SCALED), transformer=pre.StandardScaler()
        )
    ),
    "search": GridSearchCV(
        SCALED,
        {"standardscaler": [pre.MaxAbsScaler(), PCA(2)], "mlpregressor__alpha": [1, 2]},
        cv=2,
    ),
    "columns": make_pipeline(
        make_column_transformer((pre.StandardScaler(), ["c", "b"]), remainder="passthrough"), MLP
    ),
    "columns by name, after a step": make_pipeline(
        pre.StandardScaler().set_output(transform="pandas"),
        make_column_transformer((pre.PolynomialFeatures(), slice("b", "c"))),
        MLP,
    ),
}


def assert_gates(command, model, added, X_test):
    expected = getattr(model, "predict_proba", model.predict)(X_test)
    assert_close(added.golden.trace["end/predictions"], expected.reshape(15, -1), 1e-11)
    assert not added.case.metric_only
    assert command("golden", "verify").status == command("check", "--engine", "torch").status == 0
    assert all(b"sklearn" not in (content or b"") for content in files_in().values())


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_the_golden_is_the_whole_model(command, X, y, model):
    model, added = frozen(model, X, y)
    np.testing.assert_array_equal(added.case.data["X_train"], X[:45])
    assert added.golden.horizon is None
    assert added.case.output_names == ("dy", "dz")
    assert_gates(command, model, added, X[45:])


@pytest.mark.parametrize("threshold", [0, 1], ids=["dense", "sparse"])
def test_a_table_with_text_and_gaps(command, X, y, threshold):
    numbers = make_pipeline(SimpleImputer(), pre.StandardScaler())
    parts = [
        ("numbers", numbers, make_column_selector(dtype_include="float")),
        ("levels", ONE_HOT, ["kind", "order", "on"]),
    ]
    model = make_pipeline(ColumnTransformer(parts, sparse_threshold=threshold), MLP)
    model, added = frozen(model, mixed(X), y.dy)
    assert added.case.output_names == ("dy",)
    assert_gates(command, model, added, mixed(X)[45:])


def test_documents_and_their_classes(command):
    words = np.random.default_rng(0).choice(["red", "green", "blue", "λ"], (60, 5))
    documents = [" ".join(row) for row in words]
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2)), MLPClassifier(**SMALL))
    model, added = frozen(model, documents, words[:, 0])
    assert_gates(command, model, added, documents[45:])


def test_a_search_for_each_output_keeps_each_ones_choice(command, X, y):
    search = GridSearchCV(SCALED, {"mlpregressor__learning_rate_init": [1e-4, 0.3]}, cv=2)
    untrained = clone(SCALED).set_params(mlpregressor__learning_rate_init=1e-9).fit(X, y.dz)
    model, added = frozen(MultiOutputRegressor(search), X, y.assign(dz=untrained.predict(X)))
    chosen = [each.best_estimator_[-1].learning_rate_init for each in model.estimators_]
    assert len(set(chosen)) == 2
    assert [
        each.params["learning_rate_init"] for each in whole_model(added.case).networks
    ] == chosen
    assert_gates(command, model, added, X[45:])
    shortened = recorder.replay(replace(added.case, params=added.case.params | {"max_iter": 2}), 0)
    assert shortened["end/n_iter"] == shortened["end/n_iter@network2"] == 2


def test_a_power_transformers_golden_holds_wherever_its_search_ends(command, X, y, monkeypatch):
    """A nudge of one ulp leaves whole numbers as they are, so it could never show this."""
    _, added = frozen(make_pipeline(pre.PowerTransformer(), MLP), (X * 9).round(), y)
    search = pre.PowerTransformer._yeo_johnson_optimize
    monkeypatch.setattr(pre.PowerTransformer, search.__name__, lambda *a: search(*a) + 2e-8)
    assert (added.golden.horizon, command("golden", "verify").status) == (0, 0)


def test_a_fit_that_amplifies_the_rounding_of_a_frames_layout_is_still_frozen(X, y):
    mlp = clone(MLP).set_params(solver="lbfgs", activation="tanh", max_iter=300, tol=0)
    model = make_pipeline(pre.StandardScaler(), mlp)
    _, added = frozen(TransformedTargetRegressor(model, transformer=pre.StandardScaler()), X, y)
    assert added.golden.horizon > 0


def test_a_sparse_matrix_stays_sparse(command):
    X = scipy.sparse.random(60, 20_000, density=0.001, format="csr", random_state=0)
    model = make_pipeline(pre.MaxAbsScaler(), MLPRegressor(**SMALL | {"hidden_layer_sizes": [1]}))
    model, added = frozen(model, X, np.arange(60.0))
    assert scipy.sparse.issparse(added.case.data["X_train"])
    assert Path("golden/mine/data/frozen.npz").stat().st_size < 30_000
    assert_gates(command, model, added, X[45:])


def test_the_global_configuration_changes_nothing(command, X, y):
    with sklearn.config_context(transform_output="pandas"):
        model, added = frozen(make_pipeline(PCA(), MODELS["columns"][-1]), X, y)
        assert_gates(command, model, added, X[45:])
    assert command("golden", "verify").status == 0


def test_a_changed_step_makes_the_golden_stale_and_regen_refits_it(command, X, y):
    frozen(SCALED, X, y)
    suite = Path("golden/mine/suite.toml")
    suite.write_text(suite.read_text().replace("StandardScaler()", " StandardScaler( )"))
    assert command("golden", "verify").status == 0
    suite.write_text(suite.read_text().replace("StandardScaler( )", "RobustScaler()"))
    assert "is stale" in command("golden", "verify").out
    assert command("golden", "regen").status == command("golden", "accept").status == 0
    assert command("check", "--engine", "torch").status == 0


PORT = """
import mlp_parity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

def right(X, y, params):
    model = make_pipeline(StandardScaler(), mlp_parity.MLPRegressor(**params))
    return mlp_parity.to_torch(model.fit(X, y))

def forgetful(X, y, params):
    return right(StandardScaler().fit_transform(X), y, params).steps[1]
"""


def test_a_port_that_forgets_the_scaler_when_predicting_fails(command, X, y):
    frozen(SCALED, X, y)
    Path("scaling_port.py").write_text(PORT)
    assert command("check", "--port", "scaling_port:right").status == 0
    result = command("check", "--port", "scaling_port:forgetful", "--json", "out.json")
    assert result.status == 1
    (verdict,) = json.loads(Path("out.json").read_text())["verdicts"]
    assert [(each["name"], each["unit"]) for each in verdict["outputs"]] == [
        ("dy", "mm"),
        ("dz", "mm"),
    ]


def test_a_step_that_is_code_says_how_to_go_on(command, X, y):
    model = make_pipeline(pre.FunctionTransformer(lambda rows: rows / 500), MLP)
    model = TransformedTargetRegressor(model, transformer=pre.StandardScaler())
    with pytest.raises(ValueError, match=r"<lambda>.*reference=.*network_only=True"):
        frozen(model, X, y)
    assert not Path("golden").exists()
    _, added = frozen(model, X, y, network_only=True)
    assert added.case.model == ""
    np.testing.assert_array_equal(added.case.data["X_test"], X[45:] / 500)
    assert_close(added.case.data["y_train"].std(axis=0), np.ones(2))
    assert command("check", "--engine", "torch").status == 0


def test_a_scaler_that_saw_the_held_out_rows_is_refused(X, y):
    scaler = pre.StandardScaler().fit(X)
    model = make_pipeline(scaler, clone(MLP).fit(scaler.transform(X[:45]), y[:45]))
    with pytest.raises(ValueError, match=r"does not reproduce.*fitted on other rows"):
        freeze(model, *split(X, y), **NAMES)


@pytest.mark.parametrize(
    "text",
    [
        "__import__('os').getcwd()",
        "FunctionTransformer(np.load)",
        "FunctionTransformer(lambda x: x)",
        "StandardScaler().fit([[1]])",
        "StandardScaler.__init__",
        "Pipeline(**{})",
        "[...]",
    ],
)
def test_a_suites_model_cannot_run_code(text):
    with pytest.raises(ValueError, match=r"cannot hold|Unknown name|cannot be built"):
        build(text, {})
    assert build("Pipeline([('a', PCA())], memory='folder')", {}).memory is None


def unseeded(X, y):
    return clone(SCALED).set_params(mlpregressor__random_state=None).fit(X, y)


def trained_further(X, y):
    return clone(MLP).set_params(warm_start=True).fit(X, y).fit(X, y)


def with_an_unseeded_step(X, y):
    return clone(make_pipeline(GaussianRandomProjection(2), SCALED)).fit(X, y)


@pytest.mark.parametrize(
    ("train", "cause"),
    [
        (unseeded, "no integer random_state"),
        (trained_further, "trained further"),
        (lambda X, y: clone(MLP).partial_fit(X, y), "trained otherwise"),
        (with_an_unseeded_step, "draws random numbers"),
    ],
)
def test_a_model_that_no_fit_gives_again_has_its_predictions_frozen(command, X, y, train, cause):
    model = train(X[:45], y[:45])
    added = freeze(model, *split(X, y), suite="mine", case="frozen")
    assert added.case.metric_only
    assert cause in repr(added)
    np.testing.assert_array_equal(added.golden.trace["end/predictions"], model.predict(X[45:]))
    before = files_in()
    command("golden", "regen")
    assert command("golden", "accept", "--all").status == 0
    assert not freeze(model, *split(X, y), suite="mine", case="frozen").is_new
    assert files_in() == before


def test_a_frozen_model_is_held_to_its_error_and_the_report_says_so(command, frame):
    X, y = frame[["a", "b", "c"]], frame.a + frame.b
    mlp = MLPRegressor(activation="identity", solver="lbfgs", random_state=np.random.RandomState(0))
    frozen(mlp, X, y)
    result = command("check", "--engine", "torch", "--html", "report.html")
    assert result.status == 0
    assert "metric" in result.out
    assert "exact" not in result.out
    Path("far_port.py").write_text("import torch\ntrain = lambda X, y, p: torch.nn.Linear(3, 1)")
    assert command("check", "--port", "far_port:train").status == 1


def test_the_same_model_again_changes_nothing_and_another_is_refused(X, y):
    frozen(SCALED, X, y)
    before = files_in()
    assert "nothing changed" in repr(frozen(SCALED, X, y)[1])
    with pytest.warns(UserWarning, match="keeps its tolerances"):
        frozen(SCALED, X, y, tolerances={"rmse": 1})
    for model, targets in ((MODELS["both sides"], y), (SCALED, y + 1)):
        with pytest.raises(ValueError, match="already exists"):
            frozen(model, X, targets)
    assert files_in() == before


AUTOLOGGED = """
import pathlib, mlflow, mlp_parity
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from tests.support import regression

def store():
    return {path: path.read_bytes() for path in pathlib.Path("mlruns").rglob("*") if path.is_file()}

X, y = regression()
mlflow.sklearn.autolog(log_models=False, log_datasets=False)
model = make_pipeline(StandardScaler(), MLPRegressor(max_iter=3, random_state=0))
with mlflow.start_run() as run:
    model.fit(X, y)
    before = store()
    mlp_parity.freeze(model, X, y, X, y, suite="mine", case="inside")
    assert store() == before
before = store()
mlp_parity.freeze(model, X, y, X, y, suite="mine", case="outside")
assert store() == before
model.fit(X, y)
assert store() != before
"""


def test_freeze_leaves_an_autologging_store_untouched(tmp_path):
    pytest.importorskip("mlflow")
    settings = {"MLFLOW_ALLOW_FILE_STORE": "true", "MLFLOW_DISABLE_TELEMETRY": "true"}
    uri = (tmp_path / "mlruns").as_uri()
    result = run_python("-c", AUTOLOGGED, cwd=tmp_path, MLFLOW_TRACKING_URI=uri, **settings)
    assert result.returncode == 0, result.stderr
