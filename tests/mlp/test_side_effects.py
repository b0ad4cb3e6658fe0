"""Each test runs in a fresh process, where nothing has been imported or printed before."""

import signal

import pytest

from tests.support import ENGINES, run_python, start_python

QUIET = """
import logging, os, random, signal, warnings
import lightning, numpy as np, scipy.linalg, threadpoolctl, torch
from mlp_parity import predict, train_residual_mlp

logging.disable(logging.INFO); lightning.seed_everything(1); logging.disable(logging.NOTSET)
torch.backends.cudnn.benchmark = True
X = np.random.rand(60, 2) + torch.rand(1).item() + random.random()
loggers = [logging.root, *map(logging.getLogger, list(logging.root.manager.loggerDict))]
pools = threadpoolctl.ThreadpoolController()

def state():
    return {
        "streams": (random.getstate(), str(np.random.get_state()), torch.get_rng_state().tolist()),
        "flags": (torch.backends.cudnn.benchmark, torch.are_deterministic_algorithms_enabled(),
                  torch.get_default_dtype(), torch.is_grad_enabled(), np.geterr()),
        "denormals": 5e-324 * len("x"),
        "threads": (torch.get_num_threads(), pools.info()),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)],
        "loggers": [(each.level, each.handlers[:], each.filters[:]) for each in loggers],
        "environment": dict(os.environ),
    }

for engine in ("compiled", "torch", "lightning"):
    before = state()
    params = {"random_state": 0, "tol": 1, "early_stopping": True}
    predict(train_residual_mlp(X, X.sum(1), params, 1, patience=1, engine=engine), X)
    assert not (changed := [k for k, v in state().items() if v != before[k]]), (engine, changed)
"""

ENDLESS = """
import sys, numpy as np
from mlp_parity import MLPRegressor
X = np.random.default_rng(0).normal(size=(2000, 3))
model = MLPRegressor(max_iter=10**9, n_iter_no_change=np.inf, verbose=True, engine=sys.argv[1])
try:
    model.fit(X, X[:, 0])
except KeyboardInterrupt:
    sys.exit(f"usable: {np.isfinite(model.predict(X)).all()}")
"""


def test_a_fit_leaves_no_trace(tmp_path):
    result = run_python("-c", QUIET, cwd=tmp_path)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    assert not list(tmp_path.iterdir())


def test_an_estimator_needs_neither_torch_nor_lightning(tmp_path):
    script = (
        "import sys; from mlp_parity import MLPRegressor;"
        "MLPRegressor(tol=1e9).fit([[0], [1]], [0, 1]).predict([[2]]);"
        "print({'torch', 'lightning'} & set(sys.modules))"
    )
    assert run_python("-c", script, cwd=tmp_path).stdout == "set()\n"


def signalled(engine, number, folder):
    with start_python("-u", "-c", ENDLESS, engine, cwd=folder) as process:
        try:
            assert process.stdout.readline().startswith("Iteration 1")
            process.send_signal(number)
            return process.communicate(timeout=60)[1], process.returncode
        finally:
            process.kill()


@pytest.mark.parametrize("engine", ENGINES)
def test_ctrl_c_is_raised_and_the_weights_so_far_are_kept(engine, tmp_path):
    stderr, _ = signalled(engine, signal.SIGINT, tmp_path)
    assert "Training interrupted by user." in stderr
    assert "usable: True" in stderr


def test_sigterm_inside_lightning_is_no_success(tmp_path):
    assert signalled("lightning", signal.SIGTERM, tmp_path)[1] == 128 + signal.SIGTERM
