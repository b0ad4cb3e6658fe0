import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from torch import nn

from mlp_parity.harness.errors import HarnessError
from mlp_parity.harness.ports import Port, linear_layers, load_port, port_predictions

X, Y = np.arange(12.0).reshape(4, 3), np.arange(4.0)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ("json", "module:function"),
        ("port.py:train", "module:function"),
        ("ports/mine:train", "module:function"),
        ("no_such.module:train", "there is no module 'no_such.module'"),
        ("json:train", "has no 'train'"),
        ("math:pi", "is a float"),
        ("needs_more:train", "line 1.*No module named 'not_installed'"),
    ],
)
def test_a_bad_spec_names_its_fault(folder, spec, message):
    (folder / "needs_more.py").write_text("import not_installed")
    with pytest.raises(HarnessError, match=f"(?s){message}"):
        load_port(spec)


def test_a_port_gets_the_keywords_it_names_and_copies_of_the_rest(capsys):
    given = {}

    def train(X, y, params, n_outputs, patience=1, *, val_frac=0.5):
        given.update(y=y.shape, params=dict(params), keywords=(n_outputs, patience, val_frac))
        X[:] = y[:] = 0
        params.clear()
        print("a banner")
        return nn.Identity()

    params = {"n_iter_no_change": 4}
    Port(train, "p").train(X, Y, params)

    assert given == {"y": (4, 1), "params": {"n_iter_no_change": 4}, "keywords": (1, 4, 0.1)}
    assert (X.sum(), Y.sum(), params) == (66, 6, {"n_iter_no_change": 4})
    assert capsys.readouterr().out == ""


def test_a_parameter_that_the_port_insists_on_gets_its_default():
    port = Port(lambda X, y, params: nn.Dropout(params["alpha"] + params["momentum"]), "p")
    assert port.train(X, Y, {}).p == 1e-4 + 0.9


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda X, y, params: params["depth"], "KeyError: 'depth'"),
        (lambda X, y, params: sys.exit(0), "exited"),
        (lambda X, y, params: None, "returned NoneType"),
        (lambda X, y: None, "takes 2 positional arguments"),
    ],
)
def test_a_port_that_does_not_finish_is_an_error(function, message):
    with pytest.raises(HarnessError, match=message):
        Port(function, "p").train(X, Y, {})


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
def test_sigterm_inside_trainer_fit_still_ends_the_process(tmp_path):
    script = """
import signal, numpy as np
from mlp_parity.harness.ports import Port
from tests.ports import lightning_port
lightning_port.r2_score = lambda *_: signal.raise_signal(signal.SIGTERM) or 0.0
params = {"early_stopping": True, "random_state": 0}
Port(lightning_port.make_port(), "p").train(np.eye(30), np.ones(30), params)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2])
    assert done.returncode == -signal.SIGTERM


def test_predictions_are_made_in_eval_mode_and_in_the_modules_precision():
    module = nn.Sequential(nn.Linear(3, 1), nn.Dropout(0.9), nn.Flatten(0))
    predictions = port_predictions(module, X)

    assert (predictions.shape, predictions.dtype, module.training) == ((4, 1), np.float32, True)
    np.testing.assert_array_equal(predictions, module[0](torch.tensor(X).float()).detach())


def test_layers_come_in_the_order_of_use_whatever_holds_them():
    backwards = nn.ModuleList([nn.Linear(5, 2), nn.Linear(3, 5)])
    raw = nn.ParameterList([torch.ones(3, 5), torch.ones(5, 2), torch.ones(5), torch.ones(2)])

    for module in (backwards, raw):
        shapes = [(weights.shape, bias.shape) for weights, bias in linear_layers(module)]
        assert shapes == [((3, 5), (5,)), ((5, 2), (2,))]
    assert linear_layers(nn.Sequential(nn.Linear(3, 5), nn.LayerNorm(5))) is None
