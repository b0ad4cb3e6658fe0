"""Validation, stopping, weights, and the user's own loss and optimiser."""

from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch import nn
from torch.nn import functional

from mlp_parity.realmlp.model import initialisation
from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.losses import SmoothedLoss
from mlp_parity.realmlp.training.splits import split_rows
from tests.realmlp.common import classifier, labels_of, regressor


def batch_sizes(X, y, fit=(), **params):
    sizes = []

    def loss(outputs, target):
        if outputs.requires_grad:
            sizes.append(len(outputs))
        return functional.mse_loss(outputs, target)

    regressor(epochs=1, batch_size=50, loss=loss, **params).fit(X, y, **dict(fit))
    return sizes


def test_which_rows_are_trained_on(X, y):
    assert batch_sizes(X, y) == [50, 50]
    assert batch_sizes(X, y, drop_last=False) == [50, 50, 28]
    assert sum(batch_sizes(X, y, drop_last=False, validation_fraction=0)) == 160
    assert sum(batch_sizes(X, y, {"X_val": X[:9], "y_val": y[:9]}, drop_last=False)) == 160


def test_the_best_epoch_is_kept(X, y):
    X_val, y_val = X[120:], 0.3 * y[120:]
    model = regressor(epochs=20).fit(X[:120], y[:120], X_val=X_val, y_val=y_val)
    assert model.best_epoch_ == np.argmin(model.validation_errors_) + 1 < 20
    rmse = np.sqrt(np.mean((model.predict(X_val) - y_val) ** 2))
    assert rmse == pytest.approx(min(model.validation_errors_), rel=1e-5)


def test_without_a_hold_out_the_last_epoch_is_kept(X, y):
    model = regressor(validation_fraction=0).fit(X, y)
    assert (model.best_epoch_, model.validation_loss_curve_) == (8, None)


def test_bad_validation_rows(X, y):
    with pytest.raises(ValueError, match="together"):
        regressor().fit(X, y, X_val=X)
    with pytest.raises(ValueError, match="X_val and y_val have inconsistent"):
        regressor().fit(X, y, X_val=X, y_val=y[:5])
    with pytest.raises(ValueError, match=r"X_val .* Missing: \['town'\]"):
        regressor().fit(X, y, X_val=X.drop(columns="town"), y_val=y)


def test_ties_go_to_the_later_epoch_and_small_gains_add_up():
    history, stops = MemberHistory(), []
    for error in [1.0, 0.94, 0.88, 0.88, 0.85, 0.85]:
        history.record(0.0, (0.0, error), min_delta=0.1)
        stops.append(history.out_of_patience(3))
    assert history.best_epoch == 6
    assert stops == [False] * 5 + [True]


def test_patience_stops_early(X, y):
    assert regressor(epochs=50, patience=3, min_delta=100).fit(X, y).n_iter_ == 4


@pytest.mark.parametrize(
    "params", [{"lr": 1e3}, {"lr": 1e30}, {"lr": 1e3, "validation_fraction": 0}]
)
def test_divergence_is_an_error(X, y, params):
    with pytest.raises(ValueError, match=r"diverged.*Lower lr"):
        regressor(**params).fit(X, y)


def test_initialisation_on_a_subset_of_a_large_table(X, y, monkeypatch):
    whole = regressor(epochs=20).fit(X, y).score(X, y)
    monkeypatch.setattr(initialisation, "MOST_NUMBERS", 1000)
    assert whole != regressor(epochs=20).fit(X, y).score(X, y) > 0.9


def test_class_weights():
    rng = np.random.default_rng(0)
    y = (np.arange(200) % 10 == 0).astype(int)
    X = rng.normal(size=(200, 2)) + y[:, None]

    def rare(sample_weight=None, **params):
        return classifier(**params).fit(X, y, sample_weight).predict_proba(X)[:, 1]

    assert_array_equal(rare(class_weight={0: 1, 1: 1}), rare())
    assert_array_equal(rare(np.ones(200)), rare())
    assert rare(class_weight={1: 9}).mean() > rare().mean() + 0.1
    assert_allclose(rare(class_weight="balanced"), rare(class_weight={1: 9}), atol=1e-4)
    assert_allclose(rare(1 + 8 * y, ls_eps=0), rare(class_weight={1: 9}, ls_eps=0), atol=1e-4)


def test_rows_of_weight_zero_have_no_effect(X, y):
    weight = np.r_[np.linspace(1, 2, 130), np.zeros(30)]
    spoilt = regressor().fit(X, np.where(weight > 0, y, 1e6), weight)
    assert_array_equal(
        spoilt.predict(X), regressor().fit(X[:130], y[:130], weight[:130]).predict(X)
    )
    with pytest.raises(ValueError, match="Negative"):
        regressor().fit(X, y, -weight)


def test_sample_weights_pull_the_prediction():
    X, y = np.zeros((400, 1)), np.arange(400) % 2
    model = regressor(epochs=30, validation_fraction=0).fit(X, y, 1 + 8 * y)
    assert model.predict(X[:1]) == pytest.approx(0.9, abs=0.03)


def test_the_smoothing_term_ignores_class_weights():
    outputs, y = torch.tensor([[2.0, 0.0], [0.5, 1.5], [0.0, 1.0]]), torch.tensor([0, 1, 0])
    class_weight = torch.tensor([0.5, 2.0])
    fit = functional.cross_entropy(outputs, y, class_weight)
    expected = 0.8 * fit - 0.2 * outputs.log_softmax(1).mean()
    ours = SmoothedLoss(functional.cross_entropy, 0.2).prepared(torch.device("cpu"), by_row=True)
    assert ours(outputs, y, None, class_weight[y]) == pytest.approx(expected)
    users = SmoothedLoss(nn.CrossEntropyLoss(class_weight), 0.2)
    assert users(outputs, y, None, None) == pytest.approx(expected)


def test_the_users_cross_entropy_equals_the_default(X, y):
    default, own = (
        classifier(loss=loss, validation_fraction=0).fit(X, labels_of(y))
        for loss in (None, nn.CrossEntropyLoss())
    )
    assert_allclose(own.predict_proba(X), default.predict_proba(X), atol=1e-4)
    assert classifier(loss=nn.MultiMarginLoss(), ls_eps=0).fit(X, y > 1).score(X, y > 1) > 0.8


@pytest.mark.parametrize("loss", [nn.L1Loss(), functional.l1_loss, lambda a, b: (a - b).abs()])
@pytest.mark.parametrize("weight", [None, np.linspace(1, 2, 400)], ids=["plain", "weighted"])
def test_an_absolute_loss_finds_the_median(loss, weight):
    X, y = np.zeros((400, 1)), 10.0 * (np.arange(400) % 4 == 0)
    model = regressor(epochs=30, loss=loss, validation_fraction=0).fit(X, y, weight)
    assert model.predict(X[:1]) == pytest.approx(0, abs=0.2)


def test_the_users_adam_equals_the_default(X, y):
    adam = partial(torch.optim.AdamW, betas=(0.9, 0.95), weight_decay=0)
    default = regressor().fit(X, y).predict(X)
    assert_allclose(regressor(optimizer=adam).fit(X, y).predict(X), default, atol=1e-3)
    assert np.abs(regressor(optimizer=torch.optim.SGD).fit(X, y).predict(X) - default).max() > 0.1


@pytest.mark.parametrize(
    ("params", "reason"),
    [
        ({"optimizer": torch.optim.AdamW}, "decayed twice"),
        ({"optimizer": partial(torch.optim.SGD, weight_decay=0.1)}, "decayed twice"),
        ({"optimizer": torch.optim.Adam, "betas": (0.5, 0.5)}, "built-in Adam"),
        ({"optimizer": list}, "must return a torch.optim.Optimizer"),
        ({"loss": nn.MultiMarginLoss()}, "cross-entropy alone"),
        ({"loss": nn.CrossEntropyLoss(label_smoothing=0.1)}, "smoothed twice"),
        ({"loss": nn.CrossEntropyLoss}, "must be an instance"),
        ({"loss": lambda a, b: a.sum(), "ls_eps": 0, "class_weight": {True: 2}}, "for each row"),
    ],
)
def test_refusals_give_their_reason(X, y, params, reason):
    with pytest.raises(ValueError, match=reason):
        classifier(**params).fit(X, y > 1)


def test_members_hold_out_different_rows():
    held = [set(split_rows(100, 0.2, 0, member, 5)[1]) for member in range(5)]
    assert set.union(*held) == set(range(100))
    assert len({frozenset(split_rows(100, 0.2, 0, member, 10)[1]) for member in range(10)}) == 10


@pytest.mark.parametrize("patience", [None, 3])
def test_the_users_loss_chooses_the_epoch(patience):
    X, y = np.zeros((400, 1)), 10.0 * (np.arange(400) % 4 == 0)
    model = regressor(epochs=12, loss=nn.L1Loss(), patience=patience).fit(X, y, X_val=X, y_val=y)
    losses, errors = model.validation_loss_curve_, model.validation_errors_
    assert losses[model.best_epoch_ - 1] == min(losses) < losses[np.argmin(errors)]
    assert np.abs(model.predict(X) - y).mean() / y.std() == pytest.approx(min(losses), rel=1e-4)


class WithPlainAttribute(nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight, self.reduction = weight, "mean"

    def forward(self, outputs, target):
        return functional.cross_entropy(outputs, target, self.weight, reduction=self.reduction)


@pytest.mark.parametrize("sample_weight", [None, np.linspace(1, 2, 160)], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "holder",
    [
        nn.CrossEntropyLoss,
        WithPlainAttribute,
        lambda w: partial(functional.cross_entropy, weight=w),
    ],
)
def test_a_loss_may_hold_a_tensor_of_another_dtype(X, y, holder, sample_weight):
    weight = torch.tensor([1.0, 4.0], dtype=torch.float64)
    found, expected = (
        classifier(loss=loss, ls_eps=0).fit(X, y > 1, sample_weight).predict_proba(X)
        for loss in (holder(weight), nn.CrossEntropyLoss(weight.float()))
    )
    assert_allclose(found, expected, atol=1e-4)


def test_a_small_init_scale_starts_near_the_mean(X, y):
    spreads = [
        regressor(epochs=1, lr=1e-9, init_scale=scale).fit(X, y).predict(X).std() / y.std()
        for scale in (0.1, 1)
    ]
    assert spreads[0] < 0.05 < 0.5 < spreads[1]
