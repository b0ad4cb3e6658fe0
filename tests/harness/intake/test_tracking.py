from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from mlp_parity.harness.goldens.store import Store
from mlp_parity.harness.goldens.suites import load_suite
from tests.support import assert_close


@pytest.fixture(scope="module", params=["file", "sqlite"])
def client(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlflow")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
        patch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
        mlflow = pytest.importorskip("mlflow")
        uris = {"file": (folder / "mlruns").as_uri(), "sqlite": f"sqlite:///{folder}/mlflow.db"}
        yield mlflow.MlflowClient(uris[request.param])


@pytest.fixture
def logged(client, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", client.tracking_uri)

    def log(params, **tags):
        run_id = client.create_run("0", tags=tags).info.run_id
        for key, value in params.items():
            client.log_param(run_id, key, value)
        return "--mlflow-run", run_id

    return log


def added():
    return load_suite(Path("golden/mine")).cases[0]


def test_logged_strings_become_values_and_other_keys_are_listed(init, logged):
    params = {"hidden_layer_sizes": (4, 3), "shuffle": False, "alpha": 0.5, "max_iter": 900}
    result = init(*logged(params | {"dataset": "v2", "random_state": None}), params={"max_iter": 3})
    assert added().values == params | {"max_iter": 3, "random_state": 0}
    assert "alpha=0.5, hidden_layer_sizes=(4, 3)" in result.out
    assert "Left out, as no parameters of MLPRegressor: dataset." in result.out
    assert "--params overrides max_iter." in result.out


MLP = MLPRegressor(hidden_layer_sizes=(4,), max_iter=3, tol=0.25, random_state=7)
PIPELINE = make_pipeline(SimpleImputer(strategy="median"), PCA(2, random_state=1), MLP)


@pytest.mark.parametrize(
    "model",
    [PIPELINE, TransformedTargetRegressor(PIPELINE, func=np.arcsinh, inverse_func=np.sinh)],
    ids=["pipeline", "target"],
)
def test_a_run_gives_its_whole_model(init, logged, model):
    """As in a search's child run, the printed steps lack a value that was set later."""
    later = {name: 0.5 for name in model.get_params() if name.endswith("alpha")}
    assert init(*logged(model.get_params() | later), params={}).status == 0
    data = added().data
    theirs = clone(model).set_params(**later).fit(data["X_train"], data["y_train"])
    golden = Store(Path("golden")).read(added()).trace["end/predictions"]
    assert_close(golden, theirs.predict(data["X_test"]), 1e-12)


def test_a_logged_classifier_stays_one(init, logged, frame):
    frame.assign(dy=frame.a > 0).to_csv("table.csv", index=False)
    run = logged(MLPClassifier().get_params(), estimator_name="MLPClassifier")
    assert init(*run, "--target", "dy").status == 0
    assert added().estimator == "MLPClassifier"


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_estimators": 5, "random_state": 0}, "no parameter of an MLP"),
        ({"y.hidden_layer_sizes": 4, "z.hidden_layer_sizes": 5}, "several models (y, z)"),
        ({"estimator": "MLPRegressor(alpha=1)", "best_hidden_layer_sizes": 4}, "child runs"),
        (make_pipeline(PCA(), GridSearchCV(MLP, {"alpha": [1]})).get_params(), "holds a search"),
        (make_pipeline(FunctionTransformer(abs), MLP).get_params(), "mlp_parity.freeze"),
        ({"scaler__with_std": True, "mlp__hidden_layer_sizes": 4}, "which steps lie around"),
    ],
)
def test_a_run_that_is_not_one_mlp_is_refused(init, logged, params, message):
    result = init(*logged(params))
    assert result.status == 2
    assert message in result.err


def test_an_unknown_run_is_named(init, logged):
    result = init("--mlflow-run", "0" * 32)
    assert result.status == 2
    assert f"Cannot read MLflow run '{'0' * 32}'" in result.err


@pytest.mark.parametrize("uri", ["absent", "sqlite:///absent"])
def test_a_missing_store_is_not_created(init, logged, monkeypatch, uri):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    assert "There is no MLflow store at" in init("--mlflow-run", "0" * 32).err
    assert not Path("absent").exists()
