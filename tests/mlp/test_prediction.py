import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse

from mlp_parity import MLPClassifier, MLPRegressor
from mlp_parity.mlp import prediction
from tests.support import assert_close, classification, reference_for


@pytest.mark.parametrize("in_the_kernel", [False, True])
@pytest.mark.parametrize(
    ("dtype", "store"),
    [
        (np.float64, np.asarray),
        (np.float64, sparse.csr_matrix),
        (np.float64, lambda X: X.astype(np.int16)),
        (np.float32, np.asfortranarray),
        (np.float32, lambda X: X.astype(np.float64)),
    ],
)
def test_many_rows_give_scikit_learns_probabilities(monkeypatch, dtype, store, in_the_kernel):
    X, y = classification()
    ours = MLPClassifier(hidden_layer_sizes=(20, 9), activation="tanh", max_iter=3, random_state=0)
    theirs = reference_for(ours).fit(X, y)
    ours.fit(X, y).fit(X.astype(dtype), y)
    theirs.coefs_, theirs.intercepts_ = ours.coefs_, ours.intercepts_
    monkeypatch.setattr(prediction, "_kernel_pays", lambda *size: in_the_kernel)
    monkeypatch.setattr(prediction, "_in_numpy" if in_the_kernel else "_in_the_kernel", None)
    many = store(3 * classification(100_001)[0].astype(dtype))
    found, expected = ours.predict_proba(many), theirs.predict_proba(many)
    assert found.dtype == expected.dtype
    assert_close(found, expected, 100 * np.finfo(found.dtype).eps)


ONLY_PREDICTS = """
import sys, numpy as np, mlp_parity
model, X = mlp_parity.load(sys.argv[1]), np.random.default_rng(0).normal(size=(300_000, 3))
small = model.predict(X[:200_000])
assert "numba" not in sys.modules
large = model.predict(X)
assert "numba" in sys.modules
assert np.array_equal(model.predict(X), large)
assert np.array_equal(model.predict(X[:200_000]), small)
assert np.allclose(large[:200_000], small, rtol=0, atol=1e-13)
"""


def test_only_a_large_call_loads_the_kernel_and_a_repeated_call_gives_the_same_bits(tmp_path):
    model = MLPRegressor(hidden_layer_sizes=(64, 64), tol=1).fit(np.eye(3), np.arange(3))
    model.save(tmp_path / "model")
    subprocess.run([sys.executable, "-c", ONLY_PREDICTS, tmp_path / "model"], check=True)
