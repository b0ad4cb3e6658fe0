import json
import os
import signal
import tomllib
from pathlib import Path

import numpy as np
import pytest
from sklearn.neural_network import MLPRegressor

from mlp_parity.harness.goldens import store
from mlp_parity.harness.goldens.suites import load_suite
from mlp_parity.harness.intake import adding, place
from mlp_parity.harness.judging import spread
from mlp_parity.harness.judging.spread import metric_tolerance
from tests.harness.intake.conftest import SMALL, files_in
from tests.support import run_python

SUITE = Path("golden/mine/suite.toml")


def case_named(name):
    return load_suite(SUITE.parent, [name]).cases[0]


def assert_golden_is_plain_scikit_learn(name, params):
    case = case_named(name)
    model = MLPRegressor(**params).fit(case.data["X_train"], case.data["y_train"])
    trace = store.Store(Path("golden")).read(case).trace
    np.testing.assert_array_equal(trace["end/predictions"], model.predict(case.data["X_test"]))


def test_init_writes_what_check_then_gates(init, command):
    result = init()
    assert result.status == 0
    assert result.err == ""
    for fact in ("48 to train on, 12 held out", "3: a, b, c", "epochs     5", "horizon", "1e-09"):
        assert fact in result.out
    assert result.out.endswith("Next: mlp-parity check mine\n")
    assert_golden_is_plain_scikit_learn("dy-dz", SMALL)
    assert case_named("dy-dz").tolerances.metric == metric_tolerance(case_named("dy-dz"))
    assert command("check", "mine", "--engine", "torch").status == 0


def test_the_same_numbers_give_the_same_bytes(init, frame):
    pytest.importorskip("pyarrow")
    frame.to_csv("excel.csv", index=False, sep=";", decimal=",", encoding="utf-8-sig")
    frame.to_parquet("table.parquet")
    for data in ("table.csv", "excel.csv", "table.parquet"):
        assert init("--golden", f"from-{data}", data=data).status == 0
    assert (
        files_in("from-table.csv") == files_in("from-excel.csv") == files_in("from-table.parquet")
    )


@pytest.mark.parametrize("seed", [{}, {"random_state": None}, {"random_state": "None"}])
def test_a_missing_seed_is_fixed_and_said(init, seed):
    assert "uses random_state=0" in init(params={"max_iter": 2} | seed).out
    assert_golden_is_plain_scikit_learn("dy-dz", {"max_iter": 2, "random_state": 0})


def test_a_test_file_is_matched_by_column_name(init, frame):
    frame[:7].iloc[:, ::-1].to_csv("test.csv", index=False)
    assert init("--test", "test.csv", "--features", "c,a").status == 0
    data = case_named("dy-dz").data
    np.testing.assert_array_equal(data["X_train"], frame[["c", "a"]])
    np.testing.assert_array_equal(data["X_test"], frame[["c", "a"]][:7])


def test_a_classifier_holds_out_a_fifth_of_each_class(init, command, frame):
    frame.assign(kind=["rare"] * 10 + ["usual"] * 50).to_csv("table.csv", index=False)
    assert "rare, usual" in init("--target", "kind", "--classifier").out
    assert sorted(case_named("kind").data["y_test"]) == ["rare"] * 2 + ["usual"] * 10
    assert command("check", "--engine", "torch").status == 0


def test_a_new_case_keeps_the_suite_text_and_inherits_nothing(init):
    theirs = (
        b'\xef\xbb\xbf# Mine.\r\nformat_version = 1\r\nestimator = "train_residual_mlp"\r\n'
        b'data = "other"\r\nparams = { alpha = 5.0, early_stopping = true, max_iter = 9 }\r\n'
        b'fit = { dtype = "float32" }\r\n'
        b'model = "make_pipeline(PCA(), network)"\r\nmetric_only = true\r\n'
        b'tolerances = { exact = 1e-3, rmse = 9, unit = "m", no_worse = true }  # loose'
    )
    SUITE.parent.mkdir(parents=True)
    SUITE.write_bytes(theirs)
    assert init("--case", "v1.2").status == 0
    assert SUITE.read_bytes().startswith(theirs)
    assert b"\n" not in SUITE.read_bytes().replace(b"\r\n", b"")
    assert_golden_is_plain_scikit_learn("v1.2", SMALL)
    assert case_named("v1.2").tolerances.exact == 1e-9
    case = case_named("v1.2")
    assert not any([case.tolerances.rmse, case.tolerances.no_worse, case.metric_only])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("format_version = 1\n[params]\nn_epochs = 3\n", "sets 'n_epochs' for every case"),
        ("format_version = 2\n", "format_version is 2"),
        ("format_version = 1\ncases = { old = {} }\n", "Cannot add the case to"),
        ("format_version = 1\ncases = 3\n", "suite.toml"),
        ("format_version = ", "suite.toml"),
    ],
)
def test_a_suite_that_cannot_take_the_case_is_left_alone(init, text, message):
    SUITE.parent.mkdir(parents=True)
    SUITE.write_text(text)
    before, result = files_in(), init()
    assert (result.status, files_in()) == (2, before)
    assert message in result.err
    assert "Traceback" not in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ((), "The case mine/dy-dz already exists"),
        (("--case", "DY-dz"), "The case mine/dy-dz already exists"),
        (("--case", "kept"), "Kept.npz already exists"),
        (("--case", "orphan"), "orphan.json already exists"),
        (("--name", "Mine"), "only in letter case"),
        (("--name", "../out"), "cannot name a suite"),
        (("--name", "link"), "outside golden"),
        (("--case", "../../../out"), "cannot name a case"),
    ],
)
def test_nothing_is_overwritten_or_written_outside(init, options, message):
    init()
    Path("golden/mine/data/Kept.npz").write_text("mine")
    Path("golden/mine/results/orphan.json").write_text("mine")
    Path("elsewhere").mkdir()
    Path("golden/link").symlink_to(Path("elsewhere").resolve())
    before, result = files_in(), init(*options)
    assert (result.status, files_in()) == (2, before)
    assert message in result.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--params", "{'alpha': 1}"), "not JSON"),
        (("--params", "[1]"), "expected a JSON object"),
        (("--params", '{"alhpa": 1}'), "Did you mean 'alpha'"),
        (("--params", '{"alpha": null}'), "None is not a value"),
        (("--params", '{"alpha": -1}'), "'alpha' parameter"),
        (("--params", '{"random_state": 1.5}'), "integer random_state"),
        (("--params", '{"hidden_layer_sizes": [0]}'), "hidden_layer_sizes"),
        (("--params", '{"hidden_layer_sizes": [99999, 99999]}'), "the limit is 10,000,000"),
        (("--params", '{"solver": "sgd", "learning_rate_init": 1e9}'), "cannot fit"),
        (("--tolerances", '{"rmse": {"dx": 1}}'), "Unknown output 'dx'"),
        (("--tolerances", '{"rmse": null}'), "Cannot add the case"),
        (("--model", "make_pipeline(Scaler(), network)"), "Unknown name 'Scaler'"),
        (("--model", "MLPRegressor()"), "no `network` in it"),
        (("--reference", "absent:train"), "no module 'absent'"),
        (("--features", "a,dy"), "both a feature and a target"),
        (("--features", "a,A"), "named twice"),
        (("--target", "dy,"), "expected column names"),
        (("--test", "absent.csv"), "There is no file absent.csv"),
        (("--classifier",), "neither 0 nor 1"),
    ],
)
def test_a_bad_request_names_its_cause_and_writes_nothing(init, options, message):
    result = init(*options)
    assert result.status == 2
    assert message in result.err
    assert "Traceback" not in result.err
    assert not Path("golden").exists()


def fill_the_disk():
    raise OSError("No space left on device")


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)


@pytest.mark.parametrize("suite_exists", [False, True])
@pytest.mark.parametrize("at_write", range(4))
@pytest.mark.parametrize(("mishap", "status"), [(fill_the_disk, 2), (terminate, 130)])
def test_a_mishap_at_any_write_leaves_nothing_half_added(
    init, monkeypatch, suite_exists, at_write, mishap, status
):
    if suite_exists:
        init("--case", "first")
    before, writes, write = files_in(), iter(range(4)), place.write_atomically

    def unlucky_write(path, content):
        if next(writes) == at_write:
            mishap()
        write(path, content)

    for module in (place, store):
        monkeypatch.setattr(module, "write_atomically", unlucky_write)
    assert init().status == status
    assert files_in() == before


KILLED = """
import os, signal, sys
from mlp_parity.cli import main
writes, replace = iter(range(int(sys.argv[1]))), os.replace
os.replace = lambda *paths: (
    os.kill(os.getpid(), signal.SIGKILL) if next(writes, None) is None else replace(*paths)
)
main(sys.argv[2:])
"""


@pytest.mark.parametrize("writes", [1, 3])
def test_init_killed_between_its_writes_succeeds_when_run_again(init, command, writes):
    usual = ("init", "table.csv", "--target", "dy,dz", "--name", "mine", "--params")
    killed = run_python("-c", KILLED, writes, *usual, json.dumps(SMALL), cwd=".")
    assert killed.returncode == -signal.SIGKILL
    assert "an attempt that was killed" in init("--features", "a").err
    assert init().status == command("golden", "verify").status == 0


def test_a_model_and_tolerances_by_name(init, command):
    model = "make_pipeline(make_column_transformer((StandardScaler(), ['c', 'a'])), network)"
    stated = {"rmse": {"dz": 0.02}, "unit": "mm", "no_worse": True}
    result = init("--model", model, "--tolerances", json.dumps(stated))
    assert "+0.02 mm in that RMSE" in result.out
    case = case_named("dy-dz")
    assert (case.output_names, case.tolerances.rmse) == (("dy", "dz"), {"dz": 0.02})
    assert case.tolerances.metric > 0
    assert store.Store(Path("golden")).read(case).trace["end/coefs_0"].shape == (2, 4)
    assert command("check", "--engine", "torch").status == 0


def test_seeds_shared_among_processes_give_the_same_tolerance(init, monkeypatch):
    init()
    monkeypatch.setattr(spread, "_WORTH_SHARING_SECONDS", 0)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    assert metric_tolerance(case_named("dy-dz")) == case_named("dy-dz").tolerances.metric


def test_a_case_added_during_the_fits_is_not_lost(init, monkeypatch):
    def add_another_meanwhile(*arguments):
        monkeypatch.setattr(adding, "metric_tolerance", metric_tolerance)
        assert init("--case", "quick").status == 0
        return 0.1

    monkeypatch.setattr(adding, "metric_tolerance", add_another_meanwhile)
    assert init("--case", "slow").status == 0
    assert list(tomllib.loads(SUITE.read_text())["cases"]) == ["quick", "slow"]
