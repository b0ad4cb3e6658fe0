import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from mlp_parity import RealMLPEnsembleRegressor
from tests.realmlp.common import classifier, labels_of, regressor

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("weight", [None, np.linspace(1, 2, 160)], ids=["plain", "weighted"])
def test_a_short_fit_matches_the_cpu(X, y, weight):
    cpu, gpu = (regressor(p_drop=0, device=name).fit(X, y, weight) for name in ("cpu", "cuda"))
    assert_allclose(gpu.predict(X), cpu.predict(X), atol=1e-3 * y.std())


def test_dropout_repeats_and_leaves_the_global_generator_alone(X, y):
    before = torch.cuda.get_rng_state()
    first, second = (classifier(device="cuda", n_members=2).fit(X, labels_of(y)) for _ in range(2))
    assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    assert torch.cuda.get_rng_state().equal(before)


def test_a_trainer_lands_on_the_same_model(X, y):
    from lightning import Callback

    plain, trained = (regressor(device="cuda", callbacks=c).fit(X, y) for c in (None, [Callback()]))
    assert_allclose(trained.predict(X), plain.predict(X), atol=1e-5)


def test_the_ensemble_trains_there_and_predicts_on_the_cpu(X, y):
    params = {"n_members": 4, "n_folds": 2, "member_params": {"epochs": 4}, "random_state": 0}
    cpu, gpu = (RealMLPEnsembleRegressor(device=d, **params).fit(X, y) for d in ("cpu", "cuda"))
    assert gpu.held_out_score_ == pytest.approx(cpu.held_out_score_, abs=0.1)
    assert gpu.score(X, y) > 0.8
