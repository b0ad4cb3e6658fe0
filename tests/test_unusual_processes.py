"""Fits and predictions where Numba does not work, after a fork, and after the main thread."""

import os

import pytest

from tests.support import run_python

PRELUDE = """
import os, threading, warnings
import numpy as np
from sklearn import clone
from mlp_parity import MLPRegressor, RealMLPRegressor
X = np.random.default_rng(0).normal(size=(3000, 4))
y = X[:, 0] - X[:, 1]
twin = MLPRegressor(hidden_layer_sizes=(99, 99), max_iter=5, random_state=0)
realmlp = RealMLPRegressor(epochs=3, hidden_width=128, lr=0.03, lr_sched='cos', random_state=0)
"""
WITHOUT_NUMBA = """
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    for model in (twin, realmlp):
        for dtype in (np.float64, np.float32):
            assert model.fit(X.astype(dtype), y).score(X, y) > 0.9
assert twin.engine_ == "torch"
print(*(each.message for each in caught if "Numba" in str(each.message)), sep="\\n")
try:
    twin.set_params(engine="compiled").fit(X, y)
except ValueError as error:
    print(error)
"""
FORKED = """
import signal, torch
torch.set_num_threads(2)
torch.ones(10**6).exp()
expected = [model.fit(X, y).predict(np.tile(X, (9, 1))) for model in (twin, realmlp)]
if os.fork() == 0:
    signal.alarm(120)
    for model, before in zip((twin, realmlp), expected):
        print((model.predict(np.tile(X, (9, 1))) == before).all(), flush=True)
        print((model.fit(X, y).predict(np.tile(X, (9, 1))) == before).all(), flush=True)
    os._exit(0)
os.wait()
"""
OUTLIVING = """
def late():
    threading.main_thread().join()
    for model in (twin, realmlp, clone(realmlp).set_params(n_members=3)):
        print(model.fit(X, y).score(np.tile(X, (9, 1)), np.tile(y, 9)) > 0.9)
threading.Thread(target=late).start()
"""


@pytest.mark.parametrize(
    ("breakage", "cause"),
    [
        ("import os; os.environ['NUMBA_DISABLE_JIT'] = '1'", "NUMBA_DISABLE_JIT"),
        ("import numba.core.cgutils as m; del m.unpack_tuple", "unpack_tuple"),
    ],
    ids=["switched off", "fails in compiling"],
)
def test_without_numba_one_warning_and_the_torch_path(breakage, cause, tmp_path):
    script = breakage + PRELUDE + WITHOUT_NUMBA
    result = run_python("-c", script, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
    assert result.returncode == 0, result.stderr
    warning, refusal = result.stdout.splitlines()
    assert cause in warning
    assert cause in refusal
    assert "Use engine='torch'" in refusal


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_predicts_and_fits_as_its_parent(tmp_path):
    result = run_python("-c", PRELUDE + FORKED, cwd=tmp_path, OPENBLAS_NUM_THREADS="2")
    assert result.stdout.split() == ["True"] * 4, result.stderr


def test_a_thread_that_outlives_the_main_one_fits_and_predicts(tmp_path):
    result = run_python("-c", PRELUDE + OUTLIVING, cwd=tmp_path, OPENBLAS_NUM_THREADS="2")
    assert result.stdout.split() == ["True"] * 3, result.stderr
