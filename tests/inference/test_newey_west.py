"""Errors that allow for correlation over time."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from covariance_cases import firms, fitted, names, reloaded, unwrapped
from oracle import assert_close
from scipy import signal

import glmkit as gk

DATA = firms()


@pytest.mark.parametrize("name", names("serial"))
def test_errors_and_the_choice_of_lags_match_sandwich(name):
    case, fit = fitted(name)
    for lags, want in case["errors"].items():
        assert_close(fit.robust("HAC", lags=int(lags), order=case["order"]).std_errors, want, 1e-4)
    robust = reloaded(fit.robust("HAC", order=case["order"]))
    assert f"Newey-West with {case['lags']} lag" in unwrapped(robust.summary())
    assert_close(robust.std_errors, case["chosen"], 1e-4)


def test_rows_of_one_time_give_the_errors_of_driscoll_and_kraay():
    case, fit = fitted("days")
    robust = fit.robust(lags=2, order="Day")
    assert_close(robust.std_errors, case["errors"])
    assert "over Day (31 periods); t and F have 30 degrees" in unwrapped(gk.compare(robust))


def by_definition(fit, periods, lags):
    x = fit.model_matrix().to_numpy()
    scores = pd.DataFrame(x * fit.residuals.to_numpy()[:, None]).groupby(periods).sum().to_numpy()
    half = scores @ np.linalg.inv(x.T @ x)
    lagged = sum((1 - lag / (lags + 1)) * half[lag:].T @ half[:-lag] for lag in range(1, lags + 1))
    return half.T @ half + lagged + lagged.T


@pytest.mark.parametrize(("rows", "count", "periods"), [(40_000, 6, 40_000), (1500, 200, 9)])
@pytest.mark.filterwarnings("ignore:The errors of")
def test_many_rows_and_wide_factors(rows, count, periods):
    times = np.random.default_rng(0).permutation(rows) % periods
    fit = gk.lm("y ~ x + g + factor(firm)", firms(rows, count))
    assert_close(fit.robust(lags=5, order=times).vcov, by_definition(fit, times, 5), 1e-6)


def test_every_way_to_give_the_order():
    rank = np.random.default_rng(0).permutation(len(DATA))
    days = pd.Series(pd.Timestamp("2020-01-01") + pd.to_timedelta(3 * rank, "D"))
    labels = pd.Categorical.from_codes(rank, [f"week {n}" for n in range(len(DATA))], ordered=True)
    data = DATA.assign(day=days, text=days.astype(str), week=labels, x=DATA["x"].mask(rank == 9))
    fit, kept = gk.lm("y ~ x", data), rank != 9
    want = gk.lm("y ~ x", data.sort_values("day")).robust(lags=3).vcov
    ways = (
        "day",
        "week",
        "as.Date(text)",
        rank,
        rank[kept],
        days[::-1],
        days[kept].dt.to_period("D"),
    )
    for order in ways:
        assert_close(fit.robust(lags=3, order=order).vcov, want)
    in_polars = gk.lm("y ~ x", pl.from_pandas(data.drop(columns="week")))
    assert_close(in_polars.robust(lags=3, order="day").vcov, want)
    for order in ("text", "factor(text)", data["text"][kept]):
        with pytest.raises(gk.DataError, match="text or unordered"):
            fit.robust("HAC", order=order)


def test_no_lags_is_hc0_in_every_kind_of_fit():
    fits = gk.multinom("g ~ x", DATA), gk.lm("y ~ x + I(2 * x) + poly(t, 2, raw = TRUE)", DATA)
    for fit in fits:
        assert_close(fit.robust(lags=0).vcov, fit.robust("HC0").vcov, 1e-6)
        assert fit.robust("HAC").p_values.count() == fit.rank


def test_update_keeps_the_lags_and_the_order():
    rank = np.random.default_rng(0).permutation(len(DATA))
    robust = gk.lm("y ~ x", DATA).robust(lags=2, order=rank)
    want = gk.lm("y ~ z", DATA[30:]).robust(lags=2, order=rank[30:])
    assert_close(robust.update("~ z", DATA[30:][::-1]).vcov, want.vcov)


def series(rng, rows):
    x, y = signal.lfilter([1], [1, -0.6], rng.normal(size=(2, rows)))
    return gk.lm("y ~ x", {"x": x, "y": y})


def test_intervals_cover_where_plain_ones_do_not():
    rng = np.random.default_rng(0)
    fits = [series(rng, 500) for _ in range(300)]
    assert np.mean([fit.p_values["x"] > 0.05 for fit in fits]) < 0.87
    assert 0.9 < np.mean([fit.robust("HAC").p_values["x"] > 0.05 for fit in fits]) < 0.97


def test_check_is_silent_on_autocorrelation_only_if_the_errors_allow_for_it():
    fit = series(np.random.default_rng(0), 500)
    assert not fit.robust("HAC").check()
    assert [finding.kind for finding in fit.robust(df=20).check()] == ["autocorrelation"]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"lags": -1}, gk.OptionError, "whole number"),
        ({"lags": 1.5}, gk.OptionError, "whole number"),
        ({"lags": 12, "order": "t"}, gk.OptionError, "12 periods"),
        ({"type": "HC1", "lags": 2}, gk.OptionError, "HAC"),
        ({"type": "HAC", "cluster": "firm"}, gk.OptionError, "panel"),
        ({"order": "frim"}, gk.FormulaError, "firm"),
        ({"order": "0 * t"}, gk.DataError, "one value"),
        ({"order": "3"}, gk.DataError, "each of the 150 rows"),
        ({"order": [1, 2]}, gk.DataError, "2 values"),
        ({"order": "ifelse(n > 1, t, NA)"}, gk.DataError, "missing in"),
    ],
)
def test_bad_options(options, error, message):
    with pytest.raises(error, match=message):
        gk.lm("y ~ x", DATA).robust(**options)


def test_a_streamed_fit_is_refused():
    with pytest.raises(gk.DataError, match="in batches"):
        gk.lm("y ~ x", pl.from_pandas(DATA).lazy()).robust("HAC")


def test_several_columns_give_one_order():
    fit = gk.lm("Ozone ~ Wind", gk.dataset("airquality").sample(frac=1, random_state=0))
    wanted = fit.robust(lags=3, order="100 * Month + Day")
    assert_close(fit.robust(lags=3, order=["Month", "Day"]).update().vcov, wanted.vcov)
