"""New rows are read on the clock of the training column."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz
from oracle import assert_close

import glmkit as gk

FORMULA = 'y ~ t + as.numeric(format(t, "%H"))'
BAKU = pytest.param(
    tz.gettz("Asia/Baku"),
    marks=pytest.mark.skipif(
        pd.__version__.startswith("2."), reason="pandas 2 cannot use the zones of dateutil 4."
    ),
)


def readings(zone="America/New_York"):
    t = pd.date_range("2020-02-20", periods=90, freq="7h", tz=zone)
    return pd.DataFrame({"t": t, "y": t.hour + np.arange(90) + np.sin(np.arange(90))})


@pytest.mark.parametrize(
    "zone",
    ["America/New_York", "UTC", dt.timezone(-dt.timedelta(hours=3.5)), BAKU],
)
def test_the_same_instants_get_the_same_predictions(zone, tmp_path):
    data = readings(zone)
    fit = gk.lm(FORMULA, data)
    fit.save(tmp_path / "fit")
    moved = data.assign(t=data.t.dt.tz_convert("Asia/Tokyo"))
    texts = [{"t": t.astype(str)} for t in (moved.t, data.t.dt.tz_localize(None))]
    for each in (fit, gk.load(tmp_path / "fit")):
        for new in (moved, pl.from_pandas(moved), pa.table(moved), *texts):
            assert_close(each.predict(new), fit.fitted_values)
        lazy = each.predict(pl.from_pandas(moved).lazy())
        assert_close(lazy.collect().to_numpy().ravel(), fit.fitted_values)


def test_a_fit_to_batches_keeps_the_zone():
    data = readings()
    fit = gk.lm(FORMULA, pl.from_pandas(data).lazy())
    new = data.assign(t=data.t.dt.tz_convert("UTC"))
    assert_close(fit.predict(new), gk.lm(FORMULA, data).fitted_values)


def test_a_day_is_the_local_one():
    data = readings()
    fit = gk.lm(FORMULA, data)
    for day in (dt.date(2020, 2, 20), "2020-02-20"):
        assert_close(fit.predict({"t": day}), fit.fitted_values[:1])
    daily = gk.lm("y ~ weekdays(t)", data.assign(t=data.t.dt.date))
    assert_close(daily.predict(data), daily.fitted_values)


def test_times_that_could_be_either_are_refused():
    aware = readings()
    naive = aware.assign(t=aware.t.dt.tz_localize(None))
    with pytest.raises(gk.DataError, match=r"tz_localize\('America/New_York'\)"):
        gk.lm("y ~ t", aware).predict(naive)
    with pytest.raises(gk.DataError, match=r"tz_localize\(None\)"):
        gk.lm("y ~ t", naive).predict(aware)
    with pytest.raises(gk.DataError, match="twice"):
        gk.lm("y ~ t", aware).predict({"t": "2020-11-01 01:30"})
    assert gk.lm("y ~ t", aware).predict({"t": pd.to_datetime([None])}).isna().all()


@pytest.mark.parametrize("frequency", ["M", "Q", "Y", "W", "h"])
@pytest.mark.parametrize("formula", ["y ~ p", "y ~ factor(p)"])
def test_new_rows_may_name_their_periods(frequency, formula, tmp_path):
    periods = pd.period_range("2024-01-01", periods=3, freq=frequency)
    data = pd.DataFrame({"p": periods.repeat(2), "y": [1, 2, 4, 3, 9, 7]})
    fit = gk.lm(formula, data)
    fit.save(tmp_path / "fit")
    for each in (fit, gk.load(tmp_path / "fit")):
        found = each.predict({"p": [str(periods[2]), None, str(periods[0])]})
        assert_close(found.iloc[[0, 2]], fit.fitted_values.iloc[[4, 0]])
        assert np.isnan(found[1])
    with pytest.raises(gk.DataError, match="does not name a period"):
        fit.predict({"p": ["soon"]})
