"""Estimators that released versions pickled, as MLflow does, keep opening.

Each file holds a classifier, four synthetic rows, and the probabilities that it gave them.
"""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import clone

import mlp_parity


@pytest.mark.skipif(np.__version__ < "2", reason="NumPy 2 pickled the arrays")
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("release", ["88f9c8e", "48089c0", "18f7d74", "2549605", "694c586"])
def test_a_pickle_predicts_saves_and_trains(release, tmp_path):
    path = Path(__file__).with_name("pickled") / f"{release}.pickle"
    model, X, expected = pickle.loads(path.read_bytes())
    model.save(tmp_path / "model.safetensors")
    for each in (model, mlp_parity.load(tmp_path / "model.safetensors")):
        assert_allclose(each.predict_proba(X), expected, atol=1e-5)
    assert clone(model).fit(X, [0, 1, 0, 1]).n_iter_ == 2
