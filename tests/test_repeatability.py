"""The process that compiles the kernels, and those that load them, give the same bits."""

import pytest

from tests.support import run_python

FIT = """
import hashlib, mlp_parity
from tests.support import regression
X, y = regression(600)
model = mlp_parity.{}.fit(X, y, abs(y))
print(model.loss_curve_, hashlib.sha256(model.predict(X).tobytes()).hexdigest())
"""


@pytest.mark.parametrize(
    "model",
    [
        "MLPRegressor(hidden_layer_sizes=(70, 33), alpha=1, max_iter=9, random_state=0)",
        "RealMLPRegressor(hidden_width=16, epochs=9, random_state=0)",
    ],
)
def test_a_cold_and_a_warm_cache_agree(model, tmp_path):
    cold, warm = (
        run_python("-c", FIT.format(model), cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path))
        for _ in range(2)
    )
    assert list(tmp_path.rglob("*.nbc"))
    assert (cold.returncode, cold.stdout) == (0, warm.stdout)
