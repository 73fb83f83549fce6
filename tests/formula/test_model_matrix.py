"""Whole formulas through lm, against R's model matrix, and back out through predict."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_close, reference

import glmkit as gk
from glmkit.errors import DataError, InputTypeError, LimitError

CASES = dict(reference("model_matrix"))
COLUMNS = {
    name: [None if value == "NA" else value for value in values]
    for name, values in CASES.pop("data").items()
}
FRAME = pd.DataFrame(COLUMNS).assign(
    b=pd.Categorical(COLUMNS["b"], ["lo", "hi"]),
    o=pd.Categorical(COLUMNS["o"], ["S", "M", "L"], ordered=True),
    day=pd.to_datetime(COLUMNS["day"]).date,
)
BY_POSITION = re.compile(r"~.*\b(rank|cumsum|seq_along|seq_len|rep|gl)\(|~ (rev|sort)\(|1:60")
LIBRARIES = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "arrow": pa.table}


def fitted(formula, library="pandas"):
    has_dot = re.search(r"[ (]\.($|[ ^])", formula)
    frame = FRAME[["y", "x", "z", "a", "my var"]] if has_dot else FRAME
    return gk.lm(formula, LIBRARIES[library](frame))


def assert_is_r(fit, want):
    matrix = fit.model_matrix()
    assert list(matrix) == want["names"]
    assert (len(matrix), fit.rank) == (want["rows"], want["rank"])
    assert_close(np.cos(np.arange(len(matrix)) + 1) @ matrix.to_numpy(), want["sums"])
    assert_close(fit.deviance, want["deviance"])


@pytest.mark.parametrize("formula", CASES)
def test_the_model_is_rs_and_new_rows_get_their_fitted_values(formula):
    fit = fitted(formula)
    assert_is_r(fit, CASES[formula])
    want = fit.fitted_values.iloc[[7, 3, 20]]
    if BY_POSITION.search(formula):
        with pytest.raises(DataError, match=r"other rows|has 60 values"):
            fit.predict(FRAME.loc[want.index])
        return
    assert_close(fit.predict(FRAME.loc[want.index]), want)
    # Single values, with the categories and the date as plain text.
    row = {name: values[want.index[0]] for name, values in COLUMNS.items()}
    assert_close(fit.predict(row), want.iloc[0])


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_other_libraries_give_the_same_models(library):
    # Only pandas has ordered categories, and polars sorts those it takes from pandas.
    for formula in [text for text in CASES if not re.search(r"\b[ob]\b", text)]:
        assert_is_r(fitted(formula, library), CASES[formula])


@pytest.mark.parametrize("term", ["day", "poly(day, 2)", "as.numeric(day)", "months(day)"])
def test_dates_and_datetimes_stand_for_each_other_in_new_rows(term):
    stamped = FRAME.assign(day=pd.to_datetime(FRAME.day))
    for training, new in [(FRAME, stamped), (stamped, FRAME), (stamped, COLUMNS)]:
        fit = gk.lm(f"y ~ {term}", training)
        assert_close(fit.predict(new), fit.fitted_values)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("term", ["weekdays(t)", "format(t + 1, '%d')", "cut(t, 'month')", "C(t)"])
def test_the_calendar_is_that_of_the_columns_zone(library, term):
    midnights = pd.to_datetime(["2021-01-01", "2021-07-01", "2021-07-31", None] * 2)
    local = pd.DataFrame({"y": np.arange(8.0) ** 2, "t": midnights})
    zoned = LIBRARIES[library](local.assign(t=midnights.tz_localize("Europe/Berlin")))
    want = gk.lm(f"y ~ {term}", local).model_matrix()
    pd.testing.assert_frame_equal(gk.lm(f"y ~ {term}", zoned).model_matrix(), want)


def test_a_single_value_stands_for_every_new_row():
    fit = gk.lm("y ~ I(z * (x - mean(x))) + a", FRAME)
    new = {"z": [1.0, 2.0], "x": 3, "a": "q"}
    assert_close(fit.predict(new), fit.predict(pd.DataFrame(new)))
    assert_close(gk.lm("y ~ 1", FRAME).predict(new), [FRAME.y.mean()] * 2)


def test_which_picks_the_rows_of_a_subset():
    fit = gk.lm("y ~ x", FRAME, subset="-which(gap > 1)")
    assert fit.fitted_values.index.equals(FRAME.index[~(FRAME.gap > 1)])


def test_values_outside_the_breaks_are_not_dropped():
    with pytest.raises(DataError, match=r"cut\(x, c\(2, 5, 8\)\) is missing in rows.*breaks"):
        gk.lm("y ~ cut(x, c(2, 5, 8))", FRAME)


def test_an_id_is_refused_but_a_few_rows_of_one_keep_sorted_levels():
    frame = pd.DataFrame({"y": np.arange(60_000.0), "id": [f"u{i}" for i in range(60_000)][::-1]})
    with pytest.raises(LimitError, match="id has 60,000 levels"):
        gk.lm("y ~ id", frame)
    for term in ("id", "factor(id)", "tolower(id)"):
        fit = gk.lm(f"y ~ 0 + {term}", frame, subset="y < 3")
        assert list(fit.coefficients.index) == [f"{term}u{i}" for i in (59997, 59998, 59999)]
        assert_close(fit.coefficients, [2, 1, 0])


@pytest.mark.parametrize(("data", "cure"), [("a.csv", "read into"), (FRAME.iloc[0], "dict")])
def test_data_of_the_wrong_type_gets_its_cure(data, cure):
    with pytest.raises(InputTypeError, match=cure):
        gk.lm("y ~ x", data)
