"""Tables as they come: the right result, or an error that names the column."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from tests.realmlp.common import classifier, labels_of, regressor

RNG = np.random.default_rng(0)
FLAG = RNG.random(60) < 0.5
NOISE = RNG.normal(size=200)


def fit_and_predict(X, y, **params):
    return regressor(**params).fit(X, y).predict(X)


def with_gaps(X):
    rows = np.arange(len(X))
    return X.astype({"flag": object}).apply(lambda c: c.mask(rows % 11 == len(c.name)))


def in_arrow(X):
    pytest.importorskip("pyarrow")
    return X.convert_dtypes(dtype_backend="pyarrow")


FORMS = {
    "nullable": lambda X: X.convert_dtypes(),
    "arrow": in_arrow,
    "None for NaN": lambda X: X.astype(object).where(X.notna(), None),
    "category": lambda X: X.astype({"colour": "category", "town": "category", "flag": "category"}),
    "ordered, unused level": lambda X: X.astype(
        {"colour": pd.CategoricalDtype(["red", "pink", "green", "blue"], ordered=True)}
    ),
    "object array": lambda X: X.to_numpy(dtype=object),
    "lists": lambda X: X.to_numpy(dtype=object).tolist(),
    "other index": lambda X: X.set_axis(np.arange(len(X))[::-1] // 2),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("prepare", [lambda X: X, with_gaps], ids=["whole", "gaps"])
def test_every_form_of_a_table_gives_the_same_model(X, y, form, prepare):
    X = prepare(X)
    model = regressor().fit(form(X), y)
    expected = fit_and_predict(X, y)
    assert np.isfinite(expected).all()
    assert_array_equal(model.is_categorical_, [False, True, False, True, True])
    assert_array_equal(model.predict(form(X)), expected)
    assert_array_equal(model.encode(form(X[:20])), model.encode(X)[:20])


def test_polars_gives_the_same_model(X, y):
    polars = pytest.importorskip("polars")
    X = with_gaps(X).assign(day=pd.date_range("2020", periods=len(X)))
    frame = polars.DataFrame(FORMS["None for NaN"](X).to_dict("list")).cast(
        {
            "town": polars.Categorical,
            "colour": polars.Enum(["red", "green", "blue"]),
            "day": polars.Date,
        }
    )
    model = regressor().fit(frame, polars.Series(y))
    assert list(model.feature_names_in_) == list(X)
    assert_array_equal(model.predict(frame), fit_and_predict(X, y))
    assert_array_equal(model.predict(X), model.predict(frame))
    with pytest.raises(TypeError, match="'bag'"):
        regressor().fit(frame.with_columns(bag=polars.concat_list("size", "size")), y)


def test_numbers_that_numpy_turned_into_text_stay_numbers(X, y):
    stacked = np.column_stack([X["size"].to_numpy(), X["colour"].to_numpy(dtype=str)])
    assert_array_equal(fit_and_predict(stacked, y), fit_and_predict(X[["size", "colour"]], y))


def test_masked_cells_are_missing():
    masked = np.ma.masked_greater(NOISE[:, None], 1)
    assert_array_equal(
        fit_and_predict(masked, NOISE), fit_and_predict(masked.filled(np.nan), NOISE)
    )


@pytest.mark.parametrize("column", ["colour", "town"])
def test_unseen_and_missing_levels_leave_the_other_rows_alone(X, y, column):
    model = regressor().fit(X, y)
    changed = X.copy()
    changed.loc[:1, column] = ["q", None]
    predictions = model.predict(changed)
    assert np.isfinite(predictions).all()
    assert_array_equal(predictions[2:], model.predict(X)[2:])
    assert list(model.encode(changed)[:2, X.columns.get_loc(column)]) == [0, 0]


@pytest.mark.parametrize("dtype", [bool, "boolean", "category"])
@pytest.mark.parametrize("others", [{}, {"x": NOISE[:60], "text": list("abc") * 20}])
def test_a_flag_is_used(dtype, others):
    X = pd.DataFrame({"flag": pd.Series(FLAG, dtype=dtype), **others})
    model = regressor(epochs=40).fit(X, 10.0 * FLAG)
    assert (model.predict(X.assign(flag=True)) - model.predict(X.assign(flag=False))).min() > 5


SIGNALS = {
    "beyond float32": 1e39 * NOISE,
    "tiny": 1e-60 * NOISE,
    "constant in float32": 1e9 + NOISE,
    "nullable integers": pd.array((100 * NOISE).astype(int), dtype="Int64"),
    "decimals": [Decimal(f"{x:.3f}") for x in NOISE],
    "times": pd.Timestamp("2020-06-01") + pd.to_timedelta(NOISE, "D"),
    "zoned times": pd.Timestamp("2020-06-01", tz="UTC") + pd.to_timedelta(NOISE, "D"),
    "dates": [datetime.date(2020, 6, 1) + datetime.timedelta(int(99 * x)) for x in NOISE],
    "durations": pd.to_timedelta(NOISE, "h"),
    "intervals": pd.cut(NOISE, 12),
    "float32 levels": pd.Categorical(NOISE.round(0).astype(np.float32) / 10),
    "integers among text": [int(2 * x) if x < 1.5 else "many" for x in NOISE],
}


@pytest.mark.parametrize("column", SIGNALS.values(), ids=SIGNALS)
def test_the_signal_in_a_column_is_kept(column):
    X = pd.DataFrame({"signal": column, "text": ["a", "b"] * 100})
    X["signal"] = X["signal"].mask(X.index == 3)
    model = regressor(epochs=20).fit(X, NOISE)
    assert model.score(X, NOISE) > 0.8
    assert_allclose(model.encode(X[:5]), model.encode(X)[:5], rtol=1e-15)


def test_being_missing_is_information():
    gaps = RNG.random(200) < 0.3
    X = np.where(gaps, np.nan, NOISE)[:, None]
    assert classifier(epochs=20).fit(X, gaps).score(X, gaps) == 1


def test_a_gap_that_the_fit_never_saw_counts_as_the_median(X, y):
    model = regressor(validation_fraction=0).fit(X, y)
    median = model.predict(X.assign(size=X["size"].median()))
    assert_allclose(model.predict(X.assign(size=np.nan)), median, atol=1e-6)


@pytest.mark.parametrize(
    "filler", [1.5, "same", np.nan, None, np.where(NOISE[:160] > 0, 0.1 + 0.2, 0.3)]
)
def test_a_constant_or_empty_column_is_harmless(X, y, filler):
    model = regressor(epochs=20).fit(X.assign(filler=filler), y)
    assert model.score(X.assign(filler=filler), y) > 0.9
    assert_array_equal(model.predict(X.assign(filler=7)), model.predict(X.assign(filler=filler)))


@pytest.mark.parametrize("n_rows", [1, 2, 5, 60])
def test_constant_tables_and_few_rows_give_finite_predictions(n_rows):
    X, y = np.ones((n_rows, 2)), NOISE[:n_rows]
    predictions = fit_and_predict(X, y)
    assert ((y.min() <= predictions) & (predictions <= y.max())).all()
    assert_allclose(classifier().fit(X, y > 0).predict_proba(X).sum(axis=1), 1)


def test_categories_alone(X, y):
    X, y = X[["colour", "town"]], X["colour"] == "red"
    assert classifier(epochs=20).fit(X, y).score(X, y) == 1


def test_an_extreme_value_saturates(X, y):
    model = regressor(clamp_output=False).fit(X, y)
    assert_allclose(
        model.predict(X.assign(size=1e25)), model.predict(X.assign(size=1e5)), rtol=1e-4
    )


def test_columns_are_matched_by_name(X, y):
    model = regressor().fit(X, y)
    assert_array_equal(model.predict(X[X.columns[::-1]]), model.predict(X))
    with pytest.raises(ValueError, match=r"Missing: \['size'\]. Not seen in the fit: \['area'\]"):
        model.predict(X.rename(columns={"size": "area"}))


@pytest.mark.parametrize("chosen", [["count"], [2], np.arange(5) == 2])
def test_categorical_features(X, y, chosen):
    expected = fit_and_predict(X.astype({"count": "category"}), y)
    assert_array_equal(fit_and_predict(X, y, categorical_features=chosen), expected)


@pytest.mark.parametrize("cell", [np.inf, -1e200, "<0.5", {"a": 1}, 1j, pd.Timestamp("2020")])
@pytest.mark.parametrize("n_rows", [5, 160])
def test_a_bad_cell_names_its_column(X, y, cell, n_rows):
    model = regressor(epochs=1).fit(X, y)
    before = model.predict(X)
    spoilt = X.assign(size=[cell, *X["size"][1:]])[:n_rows]
    for call in (lambda: model.fit(spoilt, y[:n_rows]), lambda: model.predict(spoilt)):
        with pytest.raises((ValueError, TypeError), match="Column 'size'"):
            call()
    assert_array_equal(model.predict(X), before)


def test_unusable_tables(X, y):
    with pytest.raises(ValueError, match=r"more than one column named \['size'\]"):
        regressor().fit(X[["size", "size"]], y)
    with pytest.raises(ValueError, match=r"empty: \['nothing'\]"):
        regressor().fit(pd.DataFrame({"nothing": [None] * len(y)}), y)
    with pytest.raises(ValueError, match="names 'cuont'"):
        regressor(categorical_features=["cuont"]).fit(X, y)
    with pytest.raises(ValueError, match="Column 'size' must hold times"):
        regressor().fit(X.assign(size=pd.Timestamp("2020")), y).predict(X)


def test_hard_targets(X, y):
    assert_allclose(fit_and_predict(X, np.full(len(X), 0.1)), 0.1)
    assert_allclose(fit_and_predict(X, 1e9 + y) - 1e9, fit_and_predict(X, y), atol=1e-2)
    lone = classifier().fit(X, ["only"] * len(X))
    assert set(lone.predict(X)) == {"only"}
    assert_array_equal(lone.predict_proba(X), np.ones((len(X), 1)))


def test_several_targets(X, y):
    Y = pd.DataFrame({"a": y, "b": 1e3 * X["count"]})
    model = regressor(epochs=30).fit(X, Y)
    assert model.predict(X).shape == Y.shape
    assert model.score(X, Y) > 0.9
    with pytest.raises(ValueError, match=r"y column 'b' contains a missing value .* row 4"):
        model.fit(X, Y.assign(b=Y["b"].mask(Y.index == 4)))


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_labels_of_any_dtype(X, y, dtype):
    labels = pd.Series(labels_of(y), dtype=dtype)
    assert classifier().fit(X, labels).score(X, labels_of(y)) > 0.8
    with pytest.raises(ValueError, match=r"y contains a missing value .* row 2"):
        classifier().fit(X, labels.mask(labels.index == 2))


def test_ranks_ignore_a_columns_scale_and_keep_its_order():
    x = np.r_[np.zeros(64), np.arange(1.0, 64), np.nan]
    X = np.c_[x, np.exp(x), np.full(128, 7), np.full(128, np.nan)]
    model = regressor(rank_numbers=True, validation_fraction=0).fit(X, np.nan_to_num(x))
    table = torch.tensor(X, requires_grad=True)
    module = model.to_torch()
    scaled = module.members[0].features(table)[0].detach().numpy()
    assert (np.diff(scaled[63:127, :2], axis=0) > 0).all()
    assert np.abs(scaled[:, 0] - scaled[:, 1]).mean() < 0.02
    assert not scaled[:, 2:4].any()
    assert not scaled[-1, :2].any()
    module(table).sum().backward()
    assert table.grad.isfinite().all()


def test_components_bring_out_a_small_difference_between_columns():
    level, difference = np.random.default_rng(0).normal(size=(2, 400))
    X = np.c_[level, level + 0.003 * difference]
    plain, with_components = (
        regressor(n_components=k).fit(X[:300], difference[:300]).score(X[300:], difference[300:])
        for k in (0, 5)
    )
    assert plain < 0.2 < 0.8 < with_components


def test_repeated_constant_and_empty_columns_give_no_component():
    x = np.r_[np.random.default_rng(0).normal(size=99), np.nan]
    X = np.c_[x, 1e9 + 3 * x, np.full(100, 0.1), np.full(100, np.nan)]
    model = regressor(n_components=4).fit(X, np.nan_to_num(x))
    table, module = torch.tensor(X, requires_grad=True), model.to_torch()
    components = module.members[0].features(table)[0][:, 4:8].detach()
    assert (components != 0).any(dim=0).tolist() == [True, False, False, False]
    module(table).sum().backward()
    assert table.grad.isfinite().all()
    assert np.isfinite(regressor(n_components=4).fit(X[:2], x[:2]).predict(X)).all()
