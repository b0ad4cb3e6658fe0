"""Tables as files leave them, and tables that changed after the fit."""

import datetime
import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tests.frames import LIBRARIES
from tests.realmlp.common import regressor

RNG = np.random.default_rng(0)
NOISE = RNG.normal(size=200)
PICK = RNG.integers(0, 3, 200)
DAYS = pd.Timestamp("2020-06-01") + pd.to_timedelta((99 * NOISE).astype(int), "D")
SECONDS = (43_200 + 9_000 * NOISE).astype(int)
LONG = 2**60


def frame(column):
    return pd.DataFrame({"it": column, "other": NOISE[::-1]})


def fitted(column, **fit_arguments):
    return regressor(epochs=1).fit(frame(column), NOISE, **fit_arguments)


def spoilt(values, cell):
    return [cell if row in (3, 70) else str(value) for row, value in enumerate(values)]


QUANTITIES = {
    "fractions": NOISE.round(4),
    "whole numbers": (100 * NOISE).astype(int),
    "few whole numbers": PICK,
    "dates": DAYS,
    "durations": pd.to_timedelta(SECONDS - 40_000, "s"),
    "times of day": [datetime.time(s // 3600, s // 60 % 60, s % 60) for s in SECONDS],
}


@pytest.mark.parametrize("values", QUANTITIES.values(), ids=QUANTITIES)
@pytest.mark.parametrize("mark", ["?", " ", "-", "Missing"])
def test_a_csv_column_with_marks_for_gaps_is_the_clean_column(values, mark):
    marked = pd.read_csv(io.StringIO(frame(spoilt(values, mark)).to_csv()))["it"]
    clean = pd.Series(values).mask(np.isin(np.arange(200), (3, 70)))
    expected = fitted(clean).predict(frame(clean))
    assert not fitted(marked).is_categorical_.any()
    assert_array_equal(fitted(marked).predict(frame(marked)), expected)
    assert_array_equal(fitted(clean).predict(frame(marked)), expected)
    assert_array_equal(
        fitted(clean).encode(frame(marked)[:9]), fitted(clean).encode(frame(clean))[:9]
    )


@pytest.mark.parametrize("name", ["fractions", "whole numbers", "dates", "times of day"])
def test_a_part_without_the_marks_is_read_alike_and_other_text_is_refused(name):
    values = QUANTITIES[name]
    assert not fitted(list(map(str, values))).is_categorical_.any()
    assert not fitted(pd.Categorical(spoilt(values, "?"))).is_categorical_.any()
    for use in (fitted, lambda column: fitted(values).predict(frame(column))):
        with pytest.raises(ValueError, match=r"Column 'it' .* holds 'see note' in row 3"):
            use(spoilt(values, "see note"))
    model = regressor(epochs=1, categorical_features=["it"])
    assert model.fit(frame(spoilt(values, "see note")), NOISE).is_categorical_[0]


@pytest.mark.parametrize(
    "column",
    [
        [f"{x:.3f}".replace(".", ",") for x in NOISE],
        [f"${5000 + 999 * x:,.0f}" for x in NOISE],
        [f"{x:.2f} kg" for x in NOISE],
        [f"{x:.1%}" for x in NOISE],
        DAYS.strftime("%d/%m/%Y"),
    ],
)
def test_quantities_in_a_local_format_are_refused(column):
    with pytest.raises(ValueError, match=r"Column 'it' looks like a quantity.* in row 0"):
        fitted(column)


@pytest.mark.parametrize(
    "column",
    [
        PICK.astype(str),
        (np.arange(200) % 30).astype(str),
        [f"{n:05}" for n in range(200)],
        [str(90210 + n // 3) for n in range(200)],
        [f"id{n}" for n in range(200)],
        np.array(["1.6", "2.0", "3.10"])[PICK],
        np.array(["1", "2", "3+"])[PICK],
        np.array(["2020-01-01", "2020-02-01", "2020-03-01"])[PICK],
        np.array([True, False, "?"], dtype=object)[PICK],
        LONG + PICK,
    ],
)
def test_codes_stay_categories(column):
    codes = fitted(column).encode(frame(column))[:, 0]
    assert set(codes) == set(range(1, len(set(column)) + 1))


def test_times_of_day_and_periods_are_quantities():
    clock, days = QUANTITIES["times of day"], DAYS.to_period("D")
    assert_array_equal(fitted(clock).encode(frame(clock))[:, 0], SECONDS)
    assert_array_equal(fitted(days).encode(frame(days)), fitted(DAYS).encode(frame(DAYS)))


@pytest.mark.parametrize("n_rows", [9, 200])
@pytest.mark.parametrize("columns", [["it"], ["it", "other"]])
def test_long_identifiers_with_a_gap_stay_apart(n_rows, columns):
    codes = np.where(np.arange(200) == 3, -1, PICK)
    X = frame(pd.Categorical.from_codes(codes, LONG + np.arange(3)))[columns]
    model = regressor(epochs=1).fit(X, NOISE)
    assert_array_equal(model.encode(X[:n_rows])[:, 0], codes[:n_rows] + 1)
    rounded = X.assign(it=float(LONG))
    with pytest.raises(ValueError, match=r"Column 'it' .* could be any of"):
        model.predict(rounded[:n_rows])
    with pytest.raises(ValueError, match=r"Column 'it' .* as a float"):
        model.set_params(categorical_features=["it"]).fit(rounded, NOISE)


RESPELT = {
    "case": (["red", "green", "blue"], ["RED", "Green", "blue"]),
    "spaces": (["a b", "c", " d"], ["a  b", "c\N{NO-BREAK SPACE}", "d"]),
    "quotes and joins": (["a b", "c", "d e"], ["a_b", "'c'", "\N{ZERO WIDTH SPACE}de"]),
    "Unicode form": (["é", "a", "b"], ["e\N{COMBINING ACUTE ACCENT}", "a", "b"]),
    "bytes": (["é", "a", "b"], ["é".encode(), b"a", b"b"]),
    "booleans": ([True, False, True], ["True", "FALSE", "yes"]),
    "numbers": ([1, 2, 30], ["1.0", " 2", "30"]),
    "padding": (["007", "010", "123"], [7, 10, 123]),
    "float32": ([0.1, 0.2, 0.3], np.float32([0.1, 0.2, 0.3]).tolist()),
    "dates": (list(DAYS[:3]), [str(day.date()) for day in DAYS[:3]]),
}


@pytest.mark.parametrize("spellings", RESPELT.values(), ids=RESPELT)
@pytest.mark.parametrize("order", [1, -1])
def test_a_level_is_known_in_another_spelling(spellings, order):
    first, later = (np.array(each, dtype=object)[PICK] for each in spellings[::order])
    if len(set(first)) > len(set(later)):
        first = np.where(first == "yes", "True", first)
    model = fitted(pd.Categorical(first))
    assert_array_equal(model.encode(frame(later)), model.encode(frame(first)))
    validated = fitted(pd.Categorical(first), X_val=frame(later), y_val=NOISE)
    assert_array_equal(validated.encode(frame(later)), model.encode(frame(first)))


@pytest.mark.parametrize(
    ("first", "later"),
    [
        (["red", "Red", "blue"], ["RED", "red", "blue"]),
        (["red", "green", "blue"], [0, 1, 2]),
        ([1, 2, 3], ["low", "middle", "high"]),
        ([True, False, True], ["on", "on", "on"]),
    ],
)
def test_levels_that_cannot_be_matched_name_their_column(first, later):
    first, later = pd.Categorical(np.array(first)[PICK]), frame(np.array(later)[PICK])
    with pytest.raises(ValueError, match="Column 'it' holds"):
        fitted(first).predict(later)
    with pytest.raises(ValueError, match="Column 'it' holds"):
        fitted(first, X_val=later, y_val=NOISE)


@pytest.mark.parametrize(("levels", "new"), [("abc", "z"), ([1, 2, 3], 9), ("123", "4+")])
def test_a_new_level_is_new_even_alone(levels, new):
    model = fitted(pd.Categorical(np.array(list(levels))[PICK]))
    assert model.encode(frame(new)[:1])[0, 0] == 0


def test_a_level_that_a_csv_reader_takes_for_a_gap():
    X = frame(np.array(["NA", "EU", "AS"])[PICK])
    model = fitted(X["it"])
    assert_allclose(model.encode(pd.read_csv(io.StringIO(X.to_csv(index=False)))), model.encode(X))


def test_a_time_zone_may_change_but_not_come_or_go():
    local = DAYS.tz_localize("Asia/Tokyo")
    expected = fitted(local).encode(frame(local))
    for same in (local.tz_convert("UTC"), local.tz_convert("America/Lima"), local.astype(str)):
        assert_array_equal(fitted(local).encode(frame(same)), expected)
    for first, later in [(local, DAYS), (DAYS, local)]:
        with pytest.raises(
            ValueError, match=r"Column 'it' was fitted on times with\w* a time zone"
        ):
            fitted(first).predict(frame(later))


@pytest.mark.parametrize("convert", LIBRARIES.values(), ids=LIBRARIES)
def test_columns_are_matched_by_name_in_any_library(X, y, convert):
    Y = pd.DataFrame({"a": y, "b": -9 * y})
    expected = regressor().fit(X, Y, X_val=X, y_val=Y).predict(X)
    backwards = convert(X[X.columns[::-1]])
    y_val = Y[["b", "a"]] if convert is LIBRARIES["records"] else convert(Y[["b", "a"]])
    model = regressor().fit(convert(X), Y, X_val=backwards, y_val=y_val)
    assert_array_equal(model.predict(backwards), expected)
    with pytest.raises(ValueError, match=r"Missing: \['size'\]"):
        model.predict(convert(X.rename(columns={"size": "area"})))
