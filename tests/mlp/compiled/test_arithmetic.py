import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network

import mlp_parity
from mlp_parity.mlp.engines.compiled import CompiledEngine
from mlp_parity.mlp.engines.compiled import engine as engine_module
from mlp_parity.mlp.prediction import raw_outputs
from mlp_parity.mlp.rules.activations import HIDDEN_ACTIVATIONS, OUTPUT_ACTIVATIONS
from mlp_parity.mlp.rules.architecture import pack
from tests.mlp.compiled.jobs import (
    assert_close,
    make_job,
    plain_loss_and_gradient,
    shuffled_rows,
    train,
)

DTYPES = [np.float64, np.float32]


def check_against_the_formulas(job):
    everything, dtype = np.arange(len(job.table)), job.weights.dtype
    with CompiledEngine(job) as engine:
        for rows in (None, shuffled_rows(job)[: len(everything) // 2 + 1]):
            loss, gradient = engine.loss_and_gradient(rows)
            expected = plain_loss_and_gradient(job, everything if rows is None else rows)
            assert gradient.dtype == dtype
            assert_close(loss, expected[0], dtype)
            assert_close(gradient, expected[1], dtype)
        shape = job.architecture
        in_numpy = raw_outputs(job.table.X, *shape.unpack(job.weights), shape.activation)
        assert_close(engine.raw_outputs(job.table.X), in_numpy, dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("output", OUTPUT_ACTIVATIONS)
@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
def test_each_activation_and_loss(activation, output, dtype):
    check_against_the_formulas(
        make_job((9, 20, 7, 3), activation, output, dtype=dtype, weighted=True)
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("seed", range(60))
def test_sizes_on_either_side_of_every_vector_tile_and_block(seed, dtype):
    rng = np.random.default_rng(seed)
    sizes = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 24, 31, 33, 48, 63, 65, 128, 255, 256, 257, 520]
    job = make_job(
        units=rng.choice(sizes, rng.integers(2, 5)).tolist(),
        activation=list(HIDDEN_ACTIVATIONS)[seed % 4],
        n_rows=int(rng.choice(sizes)),
        dtype=dtype,
        store=(np.asarray, np.asfortranarray, sparse.csr_matrix)[seed % 3],
    )
    check_against_the_formulas(job)


@pytest.mark.parametrize("name", ["MLPRegressor", "MLPClassifier"])
@pytest.mark.parametrize(
    "params",
    [
        {"beta_1": 0.8, "beta_2": 0.95, "epsilon": 1e-3, "early_stopping": True},
        {"batch_size": 290, "hidden_layer_sizes": (70, 40), "activation": "tanh"},
        {"batch_size": 1, "hidden_layer_sizes": ()},
        {"solver": "sgd", "learning_rate": "invscaling"},
        {"solver": "sgd", "nesterovs_momentum": False, "momentum": 0.5},
        {"solver": "lbfgs"},
    ],
    ids=str,
)
def test_a_whole_fit_is_scikit_learns(name, params):
    table = make_job(n_rows=330).table
    y = table.y[:, 0] if name == "MLPClassifier" else table.y
    params = {"max_iter": 4, "alpha": 0.2, "random_state": 0, **params}
    theirs = getattr(neural_network, name)(**params).fit(table.X, y)
    ours = getattr(mlp_parity, name)(**params).fit(table.X, y)
    assert ours.engine_ == "compiled"
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-11)
    np.testing.assert_allclose(
        pack(ours.coefs_, ours.intercepts_), pack(theirs.coefs_, theirs.intercepts_), atol=1e-11
    )


def test_a_batch_with_no_weight_is_not_a_step():
    with_it, without = make_job(weighted=True), make_job(weighted=True)
    with_it.table.weight[100:200] = 0
    loss = CompiledEngine(with_it).run_batches(np.arange(300), 100)
    assert loss == CompiledEngine(without).run_batches(np.r_[:100, 200:300], 100)
    assert with_it.moments.step == 2
    np.testing.assert_array_equal(with_it.weights, without.weights)


def test_pausing_for_ctrl_c_inside_a_batch_changes_no_bit(monkeypatch):
    whole = train(make_job(n_rows=1500, weighted=True), batch_size=700)
    monkeypatch.setattr(engine_module, "_WORK_IN_A_CALL", 1)
    np.testing.assert_array_equal(
        train(make_job(n_rows=1500, weighted=True), batch_size=700), whole
    )


@pytest.mark.parametrize("output", OUTPUT_ACTIVATIONS)
@pytest.mark.parametrize("activation", HIDDEN_ACTIVATIONS)
def test_a_nan_reaches_the_loss(activation, output):
    job = make_job(activation=activation, output=output)
    job.table.X[5, 0] = np.nan
    assert np.isnan(CompiledEngine(job).loss_and_gradient()[0])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("output", ["logistic", "softmax"])
def test_a_certain_and_wrong_class_costs_the_logarithm_of_epsilon(output, dtype):
    job = make_job((1, 2), output=output, n_rows=1, dtype=dtype)
    job.weights[:] = 0, 0, 1e30, -1e30
    job.table.y[:] = 0, 1
    loss, gradient = CompiledEngine(job).loss_and_gradient()
    assert loss == pytest.approx(-np.log(np.finfo(dtype).eps) * (2 if output == "logistic" else 1))
    np.testing.assert_array_equal(gradient[2:], [1, -1])


def test_denormals_work_again_after_a_fit():
    train(make_job())
    assert np.finfo(np.float64).tiny / np.float64(2) > 0


@pytest.mark.parametrize("engine", ["compiled", "torch", "lightning"])
def test_an_activation_that_only_the_parameter_check_knows_raises(engine):
    table = make_job().table
    model = mlp_parity.MLPRegressor(activation="softsign", engine=engine, max_iter=1)
    model._parameter_constraints = model._parameter_constraints | {"activation": [str]}
    with pytest.raises(ValueError, match=r"activation.*'softsign'"):
        model.fit(table.X, table.y)


def test_prediction_raises_on_an_unknown_activation():
    job = make_job()
    with pytest.raises(ValueError, match="activation 'softsign'"):
        raw_outputs(job.table.X, *job.architecture.unpack(job.weights), "softsign")
