"""Several networks, and threads, processes and a cluster that never change the result."""

import itertools
import os
import threading
import time
from functools import partial

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional

from tests.realmlp.common import classifier, labels_of, mixed_table, regressor


@pytest.fixture(scope="module")
def serial():
    X, y = mixed_table()
    return regressor(n_members=3, n_jobs=1).fit(X, y).predict(X)


def test_members_are_averaged_and_the_first_is_the_single_model(X, y):
    model = classifier(n_members=3).fit(X, labels_of(y))
    with torch.no_grad():
        each = [member(torch.tensor(model.encode(X))) for member in model.to_torch().members]
    assert_allclose(model.predict_proba(X), np.mean(each, axis=0), atol=1e-5)
    assert_allclose(classifier().fit(X, labels_of(y)).predict_proba(X), each[0], atol=1e-5)
    assert all((a - b).abs().max() > 0.05 for a, b in itertools.combinations(each, 2))


def test_members_differ_without_a_hold_out_too(X, y):
    first, second = regressor(n_members=2).fit(X, y, X_val=X, y_val=y).histories_
    assert first.losses[0] != second.losses[0]


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_parallel_members_equal_serial_ones(X, y, serial, backend):
    with joblib.parallel_config(backend, n_jobs=2):
        assert_array_equal(regressor(n_members=3).fit(X, y).predict(X), serial)


def loss_that_kills_its_first_worker(marker, parent, outputs, target):
    assert os.getpid() != parent
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return functional.mse_loss(outputs, target)
    os._exit(1)


def test_members_on_dask_equal_serial_ones_though_a_worker_dies(X, y, tmp_path):
    distributed = pytest.importorskip("distributed")
    loss = partial(loss_that_kills_its_first_worker, tmp_path / "died", os.getpid())
    local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with (
        distributed.Client(n_workers=2, threads_per_worker=1, **local),
        joblib.parallel_config("dask"),
    ):
        model = regressor(n_members=3, loss=loss).fit(X, y)
    assert (tmp_path / "died").exists()
    serial = regressor(n_members=3, n_jobs=1, loss=functional.mse_loss).fit(X, y)
    assert_array_equal(model.predict(X), serial.predict(X))


def test_one_failure_stops_the_other_members(X, y):
    calls, threads = itertools.count(), set()

    def loss(outputs, target):
        threads.add(threading.current_thread())
        if next(calls) == 50:
            raise ZeroDivisionError
        return functional.mse_loss(outputs, target)

    with pytest.raises(ZeroDivisionError):
        regressor(n_members=2, n_jobs=2, epochs=10**5, loss=loss).fit(X, y)
    deadline = time.monotonic() + 30
    while any(thread.is_alive() for thread in threads):
        assert time.monotonic() < deadline
        time.sleep(0.01)
