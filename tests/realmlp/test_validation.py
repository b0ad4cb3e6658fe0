"""`validation_metric` and `groups` in the single estimators."""

import numpy as np
import pytest
from sklearn.metrics import f1_score, get_scorer, make_scorer, mean_absolute_error

from mlp_parity.realmlp.training.history import MemberHistory
from mlp_parity.realmlp.training.splits import split_rows
from tests.realmlp.common import classifier, labels_of, regressor


@pytest.mark.parametrize(
    ("make", "metric"),
    [
        (regressor, "neg_median_absolute_error"),
        (regressor, make_scorer(mean_absolute_error)),  # So the worst epoch wins.
        (classifier, "roc_auc"),
        (classifier, "neg_log_loss"),
        (classifier, make_scorer(f1_score, pos_label="high")),
    ],
)
def test_the_kept_epoch_is_the_best_by_the_metric(X, y, make, metric):
    y = y if make is regressor else labels_of(y)
    model = make(validation_metric=metric).fit(X[:100], y[:100], X_val=X[100:], y_val=y[100:])
    scores = model.histories_[0].validation_scores
    assert len(set(scores)) > 1
    assert get_scorer(metric)(model, X[100:], y[100:]) == pytest.approx(max(scores), abs=1e-5)


@pytest.mark.parametrize("metric", ["r3", "accuracy", "neg_log_loss", mean_absolute_error])
def test_a_metric_that_cannot_work_is_refused(X, y, metric):
    with pytest.raises(ValueError, match=r"validation_metric=.* cannot score"):
        regressor(validation_metric=metric).fit(X, y)


def test_a_deviance_takes_counts_with_zeros(X, y):
    model = regressor(validation_metric="neg_mean_poisson_deviance").fit(X, np.abs(y).round())
    assert np.isfinite(max(model.histories_[0].validation_scores))


def test_a_metric_needs_rows(X, y):
    with pytest.raises(ValueError, match="validation_metric needs validation rows"):
        regressor(validation_metric="r2", validation_fraction=0).fit(X, y)


@pytest.mark.parametrize("score", [0.5, -np.inf])
def test_the_loss_decides_where_the_metric_ties_or_is_undefined(score):
    history = MemberHistory()
    for loss in (3, 1, 2):
        history.record(0, (loss, 0, score), min_delta=0)
    assert history.best_epoch == 2


@pytest.mark.parametrize("n_groups", [2, 3, 40])
def test_a_group_stays_on_one_side(n_groups):
    groups = np.random.default_rng(0).integers(n_groups, size=200)
    for member in range(3):
        training, held = (set(groups[rows]) for rows in split_rows(200, 0.2, 0, member, 3, groups))
        assert held == set(groups) - training
        assert len(held) == max(1, len(set(groups)) // 5)


def test_groups_reach_the_split(X, y):
    by_town = np.random.default_rng(0).normal(size=12)[X["town"].factorize()[0]]
    model = regressor(epochs=16)
    seen = min(model.fit(X, by_town).validation_errors_)
    assert min(model.fit(X, by_town, groups=X["town"]).validation_errors_) > 2 * seen


@pytest.mark.parametrize(
    ("groups", "message"),
    [([1, 2], "shape"), ([None] * 160, "missing value"), (["a"] * 160, "one group")],
)
def test_bad_groups_are_refused(X, y, groups, message):
    with pytest.raises(ValueError, match=message):
        regressor().fit(X, y, groups=groups)


def test_an_epoch_of_several_passes_is_those_epochs(X, y):
    plain, long = (
        regressor(validation_fraction=0, epochs=6 // passes, passes_per_epoch=passes).fit(X, y)
        for passes in (1, 3)
    )
    assert long.n_iter_ == 2
    assert plain.predict(X).tolist() == long.predict(X).tolist()
