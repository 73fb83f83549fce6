"""`subset` as labels or positions, in any order and with repeats."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_close

import glmkit as gk

CARS = gk.dataset("mtcars")
PLAIN = CARS.reset_index(drop=True)
SHUFFLED = PLAIN.sample(frac=1, random_state=1)
ROWS = [0, 0, 1, 4, 4, 4, 8, 19, 2]
RESAMPLE = np.random.default_rng(0).integers(32, size=32)


@pytest.mark.parametrize(
    "subset",
    [
        *(ROWS, tuple(ROWS), np.array(ROWS, np.uint8), np.array(ROWS, float), pd.Series(ROWS)),
        *(pl.Series(ROWS), pa.array(ROWS), CARS.index[ROWS], CARS.index[ROWS].tolist()),
        "c(1, 1, 2, 5, 5, 5, 9, 20, 3)",
    ],
)
def test_repeated_rows_are_rs(subset):
    fit = gk.lm("mpg ~ wt + I(hp - mean(hp))", CARS, subset=subset, weights=CARS.cyl.to_numpy())
    assert_close(fit.coefficients, [36.79157269, -5.31509385, -0.01504294], atol=1e-7)
    assert_close(fit.std_errors, [13.08503094, 4.16960858, 0.05391429], atol=1e-7)
    assert fit.residuals.index.equals(CARS.index[ROWS])


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=32, tz="Asia/Tokyo"),
        pd.period_range("2020", periods=32, freq="M"),
        pd.MultiIndex.from_product([list("abcd"), range(8)]),
        pd.CategoricalIndex(CARS.index),
        pd.Index(np.arange(32) + 0.5),
        pd.RangeIndex(1950, 1982),
    ],
)
def test_labels_of_any_type(index):
    data, want = CARS.set_axis(index), gk.lm("mpg ~ wt", CARS.iloc[ROWS]).coefficients
    for subset in (index[ROWS], index[ROWS].tolist(), ROWS):
        assert_close(gk.lm("mpg ~ wt", data, subset=subset).coefficients, want)


@pytest.mark.parametrize("kind", [pl.from_pandas, pa.table, dict, lambda d: d.to_dict("list")])
@pytest.mark.parametrize("rows", [RESAMPLE, range(20), range(31, 5, -1)])
def test_positions_in_any_frame(kind, rows):
    fit = gk.lm("mpg ~ wt", kind(PLAIN), subset=rows)
    want = gk.lm("mpg ~ wt", PLAIN.iloc[list(rows)])
    pd.testing.assert_series_equal(fit.residuals, want.residuals)


def test_a_resample_is_the_fit_to_the_repeated_frame():
    air = gk.dataset("airquality")
    rows = np.random.default_rng(1).integers(len(air), size=len(air))
    fit = gk.glm("Ozone ~ Wind", air, "poisson", subset=rows, weights=air.Day - 1)
    want = gk.glm("Ozone ~ Wind", air.iloc[rows], "poisson", weights="Day - 1")
    assert str(fit.summary()).partition("Coef")[2] == str(want.summary()).partition("Coef")[2]
    pd.testing.assert_frame_equal(fit.augment(), want.augment())
    errors = want.robust(cluster="Day").std_errors
    for cluster in ("Day", air.Day, air.Day.to_numpy()):
        assert_close(fit.robust(cluster=cluster).std_errors, errors)
    copy = pickle.loads(pickle.dumps(fit))
    assert_close(copy.update("~ . + Temp").coefficients, want.update("~ . + Temp").coefficients)
    whole = gk.glm("Ozone ~ Wind", air, "poisson", weights="Day - 1")
    assert_close(fit.update(subset=None).coefficients, whole.coefficients)
    assert_close(whole.update(subset=rows).coefficients, want.coefficients)


def test_a_resample_of_many_rows_and_levels():
    rng = np.random.default_rng(2)
    data = pd.DataFrame({"x": rng.normal(size=70_000), "g": rng.integers(60, size=70_000)})
    data["y"], rows = data.x + rng.normal(size=70_000), rng.integers(70_000, size=90_000)
    fit = gk.lm("y ~ x + factor(g)", data, subset=rows)
    assert_close(fit.residuals, gk.lm("y ~ x + factor(g)", data.iloc[rows]).residuals, atol=1e-9)


@pytest.mark.parametrize("model", [gk.lda, gk.multinom, gk.naive_bayes])
def test_classifiers_take_a_resample(model):
    fit, want = model("am ~ hp", CARS, subset=RESAMPLE), model("am ~ hp", CARS.iloc[RESAMPLE])
    pd.testing.assert_frame_equal(fit.predict(type="prob"), want.predict(type="prob"))


def test_a_resample_is_saved(tmp_path):
    fit = gk.lm("mpg ~ wt", CARS, subset=RESAMPLE)
    fit.save(tmp_path / "fit")
    assert str(gk.load(tmp_path / "fit").summary()) == str(fit.summary())


def test_the_ways_that_the_message_gives_choose_labels_or_positions():
    with pytest.raises(gk.DataError, match=r"pandas.Index\(subset\).*data.index\[subset\]"):
        gk.lm("mpg ~ wt", SHUFFLED, subset=ROWS)
    assert gk.lm("mpg ~ wt", SHUFFLED, subset=pd.Index(ROWS)).residuals.index.tolist() == ROWS
    fit = gk.lm("mpg ~ wt", SHUFFLED, subset=SHUFFLED.index[ROWS])
    assert fit.residuals.index.equals(SHUFFLED.iloc[ROWS].index)
    assert gk.lm("mpg ~ wt", SHUFFLED, subset=range(32)).nobs == 32


@pytest.mark.parametrize(
    ("data", "subset", "words"),
    [
        (CARS, CARS.am, "subset == 1"),
        (PLAIN, CARS.am.to_numpy(float), "subset == 1"),
        (CARS, "gear", "not a condition"),
        (CARS, [-1, -2], "leave rows out"),
        (CARS, [1.5, 2], "neither"),
        (CARS, ["Valiant", "Trabant"], "'Trabant'"),
        (CARS, pd.Index([1, 2]), "no row"),
        (CARS, [], "None of the 32"),
        (CARS, [[1, 2], [3, 4]], "must be a condition"),
        (CARS, 5, "must be a condition"),
        (CARS, "c('Valiant')", "list or an Index"),
        (CARS, "c(1, -2)", "mixes"),
        (CARS.set_index("cyl"), pd.Index([4, 6]), "several rows"),
    ],
)
def test_what_is_unclear_is_refused(data, subset, words):
    with pytest.raises(gk.DataError, match=words):
        gk.lm("mpg ~ wt", data, subset=subset)


@pytest.mark.parametrize("rows", [RESAMPLE, RESAMPLE[:25], np.arange(32)[::-1]])
def test_effects_of_a_resample(rows):
    formula = "carb ~ wt + factor(cyl)"
    fit = gk.glm(formula, CARS, "poisson", subset=rows, offset=CARS.drat / 9)
    want = gk.glm(formula, CARS.iloc[rows], "poisson", offset=CARS.drat.iloc[rows] / 9)
    for effects in (lambda f: f.margins(), lambda f: f.emmeans("cyl")):
        pd.testing.assert_frame_equal(effects(fit).to_frame(), effects(want).to_frame())


def test_positions_as_numpy_where_gives_them():
    cars = gk.dataset("mtcars")
    fit = gk.lm("mpg ~ wt", cars, subset=np.where(cars.hp > 100))
    assert fit.coefficients.equals(gk.lm("mpg ~ wt", cars, subset="hp > 100").coefficients)
