"""The kernels against the plain modules under autograd."""

import copy
import doctest
import signal
import threading

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from threadpoolctl import threadpool_limits

from mlp_parity.realmlp.compiled import run as compiled
from mlp_parity.realmlp.model import layers
from mlp_parity.realmlp.model.activations import ACTIVATIONS
from mlp_parity.realmlp.training.autograd import AutogradRun
from mlp_parity.realmlp.training.randomness import Stream
from tests.realmlp.common import classifier, labels_of, mixed_table, regressor

CPU = torch.device("cpu")
EMBEDDINGS = ("pbld", "pblrd", "pl", "plr", "none")


def drawn_fit(seed):
    """Sizes lie on either side of every vector, tile and task."""
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    X, y = mixed_table(330)
    X = X[pick(list(X), list(X), ["town"], ["size"], ["colour", "flag"])]
    params = {
        "act": list(ACTIVATIONS)[seed % 6],
        "num_emb_type": EMBEDDINGS[seed % 5],
        "batch_size": pick(1, 7, 33, 64, 300),
        "n_hidden_layers": pick(0, 1, 2, 3),
        "hidden_width": pick(1, 5, 16, 41, 270),
        "plr_hidden_1": pick(2, 6, 16),
        "plr_hidden_2": pick(2, 4, 11),
        "embedding_size": pick(1, 8, 300),
        "max_one_hot_cat_size": pick(0, 9, -1),
        "use_parametric_act": pick(True, False),
        "add_front_scale": pick(True, False),
        "p_drop": pick(0, 0.3),
        "validation_fraction": 0,
    }
    weight = pick(None, rng.uniform(0.5, 2, len(y)))
    if seed % 4 < 2:
        model, y = regressor(**params), pick(y, np.c_[y, -y, y**2])
    else:
        model = classifier(class_weight=pick(None, "balanced"), **params)
        y = pick(labels_of(y), y.round().astype(int))
    return model._plan(X, y, weight, None, None)[0]


@pytest.mark.parametrize("seed", range(60))
def test_a_steps_loss_and_gradients_equal_autograds(seed):
    job = drawn_fit(seed)
    ours, plain = compiled.CompiledRun(job), AutogradRun(job)
    for run in (ours, plain):  # Off their first values, such as the blend's 1.
        generator = torch.Generator().manual_seed(seed)
        for tensor in run.network.parameters():
            tensor.data += 0.1 * torch.randn(tensor.shape, generator=generator)
    rows = np.random.default_rng(seed).permutation(330)[: ours.batch_size]
    loss = plain.loss(plain.training.apply(lambda part: part[rows]))
    loss.backward()
    ours.take_steps(rows)
    assert ours._step_losses == [(pytest.approx(loss.item(), rel=1e-4), len(rows))]
    pairs = zip(ours.network.named_parameters(), plain.network.parameters(), strict=True)
    for (name, tensor), reference in pairs:
        expected = reference.grad.numpy().ravel()
        tolerance = 1e-4 * np.abs(expected).max() + 1e-6
        assert_allclose(ours.gradient_of(tensor), expected, atol=tolerance, err_msg=name)


@pytest.mark.parametrize(
    "params",
    [
        {"betas": (0.8, 0.9), "wd": 0.1},
        {"drop_last": False, "batch_size": 50, "hidden_width": 9, "num_emb_type": "pl"},
        {"use_parametric_act": False, "add_front_scale": False, "plr_lr_factor": 0},
    ],
    ids=str,
)
def test_a_whole_fit_with_dropout_equals_autograds(X, y, params):
    ours, plain = regressor(**params), regressor(**params)
    plain._start_run = AutogradRun
    assert_allclose(ours.fit(X, y).predict(X), plain.fit(X, y).predict(X), atol=1e-3)
    assert_allclose(ours.validation_loss_curve_, plain.validation_loss_curve_, rtol=1e-3)


def test_a_table_cut_into_several_tasks_equals_autograds():
    X = pd.DataFrame({"many": np.arange(300).astype(str), "few": (np.arange(300) % 20).astype(str)})
    ours, plain = (regressor(embedding_size=600, epochs=2, lr=0.01) for _ in range(2))
    plain._start_run = AutogradRun
    tables = [
        model.fit(X, np.arange(300)).to_torch().members[0].network.categories.weight.detach()
        for model in (ours, plain)
    ]
    assert_allclose(*tables, atol=1e-3)


@pytest.mark.parametrize("act", ACTIVATIONS)
def test_activations_hold_at_extremes_and_keep_nan(X, y, act):
    values = torch.tensor([-1e6, -200, -30, -1e-8, 0, 1e-8, 30, 200, 1e6, torch.nan])
    model = regressor(act=act, n_hidden_layers=1, hidden_width=1, epochs=1, clamp_output=False)
    network = model.fit(X, y)._model.members[0].network
    for value in values:
        network.blocks[0].weight.data.fill_(0)
        network.blocks[0].bias.data.fill_(value)
        expected = model.to_torch()(torch.tensor(model.encode(X[:1]))).detach()
        assert_allclose(model.predict(X[:1]), expected[0], rtol=1e-5, atol=1e-5)


def test_a_rows_prediction_depends_on_no_other_row_or_setting(X, y):
    model = regressor(n_members=2).fit(X, y)
    whole = model.predict(X)
    assert_array_equal(model.predict(X[5:6]), whole[5:6])
    assert_array_equal(model.set_params(batch_size_predict=7).predict(X), whole)


def test_threads_and_pauses_change_no_bit(monkeypatch, many_cores):
    X, y = mixed_table(900)
    model, results = regressor(epochs=2, batch_size=250, hidden_width=200), []
    for threads in (1, 2, 3):
        with threadpool_limits(threads, "blas"):
            results.append([*model.fit(X, y).predict(X), *model.validation_errors_])
        monkeypatch.setattr(compiled, "_WORK_IN_A_CALL", 1)
    assert_array_equal(results[1:], [results[0]] * 2)


def test_ctrl_c_stops_a_fit_and_its_helpers(X, y):
    model = regressor(hidden_width=256).fit(X, y)
    before = copy.deepcopy(model)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        threading.Timer(0.3, signal.raise_signal, [signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            model.set_params(epochs=10**6).fit(X, y)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert "mlp-parity" not in [thread.name for thread in threading.enumerate()]
    assert_array_equal(model.predict(X), before.predict(X))


@pytest.mark.parametrize("p_drop", [0.01, 0.15, 0.9])
def test_masks_have_the_right_rate_and_no_pattern(p_drop):
    stream = Stream(0)
    masks = np.array([stream.keep_mask((2, 256, 256), p_drop, CPU).numpy() for _ in range(4)])
    noise = 1 / np.sqrt(masks.size)
    assert masks.mean() == pytest.approx(1 - p_drop, abs=3 * noise)
    for neighbour in range(masks.ndim):
        shifted = np.roll(masks, 1, neighbour)
        assert abs(np.corrcoef(masks.ravel(), shifted.ravel())[0, 1]) < 6 * noise


def test_examples_in_the_layers():
    failed, attempted = doctest.testmod(layers)
    assert (failed, attempted) == (0, 4)
