from pathlib import Path

import pytest
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline

from mlp_parity.harness.goldens.suites import load_suite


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


def test_a_pipeline_gives_the_parameters_of_its_mlp_step_alone(init, logged):
    mlp = MLPRegressor(hidden_layer_sizes=(4,), max_iter=3, tol=0.25, random_state=7)
    pipeline = make_pipeline(PCA(tol=0.5, random_state=1), mlp)
    result = init(*logged(pipeline.get_params()), params={})
    assert added().values == mlp.get_params()
    assert "pca__tol" in result.out
    assert "other steps are NOT applied" in result.out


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
