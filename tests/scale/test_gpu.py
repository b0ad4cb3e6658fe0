import pickle

import lightning
import numpy as np
import pytest
import scipy.sparse
import torch
from sklearn.base import clone

from mlp_parity import (
    LitResidualRegressor,
    MLPClassifier,
    MLPRegressor,
    SklearnStopping,
    make_loaders,
    predict,
)
from mlp_parity.harness.judging.verdicts import Status
from tests.ports import everyday_port
from tests.ports.planted import Bench, causes, make_case
from tests.support import (
    assert_close,
    assert_same_weights,
    classification,
    reference_for,
    regression,
)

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


@pytest.mark.parametrize("engine", ["torch", "lightning"])
@pytest.mark.parametrize(("dtype", "tolerance"), [("float64", 1e-9), ("float32", 1e-4)])
def test_cuda_gives_scikit_learns_model(engine, dtype, tolerance):
    X, y = (each.astype(dtype) for each in regression(500, 2))
    ours = MLPRegressor(
        activation="tanh", max_iter=10, random_state=0, engine=engine, device="cuda"
    )
    theirs = reference_for(ours)
    for model in (ours, theirs):
        model.fit(X, y).partial_fit(X, y)
    assert_same_weights(ours, theirs, tolerance)
    assert_close(pickle.loads(pickle.dumps(ours)).predict(X), theirs.predict(X), tolerance)


@pytest.mark.parametrize("engine", ["torch", "lightning"])
def test_a_loss_that_holds_tensors_follows_the_fit_to_the_gpu(engine):
    X, y = classification(200)
    loss = torch.nn.CrossEntropyLoss(torch.tensor([1.0, 2.0, 3.0]), reduction="none")
    cpu = MLPClassifier(loss=loss, max_iter=10, early_stopping=True, random_state=0, engine=engine)
    gpu, weight = clone(cpu).set_params(device="cuda"), np.linspace(1, 2, len(y))
    assert_same_weights(gpu.fit(X, y, weight), cpu.fit(X, y, weight))
    assert loss.weight.device.type == "cpu"


@pytest.mark.parametrize("engine", ["torch", "lightning"])
def test_dropout_repeats_and_leaves_the_global_generator_alone(engine):
    before = torch.cuda.get_rng_state()
    model = MLPRegressor(dropout=0.2, max_iter=5, random_state=0, engine=engine, device="cuda")
    assert_same_weights(model.fit(*regression()), clone(model).fit(*regression()), 0)
    assert torch.cuda.get_rng_state().equal(before)


def test_your_own_trainer_gives_scikit_learns_model(tmp_path):
    X, y = regression(500, 2)
    model = LitResidualRegressor(4, 2, (16,), alpha=0.1, lr=0.03, random_state=0)
    trainer = lightning.Trainer(
        accelerator="cuda",
        devices=1,
        max_epochs=200,
        callbacks=[SklearnStopping(patience=10)],
        default_root_dir=tmp_path,
    )
    trainer.fit(model, *make_loaders(X, y, val_frac=0.1, model=model))
    params = {"alpha": 0.1, "learning_rate_init": 0.03, "early_stopping": True, "random_state": 0}
    frozen = reference_for(MLPRegressor(hidden_layer_sizes=(16,), **params)).fit(X, y)
    loaded = LitResidualRegressor.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert model.n_iter_ == frozen.n_iter_ < 200
    for each in (model, loaded, loaded.cuda()):
        assert_close(predict(each, X), frozen.predict(X))


@pytest.mark.parametrize("hidden", [(32, 16), (256, 256)])
@pytest.mark.parametrize("mistake", ["", "doubled-penalty", "stock-eps", "late-scheduler"])
def test_the_gate_watches_a_port_on_the_gpu(hidden, mistake):
    params = {"hidden_layer_sizes": hidden, "max_iter": 30, "n_iter_no_change": 30}
    bench = Bench(make_case(*regression(800), params | {"early_stopping": True}))
    verdict = bench.verdict(everyday_port.make_port(mistake, device="cuda"), steps_only=True)
    assert causes(verdict) == ([everyday_port.MISTAKES[mistake]] if mistake else [])
    assert verdict.status is (Status.FAIL if mistake else Status.PASS)


@pytest.mark.parametrize("mistake", ["", "doubled-penalty"])
def test_a_port_that_asks_for_tensor_cores_is_neither_passed_nor_blamed(mistake):
    """Lightning advises this setting on every such GPU. It rounds products to ten bits."""

    def train(X, y, params, n_outputs):
        torch.set_float32_matmul_precision("high")
        return everyday_port.make_port(mistake, device="cuda")(X, y, params, n_outputs)

    bench = Bench(make_case(*regression(800), {"hidden_layer_sizes": (128, 128), "max_iter": 10}))
    try:
        verdict = bench.verdict(train, steps_only=True)
    finally:
        torch.set_float32_matmul_precision("highest")
    assert (verdict.status, causes(verdict)) == (Status.ERROR, [])
    assert "set_float32_matmul_precision" in verdict.reason
