import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from mlp_parity import MLPRegressor
from mlp_parity.mlp.engines.compiled import CompiledEngine
from tests.mlp.compiled.jobs import make_job, shuffled_rows, train

pytestmark = pytest.mark.usefixtures("many_cores")

LARGE = (60, 300, 100, 3)


def helpers():
    return [thread for thread in threading.enumerate() if thread.name.startswith("mlp-parity")]


def fitted_weights(solver="adam"):
    table = make_job(LARGE).table
    model = MLPRegressor(hidden_layer_sizes=LARGE[1:-1], solver=solver, max_iter=5, random_state=0)
    return model.fit(table.X, table.y).coefs_[0]


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_matrix])
@pytest.mark.parametrize(
    ("activation", "output", "dtype"),
    [("relu", "softmax", np.float64), ("tanh", "exp", np.float32)],
)
def test_the_number_of_threads_changes_no_bit(activation, output, dtype, store):
    results = []
    for threads in (1, 2, 3, 8):
        job = make_job(LARGE, activation, output, 602, dtype, weighted=True, store=store)
        with threadpool_limits(threads, "blas"):
            results.append(train(job, batch_size=300))
    assert np.isfinite(results[0]).all()
    np.testing.assert_array_equal(results[1:], [results[0]] * 3)


@pytest.mark.parametrize(
    ("units", "allowed", "expected"), [(LARGE, 2, 1), (LARGE, 1, 0), ((3, 16, 1), 2, 0)]
)
def test_helpers_come_only_where_allowed_and_useful_and_leave_with_the_fit(
    units, allowed, expected
):
    job = make_job(units)
    with threadpool_limits(allowed, "blas"), CompiledEngine(job) as engine:
        engine.run_batches(shuffled_rows(job), 200)
        assert len(helpers()) == expected
    assert not helpers()


def test_a_fit_leaves_the_second_core_to_a_fit_that_overlaps_it():
    job = make_job(LARGE)
    with threadpool_limits(2, "blas"), CompiledEngine(make_job()), ThreadPoolExecutor(1) as pool:

        def count_helpers():
            with CompiledEngine(job) as engine:
                engine.run_batches(shuffled_rows(job), 200)
                return len(helpers())

        assert pool.submit(count_helpers).result() == 0


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_overlapping_fits_give_the_bits_of_a_lone_one_and_leave_blas_as_it_was(backend, solver):
    with threadpool_limits(2, "blas"):
        alone, before = fitted_weights(solver), threadpool_info()
        together = joblib.Parallel(2, backend)([joblib.delayed(fitted_weights)(solver)] * 4)
        assert threadpool_info() == before
    np.testing.assert_array_equal(together, [alone] * 4)


def test_ctrl_c_stops_a_run_in_its_middle():
    train(make_job())
    job, n_batches = make_job(LARGE), 50_000
    rows = np.tile(np.arange(100), n_batches)
    ctrl_c = threading.Timer(0.3, signal.raise_signal, [signal.SIGINT])
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with threadpool_limits(2, "blas"), CompiledEngine(job) as engine:
            ctrl_c.start()
            with pytest.raises(KeyboardInterrupt):
                engine.run_batches(rows, 100)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert 0 < job.moments.step < n_batches
    assert not helpers()
