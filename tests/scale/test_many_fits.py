"""joblib and Dask, with real worker processes on loopback."""

import os
import signal
import threading
import time

import numpy as np
import pytest
from sklearn.model_selection import GridSearchCV

from mlp_parity import MLPRegressor, RealMLPRegressor, on_dask
from tests.support import ROOT, regression, run_python

distributed = pytest.importorskip("distributed")
X, Y = regression(600)


@pytest.fixture(scope="module")
def client():
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def sweep(n_jobs):
    model = MLPRegressor(hidden_layer_sizes=(32, 32), max_iter=100, random_state=0)
    search = GridSearchCV(model, {"alpha": np.logspace(-4, 1, 12)}, cv=3, n_jobs=n_jobs)
    return search.fit(X, Y).cv_results_["mean_test_score"].tolist()


def kill_a_busy_worker(client, killed):
    pids = client.run(os.getpid)
    for _ in range(6000):
        if busy := [address for address, tasks in client.processing().items() if tasks]:
            os.kill(pids[busy[0]], signal.SIGKILL)
            killed.set()
            return
        time.sleep(0.01)


def gate(*options):
    command = ("-m", "mlp_parity.cli", "check", "rules", "--engine", "compiled", *options)
    result = run_python(*command, cwd=ROOT)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_joblibs_workers_give_the_serial_results():
    assert sweep(2) == sweep(1)
    assert gate("--jobs", "2") == gate()


@pytest.mark.parametrize("work", ["sweep", "gate"])
def test_dask_gives_the_serial_results_though_a_worker_is_killed(client, work):
    client.wait_for_workers(2)
    killed = threading.Event()
    killer = threading.Thread(target=kill_a_busy_worker, args=(client, killed))
    killer.start()
    if work == "gate":
        assert gate("--scheduler", client.scheduler.address) == gate()
    else:
        with on_dask(client):
            remote = sweep(-1)
        assert remote == sweep(1)
    killer.join()
    assert killed.is_set()


def test_realmlps_members_run_on_dask(client):
    model = RealMLPRegressor(epochs=3, hidden_width=16, n_members=3, random_state=0)
    serial = model.fit(X, Y).predict(X)
    with (
        on_dask(client),
        distributed.get_task_stream(client) as ran,
    ):
        remote = model.fit(X, Y).predict(X)
    assert ran.data
    np.testing.assert_array_equal(remote, serial)
