"""What each release wrote still opens, and means the same. `write.py` says how to add one."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import mlp_parity
from mlp_parity.cli import main
from tests.released import fits
from tests.support import assert_close

HERE = Path(__file__).parent
RELEASES = ["88f9c8e", "48089c0", "18f7d74", "2549605", "694c586"]
# Rounding is another library's or machine's now, and these are in float32.
LOOSER = {"float32": 1e-5, "realmlp-values": 1e-4, "realmlp-members": 1e-4}
LOOSER |= dict.fromkeys(fits.LATER, 1e-4)


@pytest.fixture(params=RELEASES, autouse=True)
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / request.param, tmp_path / "copy"))
    return request.param


def assert_as_released(obtained, name, suffix=""):
    with np.load("expected.npz") as expected:
        assert obtained.dtype == expected[name + suffix].dtype
        assert_close(obtained, expected[name + suffix], LOOSER.get(name, 1e-9))


@pytest.mark.parametrize("name", fits.ESTIMATORS | fits.LATER)
def test_a_saved_model_predicts_as_it_did(name, release):
    if name in fits.LATER and RELEASES.index(release) < RELEASES.index(fits.FIRST_IN[name]):
        pytest.skip("This release had no such model.")
    unfitted, rows, _ = fits.unfitted(name)
    model = mlp_parity.load(f"{name}.safetensors")
    assert (type(model), model.get_params()) == (type(unfitted), unfitted.get_params())
    assert_as_released(fits.outputs(model, rows[:5]), name)


@pytest.mark.parametrize("name", fits.TWINS)
def test_a_saved_model_trains_on_as_it_did(name):
    _, rows, targets = fits.unfitted(name)
    model = mlp_parity.load(f"{name}.safetensors").set_params(early_stopping=False)
    model.partial_fit(rows, targets)
    assert_as_released(fits.outputs(model, rows[:5]), name, " trained on")


@pytest.mark.parametrize("name", fits.TWINS)
def test_a_killed_fit_resumes_to_the_model_of_the_whole_fit(name, capsys):
    model, rows, targets = fits.unfitted(name, verbose=True)
    model.fit(rows, targets, checkpoint=f"{name}.checkpoint")
    assert capsys.readouterr().out.startswith("Iteration 2,")
    assert_as_released(fits.outputs(model, rows[:5]), name)


def test_a_lightning_checkpoint_predicts_and_resumes():
    loaded = mlp_parity.LitResidualRegressor.load_from_checkpoint("module.ckpt")
    assert_as_released(mlp_parity.predict(loaded, fits.X[:5]), "module")
    resumed, _ = fits.module_after(6, ckpt_path="module.ckpt")
    assert_as_released(mlp_parity.predict(resumed, fits.X[:5]), "module resumed")


def test_the_reference_still_gives_the_goldens():
    assert main(["golden", "verify"]) == 0


def keys_in(value, path=""):
    if isinstance(value, list):
        return {key for each in value for key in keys_in(each, path)}
    items = value.items() if isinstance(value, dict) else ()
    return {path}.union(*(keys_in(each, f"{path}/{key}") for key, each in items))


def meaning(report):
    stated = ("suite", "case", "subject", "status", "horizon", "recorded_with")
    verdicts = [[each.get(key) for key in stated] for each in report.get("verdicts", ())]
    causes = [each["id"] for each in report.get("causes", ())]
    return report["format_version"], report.get("passed"), verdicts, causes


@pytest.mark.parametrize("name", fits.REPORTS)
def test_a_command_gives_the_verdicts_of_its_old_report_under_the_same_keys(name):
    path = Path(f"{name}.json")
    old = json.loads(path.read_text("utf-8"))
    status = main([*fits.REPORTS[name].split(), "--json", path.name])
    new = json.loads(path.read_text("utf-8"))
    assert (status, meaning(new)) == (old.get("exit_status", 1), meaning(old))
    assert not keys_in(old) - keys_in(new)
