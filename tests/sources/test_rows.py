"""Which rows a fit uses, and what it says about input that it cannot use."""

import numpy as np
import pandas as pd
import pytest

import glmkit as gk

CARS = gk.dataset("mtcars")
GLOBAL_SHIFT = 3.0


def same(first, second):
    np.testing.assert_allclose(first.coefficients, second.coefficients, rtol=1e-10)
    assert first.nobs == second.nobs


def test_names_come_from_the_callers_variables_only_without_data():
    t, X, n = CARS.mpg.to_numpy(), CARS[["wt", "hp"]].to_numpy(), CARS.cyl.to_numpy()  # noqa: F841
    fit = gk.lm("I(t - GLOBAL_SHIFT) ~ X", weights="n")
    assert fit.coefficients.index.tolist() == ["(Intercept)", "X1", "X2"]
    same(fit, gk.lm("I(mpg - 3) ~ wt + hp", CARS, weights="cyl"))
    with pytest.raises(gk.GlmkitError, match="X"):
        gk.lm("mpg ~ X", CARS)


@pytest.mark.parametrize(
    ("subset", "rows"),
    [
        ("hp > 100", CARS.hp > 100),
        ((CARS.hp > 100).iloc[::-1], CARS.hp > 100),
        ("1:20", np.arange(32) < 20),
        ("-c(1, 32)", np.arange(32) % 31 > 0),
    ],
)
def test_a_subset_is_the_fit_to_those_rows(subset, rows):
    same(gk.lm("mpg ~ wt", CARS, subset=subset), gk.lm("mpg ~ wt", CARS[rows]))


def test_rows_left_out_may_hold_anything():
    data = CARS.assign(wt=np.where(CARS.cyl == 8, -1, CARS.wt), w=(CARS.cyl < 8) * 1.0)
    want = gk.lm("mpg ~ log(wt) + factor(cyl)", CARS[CARS.cyl < 8])
    same(gk.lm("mpg ~ log(wt) + factor(cyl)", data, subset="cyl < 8"), want)
    same(gk.lm("mpg ~ log(wt) + factor(cyl)", data, weights="w"), want)


def test_missing_values_in_any_role_leave_the_row_out_and_are_counted():
    data = CARS.astype(float)
    for row, column in enumerate(["mpg", "wt", "cyl", "qsec"]):
        data.iloc[row, data.columns.get_loc(column)] = np.nan
    fit = gk.lm("mpg ~ log(wt)", data, weights="cyl", offset="qsec")
    same(fit, gk.lm("mpg ~ log(wt)", CARS.iloc[4:], weights="cyl", offset="qsec"))
    assert fit.fitted_values.index.equals(CARS.index[4:])
    assert "(4 observations deleted due to missingness)" in str(fit.summary())
    assert fit.predict(data).isna().tolist() == [False, True, False, True] + [False] * 28


def test_an_explicit_na_leaves_the_row_out():
    assert gk.lm("mpg ~ ifelse(cyl == 8, NA, wt)", CARS).nobs == 18


def test_new_data_may_have_other_types_and_orders():
    fit = gk.lm("mpg ~ factor(cyl) + g", CARS.assign(g=pd.Categorical(CARS.gear, [5, 3, 4])))
    new = CARS.assign(cyl=CARS.cyl.astype(float))
    for g in (pd.Categorical(CARS.gear, [4, 3, 5, 9]), CARS.gear * 1.0, CARS.gear.astype(str)):
        np.testing.assert_allclose(fit.predict(new.assign(g=g)), fit.fitted_values)
    assert fit.predict(new.assign(g=4).iloc[:0]).empty


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("mpg ~ cut(wt, c(2, 3, 4))", {}, "is missing in rows 'Hornet|is missing in rows 'Merc"),
        ("mpg ~ log(am)", {}, r"log\(am\) is infinite in rows 'Hornet 4 Drive'"),
        ("mpg ~ wt + offset(log(am))", {}, r"offset\(log\(am\)\) is infinite"),
        ("mpg ~ wt", {"weights": "1 / am"}, "weights = 1/am is infinite"),
        ("mpg ~ wt", {"subset": np.arange(33)}, "from 0 to 31"),
        ("mpg ~ wt", {"subset": "0:20"}, "from 1 to 32"),
        ("mpg ~ wt", {"contrasts": {"wt": "contr.sum"}}, "not a factor"),
        ("cbind(mpg, hp) ~ wt", {}, "one response at a time"),
        ("~ wt", {}, "a response"),
        ("mpg ~ I(wt * 1e200)", {}, "Change its unit"),
        ("mpg ~ mean(wt)", {}, "single value"),
    ],
)
def test_bad_input_is_named(formula, options, words):
    with pytest.raises(gk.GlmkitError, match=words):
        gk.lm(formula, CARS, **options)


def test_an_offset_given_as_an_array_is_not_reused_for_new_rows():
    with pytest.raises(gk.GlmkitError, match="offset"):
        gk.lm("mpg ~ wt", CARS, offset=CARS.qsec).predict(CARS)


@pytest.mark.parametrize(
    ("formula", "words"),
    [("y ~ factor(id)", r"factor\(id\) has 20,000 levels"), ("y ~ a * b", "from a:b")],
)
def test_a_model_past_the_limits_is_refused(formula, words):
    rows = np.arange(20_000)
    data = {
        "y": rows % 7,
        "id": rows,
        "a": pd.Categorical(rows % 499),
        "b": pd.Categorical(rows % 503),
    }
    with pytest.raises(gk.GlmkitError, match=words):
        gk.lm(formula, data)


@pytest.mark.parametrize("twin", ["caf\u00e9 ", "cafe\u0301"])
def test_levels_that_print_alike_are_pointed_out(twin):
    data = {"y": np.arange(6.0) ** 2, "place": ["caf\u00e9", twin, "bar"] * 2}
    with pytest.warns(gk.LookalikeWarning, match="place has both"):
        assert gk.lm("y ~ place", data).rank == 3
    assert gk.lm("y ~ factor(place)", data).rank == 3


@pytest.mark.parametrize("formula", ["y ~ z + x", "y ~ cbind(z, x)"])
@pytest.mark.parametrize(
    ("others", "value", "weight", "words"),
    [
        (1, 1e152, 1.0, r"is over 1e\+150 in row 1"),
        (1, 1e149, 1e12, r"has values of about 1e\+149"),
        (1, 1e99, 1e120, "too large to square"),
        (0, 1e-200, 1.0, "has values of about 1e-200"),
    ],
)
def test_a_size_out_of_range_is_refused_in_any_row(formula, others, value, weight, words):
    y, z, x = np.random.default_rng(0).normal(size=(3, 100_000))
    x *= others
    x[1] = value
    with pytest.raises(gk.DataError, match=words):
        gk.lm(formula, {"y": y, "z": z, "x": x}, weights=np.full(len(y), weight))
