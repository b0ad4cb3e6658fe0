import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.base import clone

from mlp_parity import MLPClassifier
from tests.support import assert_close, classification

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.mark.parametrize("container", [np.asarray, scipy.sparse.csr_matrix])
@pytest.mark.parametrize(
    "params", [{"engine": "torch"}, {"engine": "lightning"}, {"solver": "sgd"}, {"solver": "lbfgs"}]
)
def test_cuda_gives_the_cpus_model(params, container):
    X, y = classification(200)
    cpu = MLPClassifier(max_iter=15, early_stopping=True, random_state=0, **params)
    gpu = clone(cpu).set_params(device="cuda").fit(container(X), y)
    assert isinstance(gpu.predict_proba(X), np.ndarray)
    assert_close(gpu.predict_proba(X), cpu.fit(X, y).predict_proba(X), 1e-8)
    assert gpu.n_iter_ == cpu.n_iter_
