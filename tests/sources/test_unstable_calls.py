"""What glmkit relies on in polars' unstable calls, which docs/dependencies.md lists."""

import re
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest

import glmkit as gk

LOOMS = gk.dataset("warpbreaks")


def test_batches_hold_each_row_once_and_in_order():
    frame = pl.DataFrame({"row": range(1000)})
    batches = list(frame.lazy().collect_batches(chunk_size=64))
    assert max(map(len, batches)) <= 64
    assert pl.concat(batches).equals(frame)


def test_batches_raise_when_a_later_file_cannot_be_read(tmp_path):
    pl.from_pandas(LOOMS).write_parquet(tmp_path / "1.parquet")
    (tmp_path / "2.parquet").write_bytes(b"not Parquet at all")
    with pytest.raises(pl.exceptions.ComputeError):
        list(pl.scan_parquet(tmp_path / "*.parquet").collect_batches(chunk_size=10))


@pytest.mark.parametrize("dtype", [pl.Int128, pl.UInt128])
def test_integers_of_128_bits_give_the_fit_of_doubles(dtype):
    cars = gk.dataset("cars")
    frame = pl.from_pandas(cars).with_columns(pl.col("speed").cast(dtype))
    expected = gk.lm("dist ~ speed", cars).coefficients
    np.testing.assert_allclose(gk.lm("dist ~ speed", frame).coefficients, expected, rtol=1e-12)


def test_periods_that_pandas_wrote_are_read_from_their_storage():
    sales = pd.DataFrame(
        {"units": [3, 4, 6, 9], "month": pd.period_range("2024-01", periods=4, freq="M")}
    )
    column = pl.Series(sales["month"].array.asi8).ext.to(
        pl.Extension("pandas.period", pl.Int64, '{"freq": "M"}')
    )
    fit = gk.lm("units ~ month", pl.DataFrame({"units": sales["units"], "month": column}))
    np.testing.assert_allclose(fit.coefficients, gk.lm("units ~ month", sales).coefficients)


def test_no_other_unstable_call_is_made():
    frame = pl.from_pandas(LOOMS)
    with warnings.catch_warnings(record=True) as caught, pl.Config(warn_unstable=True):
        warnings.simplefilter("always", pl.exceptions.UnstableWarning)
        gk.lm("breaks ~ wool * tension", frame).augment(frame)
        fit = gk.glm("breaks ~ wool + tension", frame.lazy(), family="poisson")
        fit.predict(frame.lazy()).collect()
    named = {name for each in caught for name in re.findall(r"`(.+?)`", str(each.message))}
    assert named == {"collect_batches"}
