"""The ensemble: its weights, its held-out estimate, its clock, and its place in scikit-learn."""

import itertools
import pickle
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import log_loss, r2_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import mlp_parity
from mlp_parity import RealMLPEnsembleClassifier, RealMLPEnsembleRegressor
from mlp_parity.realmlp.ensemble import calibration, cross_fitting, fitting, weighting
from mlp_parity.realmlp.ensemble import candidates as pooling
from mlp_parity.realmlp.ensemble.cross_fitting import cross_fitted
from mlp_parity.realmlp.model.heads import ClassHead, RegressionHead, Sharpening
from mlp_parity.realmlp.training import members
from mlp_parity.realmlp.training.job import Rows
from mlp_parity.realmlp.training.scoring import negative_squared_error
from mlp_parity.realmlp.training.splits import deal_folds
from tests.realmlp.common import NOT_LIKE_REPEATING, labels_of, mixed_table

SMALL = {"n_members": 6, "n_folds": 2, "random_state": 0}
QUICK = {"epochs": 4, "hidden_width": 16}


def regressor(member_params=(), **params):
    return RealMLPEnsembleRegressor(member_params=QUICK | dict(member_params), **SMALL | params)


def classifier(member_params=(), **params):
    return RealMLPEnsembleClassifier(member_params=QUICK | dict(member_params), **SMALL | params)


def rows_of(y):
    return Rows(np.empty((len(y), 0)), y, np.arange(len(y)))


@pytest.fixture
def one_part(monkeypatch):
    """The held-out blend then has the fitted model's own weights."""
    monkeypatch.setattr(cross_fitting, "_PARTS", 1)


@parametrize_with_checks(
    [make({"epochs": 6}, n_members=2, n_jobs=1) for make in (regressor, classifier)],
    expected_failed_checks=lambda _: NOT_LIKE_REPEATING,
)
def test_scikit_learn_check(estimator, check):
    check(estimator)


def test_without_settings_it_learns_and_knows_how_well():
    X, y = mixed_table(500)
    model = RealMLPEnsembleRegressor(random_state=0).fit(X[:100], y[:100])
    assert model.score(X[100:], y[100:]) > 0.98
    assert model.held_out_score_ == pytest.approx(model.score(X[100:], y[100:]), abs=0.015)
    assert model.held_out_score_ == pytest.approx(r2_score(y[:100], model.held_out_predictions_))
    assert len(model.weights_) == len(model.histories_) >= 5
    assert model.weights_.sum() == pytest.approx(1)


@pytest.mark.parametrize("make", [regressor, classifier])
def test_every_parameter_is_validated(X, y, make):
    for name in make().get_params():
        with pytest.raises(ValueError, match=f"'{name}' parameter"):
            make().set_params(**{name: object()}).fit(X, y > 0)


@pytest.mark.parametrize(
    ("params", "message"),
    [({"epoch": 1}, "mean 'epochs'"), ({"lr": 0}, "'lr' parameter"), ({"n_jobs": 2}, "cannot set")],
)
def test_bad_member_params_are_named(X, y, params, message):
    with pytest.raises(ValueError, match=message):
        regressor(params).fit(X, y)


def test_held_out_rows_are_unseen_and_so_are_their_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(30), 6)
    X, y = groups[:, None].astype(str).astype(object) + "th", rng.normal(size=30)[groups]
    model = regressor({"epochs": 16}, n_members=5, n_folds=5)
    assert model.fit(X, y).held_out_score_ > 0.8
    assert model.fit(X, y, groups=X[:, 0]).held_out_score_ < 0.4
    with pytest.raises(ValueError, match="only 1 group"):
        model.fit(X, y, groups=np.zeros(180))


def test_the_weights_do_not_flatter_the_held_out_score():
    rng = np.random.default_rng(0)
    model = regressor({"init_scale": 1, "lr": 0.01}, n_members=48)
    scores = [
        model.fit(rng.normal(size=(40, 9)), rng.normal(size=40)).held_out_score_ for _ in "abc"
    ]
    assert np.mean(scores) < 0


def test_choosing_among_many_columns_does_not_flatter_it_either():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(60, 1000)), rng.normal(size=60)
    model = regressor({"max_inputs": 8, "epochs": 16}, n_members=10, n_folds=5).fit(X, y)
    assert model.held_out_score_ < 0.1 < model.score(X, y)


def test_folds_share_out_rare_classes_and_extreme_values():
    labels = np.repeat([0, 1, 2], [5, 93, 2])
    for seed in range(5):
        folds = deal_folds(labels, None, 5, seed)
        assert np.bincount(folds).tolist() == [20] * 5
        assert (len(set(folds[:5])), len(set(folds[-2:]))) == (5, 2)
        folds = deal_folds(np.arange(100.0)[:, None], None, 5, seed)
        assert np.bincount(folds[-20:]).tolist() == [4] * 5


@pytest.mark.parametrize("metric", [None, "neg_log_loss", "roc_auc_ovr", "f1_macro"])
def test_a_class_with_one_row(X, y, metric):
    labels = np.r_[["odd"], labels_of(y)[1:]]
    model = classifier(validation_metric=metric).fit(X, labels)
    assert model.score(X, labels) > 0.85
    assert np.isfinite(model.held_out_score_)


def test_several_targets_and_rows_of_weight_zero(X, y):
    Y, weight = np.c_[y, -10 * y], np.r_[np.zeros(10), np.linspace(1, 2, 150)]
    model = regressor().fit(X, np.where(weight[:, None], Y, 1e6), weight)
    held_out = model.held_out_predictions_
    assert np.isnan(held_out[:10]).all()
    expected = r2_score(Y[10:], held_out[10:], sample_weight=weight[10:])
    assert model.held_out_score_ == pytest.approx(expected)
    assert min(expected, model.score(X, Y)) > 0.8


@pytest.mark.usefixtures("one_part")
def test_given_validation_rows_are_the_held_out_ones(X, y):
    labels = labels_of(y)
    model = classifier(validation_metric="neg_log_loss")
    model.fit(X[:110], labels[:110], X_val=X[110:], y_val=labels[110:])
    assert_allclose(model.held_out_predictions_, model.predict_proba(X[110:]), atol=1e-6)
    assert model.held_out_score_ == pytest.approx(
        -log_loss(labels[110:], model.predict_proba(X[110:])), abs=1e-5
    )


def test_noise_gets_the_early_epochs_and_a_clear_signal_the_late_ones():
    X, y = mixed_table(2000)

    def mean_epoch(target):
        unrestrained = {"epochs": 16, "hidden_width": 64, "plr_sigma": 3, "wd": 0, "lr": 0.2}
        model = regressor(unrestrained, n_members=2).fit(X, target)
        epochs = [each.best_epoch for each in model.histories_]
        assert set(epochs) <= {1, 3, 7, 16}
        return model.weights_ @ epochs

    assert mean_epoch(np.random.default_rng(1).normal(size=2000)) < 5
    assert mean_epoch(y) > 8


def test_further_networks_train_on_all_rows_and_count_double(X, y):
    model = regressor({"epochs": 1}, n_members=10, n_folds=10).fit(X, y)
    assert model.n_members_ == 12
    assert_allclose(model.weights_, np.repeat([1, 2], [10, 2]) / 14)
    assert [each.head.mean == y.mean() for each in model.to_torch().members] == [0] * 10 + [1] * 2


@pytest.mark.usefixtures("one_part")
def test_members_that_stop_early_stand_in_for_their_later_epochs(X, y):
    model = regressor({"epochs": 16, "patience": 1, "min_delta": 100}, validation_metric="r2")
    model.fit(X[:110], y[:110], X_val=X[110:], y_val=y[110:])
    assert {len(each.losses) for each in model.histories_} == {2}
    assert {each.best_epoch for each in model.histories_} <= {1, 2}
    assert_allclose(model.held_out_predictions_, model.predict(X[110:]), atol=1e-5)


def test_greedy_weights_cancel_errors_and_follow_the_metric():
    y = np.zeros((8, 1))
    candidates = [y + 1, y - 3, y + np.arange(8)[:, None] ** 2]
    picks = weighting.greedy_weights(candidates, rows_of(y), negative_squared_error, np.inf)
    assert_allclose(picks, [0.75, 0.25, 0])
    lowest = weighting.greedy_weights(candidates, rows_of(y), lambda p, _: -p.mean(), np.inf)
    assert np.flatnonzero(lowest).tolist() == [1]


def test_a_target_on_a_large_scale_does_not_decide_the_weights_alone():
    Y = np.c_[np.arange(8.0), 1000 * np.arange(8.0)].repeat(100, axis=0)
    candidates = [Y + np.array([4, 0]), Y + np.array([0, 10])]
    assert weighting.least_squares_weights(candidates, rows_of(Y))[0] < 0.01


def test_a_metric_does_not_flatter_the_held_out_blend():
    def accuracy(probabilities, rows):
        assert_allclose(probabilities.sum(axis=1), 1)
        return np.mean(probabilities.argmax(axis=1) == rows.y)

    rng, held_out, own_rows = np.random.default_rng(0), [], []
    for seed in range(8):
        rows, guesses = rows_of(np.arange(200) % 2), rng.dirichlet([1, 1], (60, 200))
        weights, blended = cross_fitted(ClassHead(2), list(guesses), rows, seed, accuracy)
        assert weights.sum() == pytest.approx(1)
        held_out.append(accuracy(blended, rows))
        picks = weighting.greedy_weights(guesses, rows, accuracy, np.inf)
        own_rows.append(accuracy(np.tensordot(picks, guesses, 1), rows))
    assert np.mean(held_out) < 0.55 < 0.6 < np.mean(own_rows)


def test_a_metric_moves_the_weights_only_as_far_as_other_rows_gain():
    y, *noises = np.random.default_rng(0).normal(size=(21, 2000, 1))
    candidates, rows = [y + 1, *(y + each for each in noises)], rows_of(y)

    def weights(score):
        return cross_fitted(RegressionHead(1), candidates, rows, 0, score)[0]

    def upper_bound(predictions, rows):
        return -np.maximum(0, rows.y + 1 - predictions).mean()

    assert_array_equal(weights(lambda p, rows: -np.abs(p - rows.y).mean()), weights(None))
    assert weights(None)[0] < 0.1
    assert weights(upper_bound)[0] == 1


def test_the_metric_chooses_the_ensembles_weights_and_epochs(X, y):
    def spread(sign):
        model = regressor(validation_metric=lambda model, X, y: sign * model.predict(X).std())
        model.fit(X, y)
        assert model.held_out_score_ == pytest.approx(sign * model.held_out_predictions_.std())
        assert len({each.best_epoch for each in model.histories_}) == 1
        return model.predict(X).std()

    assert spread(1) > spread(-1) + 0.1


@pytest.mark.parametrize("power", [0.6, 1.7])
def test_calibration_undoes_too_much_or_too_little_confidence(power):
    rng = np.random.default_rng(0)
    truth = rng.dirichlet(np.ones(3), 4000)
    y = rng.multinomial(1, truth).argmax(axis=1)
    stated = truth ** (1 / power) / (truth ** (1 / power)).sum(axis=1, keepdims=True)
    sharpening = Sharpening()
    calibration.fit_power(sharpening, stated, rows_of(y))
    assert_allclose(sharpening(torch.tensor(stated)), truth, atol=0.03)
    calibration.fit_power(sharpening, stated[:4], rows_of(y[:4]))
    assert sharpening.power.item() == pytest.approx(1, abs=0.2)


def test_a_negative_weight_takes_out_a_shared_error_but_noise_moves_little():
    y, shared, *noises = np.random.default_rng(0).normal(size=(42, 40_000, 1))
    candidates = [y + shared + 0.1 * noises[0], y + 2 * shared + 0.1 * noises[1]]
    weights = weighting.least_squares_weights(candidates, rows_of(y))
    assert_allclose(weights, [2, -1], atol=0.1)

    candidates = [0.1 * each[:300] for each in noises]
    weights = weighting.least_squares_weights(candidates, rows_of(y[:300]))
    assert np.abs(weights - 1 / 40).max() < 0.1
    assert (weights.sum(), np.count_nonzero(weights)) == (pytest.approx(1), 24)


def test_the_weights_do_not_neglect_a_rare_class():
    rng = np.random.default_rng(0)
    truth = rng.uniform(0, 0.08, 40_000)
    y = (rng.random(len(truth)) < truth).astype(int)
    candidates = [np.c_[1 - each, each] for each in (truth, truth / 3)]
    assert weighting.least_squares_weights(candidates, rows_of(y))[0] > 0.75


def test_exact_and_repeated_candidates_get_their_weights():
    y, noise = np.random.default_rng(0).normal(size=(2, 500, 1))
    for size in (0, 1e-12):
        candidates = [y + size * noise] * 2 + [y + noise] * 30
        assert weighting.least_squares_weights(candidates, rows_of(y))[:2].sum() == pytest.approx(1)


def test_least_squares_follow_the_rows_weights():
    y = np.zeros((4000, 1))
    sign = np.resize([1.0, -1.0], (4000, 1))
    candidates = [y + 1, y + 1 + sign]
    for weight, direction in ((sign > 0, -1), (sign < 0, 1)):
        rows = rows_of(y)._replace(fit_weight=weight[:, 0] + 0.01)
        assert direction * weighting.least_squares_weights(candidates, rows)[1] > 0.6


def test_negative_weights_leave_probabilities_and_values_possible(X, y):
    for make, target in ((classifier, labels_of(y)), (regressor, y)):
        model = make().fit(X, target)
        module = model.to_torch()
        module.weights = [9.0, *[0.0] * (len(module.weights) - 2), -8.0]
        outputs = module(torch.tensor(model.encode(X))).detach()
        if make is classifier:
            assert outputs.min() > 0
            assert_allclose(outputs.sum(dim=1), 1)
        else:
            assert y.min() <= outputs.min() < outputs.max() <= y.max()


def test_a_loss_of_ones_own_chooses_the_weights_and_epochs(X):
    def upper_decile(outputs, targets):
        return torch.maximum(9 * (targets - outputs), outputs - targets).mean()

    noise = np.random.default_rng(1).normal(size=160)
    model = regressor({"loss": upper_decile, "epochs": 16}, n_members=2).fit(X, noise)
    assert np.mean(noise < model.held_out_predictions_) > 0.8
    assert model.weights_.min() > 0


def test_a_constant_target(X):
    assert_allclose(regressor().fit(X, np.full(160, 7.0)).predict(X), 7)


def test_workers_do_not_change_the_model(X, y, capsys):
    serial = regressor(n_jobs=1).fit(X, y).predict(X)
    assert capsys.readouterr().err == ""
    assert_array_equal(regressor(n_jobs=3, progress_bar=True).fit(X, y).predict(X), serial)
    assert "7/7" in capsys.readouterr().err
    assert not np.allclose(regressor(random_state=1).fit(X, y).predict(X), serial)

    distributed = pytest.importorskip("distributed")
    local = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": None}
    with distributed.Client(**local, processes=False) as client, mlp_parity.on_dask(client):
        assert_array_equal(regressor(progress_bar=True).fit(X, y).predict(X), serial)


def test_a_longer_time_limit_buys_more_members(X, y, monkeypatch):
    """The clock ticks whenever it is read, so the test does not depend on the machine."""

    def fit(limit):
        ticks = itertools.count()
        for module in (pooling, fitting, members, weighting):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=ticks.__next__))
        model = regressor(time_limit=limit, n_members=None, n_folds=3, n_jobs=1).fit(X, y)
        assert next(ticks) <= limit + 5
        assert np.isfinite(model.predict(X)).all()
        return model

    cut_short, part_of_a_set, short, long = map(fit, (1, 10, 50, 150))
    assert (cut_short.n_members_, cut_short.n_iter_) == (1, 1)
    assert (part_of_a_set.n_members_, part_of_a_set.n_iter_) == (1, 4)
    assert np.isnan(part_of_a_set.held_out_predictions_).mean() == pytest.approx(2 / 3, abs=0.01)
    assert 3 <= short.n_members_ < long.n_members_
    assert np.isfinite(short.held_out_predictions_).all()


@pytest.mark.parametrize("make", [regressor, classifier])
def test_saved_pickled_and_torch_forms_predict_the_same(X, y, make, tmp_path):
    X = X.assign(size=X["size"].mask(X.index < 9))
    model = make(validation_metric="neg_brier_score" if make is classifier else None)
    model.fit(X, y if make is regressor else y > 1)
    method = "predict" if make is regressor else "predict_proba"
    expected = getattr(model, method)(X)
    model.save(tmp_path / "model.safetensors")
    for restored in (
        mlp_parity.load(tmp_path / "model.safetensors"),
        pickle.loads(pickle.dumps(model)),
    ):
        assert_array_equal(getattr(restored, method)(X), expected)
        assert joblib.hash(restored._export_state()) == joblib.hash(model._export_state())
        assert vars(restored).keys() == vars(model).keys()
    outputs = model.to_torch()(torch.tensor(model.encode(X))).detach()
    assert_allclose(outputs.reshape(expected.shape), expected, atol=1e-4)


def test_members_take_a_loss_and_class_weights(X, y):
    assert regressor({"loss": torch.nn.L1Loss()}, n_members=2).fit(X, y).score(X, y) > 0.8
    own_loss = classifier({"loss": torch.nn.CrossEntropyLoss()}, n_members=2)
    assert own_loss.fit(X, y > 1, 1 + y**2).score(X, y > 1) > 0.8
    noise = np.random.default_rng(0).random(len(y)) < 0.2
    plain, balanced = (classifier(class_weight=w).fit(X, noise) for w in (None, "balanced"))
    assert plain.predict_proba(X)[:, 1].mean() < 0.3 < balanced.predict_proba(X)[:, 1].mean()
