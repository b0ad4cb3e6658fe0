"""Goldens from a function of the user's own."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import sklearn

from mlp_parity import freeze
from mlp_parity.harness.goldens.store import Store
from mlp_parity.harness.goldens.suites import load_suite
from tests.harness.intake import own_models

OWN = own_models.__name__
RMSE = ("--tolerances", '{"rmse": 0.3, "unit": "mm"}')
CALM, WILD = {"dtype": "float64", "lr": 0.01, "epochs": 10}, {"dtype": "float64", "lr": 1.0}


def added():
    (case,) = load_suite(Path("golden/mine")).cases
    return case, Store(Path("golden")).read(case)


@pytest.mark.parametrize(
    ("function", "params", "is_stable", "first"),
    [
        ("physics", CALM, True, "end/net.0.weight"),
        ("physics", CALM | {"curve": True}, True, "at epoch 1, in curve/loss"),
        ("physics", WILD, False, "first part after step"),
        ("physics", WILD | {"curve": True, "epochs": 60}, False, "/net.0.weight"),
        ("quasi_newton", {"max_iter": 300, "random_state": 0}, False, "horizon/coefs_.0"),
    ],
)
def test_a_thousandth_of_alpha_fails_and_review_brings_it_along(
    init, command, monkeypatch, function, params, is_stable, first
):
    assert init("--reference", f"{OWN}:{function}", *RMSE, params=params).status == 0
    case, golden = added()
    assert (case.tolerances.exact, golden.horizon is None) == (1e-9, is_stable)
    assert command("check").status == 0
    monkeypatch.setattr(own_models, "ALPHA", 1.001e-4)
    result = command("check")
    assert result.status == 1
    assert first in result.out
    assert command("golden", "regen").status == 0
    assert "mine/dy-dz: moved" in command("golden", "diff").out
    assert command("golden", "accept").status == command("check").status == 0


def test_a_fit_that_is_good_to_some_digits_gets_the_tolerance_that_it_allows(
    init, command, monkeypatch
):
    init("--reference", f"{OWN}:Grating", "--target", "dy", params={"start": None})
    case, golden = added()
    assert 1e-9 < case.tolerances.exact <= 1e-4
    assert golden.horizon is None
    monkeypatch.setattr(own_models, "TILT", 1.001)
    assert "end/angles" in command("check").out


def test_float32_is_held_to_the_end_if_it_is_stable(init, command, monkeypatch):
    init("--reference", f"{OWN}:physics", *RMSE, params=CALM | {"dtype": "float32"})
    assert added()[1].horizon is None
    monkeypatch.setattr(own_models, "TILT", 1.001)
    assert "end/tilt" in command("check").out


def test_any_other_function_can_be_held_against_it(init, command):
    init("--reference", f"{OWN}:ridge", params={"alpha": 2.0})
    assert command("check", "--port", f"{OWN}:torch_ridge").status == 0
    assert command("check", "--port", f"{OWN}:torch_ridge_slightly_off").status == 1


def test_no_report_calls_the_golden_scikit_learns(init, command, monkeypatch):
    outputs = [init("--reference", f"{OWN}:physics", *RMSE, params=CALM).out]
    for alpha in (1e-4, 1):
        monkeypatch.setattr(own_models, "ALPHA", alpha)
        outputs.append(command("check", "--html", "out.html", "--json", "out.json").out)
        outputs += [Path(name).read_text("utf-8") for name in ("out.html", "out.json")]
    command("golden", "regen")
    for output in [*outputs, command("golden", "diff").out]:
        assert f"{OWN}:physics" in output
        assert not re.search(r'scikit-learn(?!(": ")? ?\d)', output)
    assert added()[1].versions["scikit-learn"] == sklearn.__version__


def test_a_function_that_never_repeats_itself_declares_the_metric_tier(init, command):
    assert "only to its held-out error" in init("--reference", f"{OWN}:unseeded", params={}).out
    assert added()[0].metric_only
    suite = Path("golden/mine/suite.toml")
    suite.write_text(suite.read_text().replace("metric_only = true", ""))
    assert "parts from itself" in command("golden", "regen").err


def test_a_classifier(init, command, frame, monkeypatch):
    frame.assign(kind=np.where(frame.a > frame.b, "up", "down")).to_csv("table.csv", index=False)
    init("--reference", f"{OWN}:logistic", "--target", "kind", "--classifier", params={})
    assert command("check").status == 0
    monkeypatch.setattr(own_models, "ALPHA", 1.001e-4)
    assert "end/coef_" in command("check").out


@pytest.fixture
def split(frame):
    X, y = frame[["a", "b", "c"]], frame[["dy", "dz"]]
    return X[:45], y[:45], X[45:], y[45:]


def test_freeze_takes_the_function_by_itself_or_beside_its_model(split, command):
    options = {"suite": "mine", "case": "ridge", "params": {"alpha": 2.0, "max_iter": None}}
    model = own_models.ridge(*(part.to_numpy() for part in split[:2]), {"alpha": 2.0})
    assert freeze(own_models.ridge, *split, **options).is_new
    assert not freeze(f"{OWN}:ridge", *split, **options).is_new
    assert not freeze(model, *split, reference=own_models.ridge, **options).is_new
    np.testing.assert_allclose(added()[1].trace["end/coef_"], model.coef_)
    assert command("check", "--json", "out.json").status == 0
    outputs = json.loads(Path("out.json").read_text())["verdicts"][0]["outputs"]
    assert [each["name"] for each in outputs] == ["dy", "dz"]
    with pytest.raises(ValueError, match="does not reproduce"):
        freeze(model, *split, reference=own_models.ridge, suite="mine", case="other")
    with pytest.raises(ValueError, match="top level of a module"):
        freeze(lambda X, y, params: model, *split, suite="mine", case="other")


def test_freeze_again_after_the_function_changed_points_to_review(split, monkeypatch):
    options = {"suite": "mine", "case": "own", "params": CALM, "tolerances": {"rmse": 1}}
    freeze(own_models.physics, *split, **options)
    monkeypatch.setattr(own_models, "ALPHA", 1)
    with pytest.raises(ValueError, match="golden regen mine/own"):
        freeze(own_models.physics, *split, **options)
