"""Columns whose values are easily bent: decimals, long integers, periods, bands and indexes."""

import datetime as dt
import subprocess
import sys
from decimal import Decimal
from zoneinfo import ZoneInfo

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from column_types import POLARS_KEEPS_EXTENSIONS
from numpy.testing import assert_allclose, assert_array_equal

import glmkit as gk
from glmkit.errors import DataError
from glmkit.formula.columns import to_value

Y = np.sin(np.arange(12.0))
LONG = {
    "list": list,
    "int64": np.array,
    "decimals": lambda ids: list(map(Decimal, ids)),
    "int128": lambda ids: pl.Series(ids, dtype=pl.Int128),
    "uint128": lambda ids: pl.Series(ids, dtype=pl.UInt128),
    "polars decimal": lambda ids: pl.Series(list(map(Decimal, ids)), dtype=pl.Decimal(38, 2)),
    "arrow decimal": lambda ids: pa.array(map(Decimal, ids), pa.decimal128(38, 0)),
}


def names(fit):
    return list(fit.coefficients.index[1:])


@pytest.mark.parametrize(
    ("digits", "scale"), [(4, 2), (13, 9), (15, 3), (18, 18), (18, 30), (5, -2)]
)
def test_decimals_are_correctly_rounded(digits, scale):
    counts = np.random.default_rng(0).integers(-(10**digits), 10**digits, 2000).tolist()
    values = [Decimal(count).scaleb(-scale) for count in counts]
    column = pa.array(values, pa.decimal128(38, scale))
    for each in [column, pl.from_arrow(column)] if scale > 0 else [column]:
        assert_array_equal(to_value(each, "x").data, list(map(float, values)))


@pytest.mark.parametrize("kind", LONG)
def test_long_integers_never_merge(kind):
    close, apart = ([2**60 + 1 + gap * (row % 3) for row in range(12)] for gap in (1, 10_000))
    with pytest.raises(DataError, match=r"^id .*tell apart"):
        gk.lm("y ~ factor(id)", {"y": Y, "id": LONG[kind](close)})
    fit = gk.lm("y ~ factor(id)", {"y": Y, "id": LONG[kind](apart)})
    assert names(fit) == [f"factor(id){number}" for number in apart[1:3]]
    assert_allclose(fit.predict({"id": apart}), fit.fitted_values)
    with pytest.raises(DataError, match=f"never saw: '{2**60 + 2}'"):
        fit.predict({"id": LONG[kind]([2**60 + 2])})


@pytest.mark.parametrize(
    "ids", [[2**70, 2**70 + 1], [-1, 2**63, 2**63 + 1], [np.nan, 2**60, 2**60 + 1]]
)
def test_long_integers_in_a_list_never_merge(ids):
    with pytest.raises(DataError, match="tell apart"):
        to_value(ids, "id")


def test_long_integers_stay_apart_across_batches_and_in_a_saved_fit(tmp_path):
    ids = np.repeat(2**60 + np.arange(3), 4)
    table = pa.table({"y": Y, "x": np.arange(12), "id": ids})
    lazy, text = ds.dataset(table.to_batches(4)), {"y": Y, "x": range(12), "id": ids.astype(str)}
    got, want = (gk.lm("y ~ factor(id)", data) for data in (lazy, text))
    pd.testing.assert_series_equal(got.coefficients, want.coefficients)
    assert_allclose(*(gk.lm("y ~ x", d).robust(cluster="id").std_errors for d in (lazy, text)))
    got.save(tmp_path / "fit")
    assert_allclose(gk.load(tmp_path / "fit").predict({"id": ids[-1:]}), Y[-4:].mean())


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, dict])
def test_augment_keeps_long_integers(make):
    ids = [None, *range(2**60 + 1, 2**60 + 12)]
    data = make({"y": Y, "x": np.arange(12), "id": ids})
    fit = gk.lm("y ~ x", data)
    for frame in (fit.augment(), fit.augment(data)):
        assert frame["id"].tolist() == [pd.NA, *ids[1:]]


@pytest.mark.parametrize("frequency", ["Y", "Q-MAR", "M", "2M", "W", "D", "h", "15min", "ms"])
def test_periods_as_levels(frequency, tmp_path):
    periods = pd.period_range("2019-11-03", periods=3, freq=frequency)
    data = pd.DataFrame({"y": Y, "p": periods.repeat(4)})
    fit = gk.lm("y ~ 0 + factor(p)", data)
    assert list(fit.coefficients.index) == [f"factor(p){period}" for period in periods]
    assert_allclose(fit.coefficients, Y.reshape(3, 4).mean(axis=1))
    assert_allclose(fit.update(". ~ . + 1").fitted_values, fit.fitted_values)
    fit.save(tmp_path / "fit")
    assert_allclose(gk.load(tmp_path / "fit").predict({"p": periods[2]}), Y[8:].mean())
    assert gk.lda("p ~ y", data).classes == periods.tolist()


def test_a_bare_period_is_its_first_day():
    data = pd.DataFrame({"y": Y, "p": pd.period_range("2020-01", periods=12, freq="M")})
    dated = data.assign(p=data.p.dt.start_time.dt.date)
    fit, want = gk.lm("y ~ p", data), gk.lm("y ~ p", dated)
    assert_allclose(fit.coefficients, want.coefficients)
    assert_allclose(fit.predict({"p": pd.Period("2022-03")}), want.predict({"p": "2022-03-01"}))
    assert gk.lm("y ~ p", data, subset="p > '2020-04' & p != '2020-06'").nobs == 7
    with pytest.raises(DataError, match="p held numbers"):
        gk.lm("y ~ p", data.assign(p=range(12))).predict(data)


def test_periods_in_a_file_are_known_to_a_new_process(tmp_path):
    periods = pd.period_range("2020-01", periods=2, freq="M").repeat(6)
    pd.DataFrame({"y": Y, "p": periods}).to_parquet(path := tmp_path / "a.parquet")
    program = (
        "import sys, glmkit, pyarrow.dataset as ds; rows = ds.dataset(sys.argv[1])\n"
        "for d in rows, rows.to_table(): print(glmkit.lm('y ~ factor(p)', d).coefficients.index[1])"
    )
    printed = subprocess.check_output([sys.executable, "-c", program, path], text=True)
    assert printed.split() == ["factor(p)2020-02"] * 2


def test_datetime_objects_keep_their_zone():
    moments = [dt.datetime(2020, month, 1, tzinfo=ZoneInfo("Asia/Tokyo")) for month in (2, 3)]
    assert names(gk.lm("y ~ months(t)", {"y": Y, "t": moments * 6})) == ["months(t)March"]


def test_bands_get_a_row_each(tmp_path):
    x, edges = np.tile([70, 7, 1], 4), [0, 5, 10, 100]
    cut = pd.DataFrame({"y": Y, "b": pd.cut(x, edges)})
    named = cut.assign(b=cut.b.cat.rename_categories(str))
    named.to_parquet(tmp_path / "named.parquet")
    cut.astype({"b": "interval"}).to_parquet(tmp_path / "bare.parquet", row_group_size=1)
    labels = ["(-inf, 5]", "(5, 10]", "(10, inf]"]  # as polars' `cut` gives them
    polars = pl.DataFrame({"y": Y, "b": pl.Series(labels[::-1] * 4, dtype=pl.Enum(labels))})
    frames = [cut, cut.assign(b=pd.qcut(x, 3)), pa.table(cut), polars, polars.to_arrow()]
    frames += [polars.to_pandas(), polars.cast({"b": pl.Categorical}).lazy()]
    readers = [pd.read_parquet, pq.read_table, ds.dataset]
    for read in readers + [pl.scan_parquet] * POLARS_KEEPS_EXTENSIONS:
        frames += map(read, tmp_path.iterdir())
    means = Y.reshape(4, 3).mean(axis=0)[::-1]
    for frame in frames:
        assert_allclose(gk.lm("y ~ b", frame).coefficients, [means[0], *means[1:] - means[0]])
    assert names(gk.lm("y ~ factor(b)", cut)) == ["factor(b)(5, 10]", "factor(b)(10, 100]"]
    assert names(gk.lm("y ~ ordered(b)", cut)) == ["ordered(b).L", "ordered(b).Q"]


@pytest.mark.parametrize("index", [[None], ["id"], ["id", None]])
def test_a_dot_leaves_out_a_stored_index(index, tmp_path):
    frame = pd.DataFrame({"y": Y, "x": np.arange(12)})
    keys = [pd.Index(np.arange(12) ** 2, name=name) for name in index]
    frame.set_index(keys).to_parquet(path := tmp_path / "a.parquet")
    readers = [ds.dataset, pq.read_table]
    if "id" in index:
        assert names(gk.lm("y ~ . + id", ds.dataset(path))) == ["x", "id"]
    else:
        readers += [pl.read_parquet, pl.scan_parquet, lambda file: duckdb.read_parquet(str(file))]
    for read in readers:
        assert names(gk.lm("y ~ .", read(path))) == ["x"]


def test_a_duckdb_relation():
    cars = gk.dataset("mtcars").reset_index(drop=True)
    rows = duckdb.from_df(cars).select("mpg, wt::decimal(6, 3) as wt, cyl::hugeint as cyl")
    got, want = (gk.lm("mpg ~ wt + factor(cyl)", data) for data in (rows, cars))
    pd.testing.assert_series_equal(got.residuals, want.residuals)
    pd.testing.assert_series_equal(got.predict(rows), want.predict(cars))
    assert_allclose(got.update("mpg ~ .", data=rows.pl(lazy=True)).coefficients, want.coefficients)
    with pytest.raises(DataError, match="DuckDB said"):
        gk.lm("y ~ 1", duckdb.sql("select ('a' || i)::int as y from range(3) as t(i)"))


def in_files(folder, pieces, ordered=False):
    rng = np.random.default_rng(0)
    for number, levels in enumerate(pieces):
        g = pd.Categorical(np.resize(levels, 12), levels, ordered)
        frame = pd.DataFrame({"y": rng.normal(size=12), "g": g, "piece": number})
        frame.to_parquet(folder / f"{number}.parquet")
    return ds.dataset(folder)


@pytest.mark.parametrize("subset", [None, "piece > 0"])
@pytest.mark.parametrize("pieces", [["c", "b", "a"], ["b", "abc"], ["cb", "a", "bc"]])
@pytest.mark.parametrize("formula", ["y ~ g", "y ~ factor(g)", "y ~ as.numeric(g)"])
def test_batches_order_levels_as_memory_does(tmp_path, formula, pieces, subset):
    files, parts = in_files(tmp_path, map(list, pieces)), dd.read_parquet(tmp_path)
    want = gk.lm(formula, pd.read_parquet(tmp_path), subset=subset).coefficients
    for data in (files, files.to_table(), parts, parts.compute()):
        pd.testing.assert_series_equal(gk.lm(formula, data, subset=subset).coefficients, want)


def test_classes_that_are_numbers_are_sorted_across_batches():
    table = pa.table({"x": Y, "k": np.repeat([3, 1, 2], 4)})
    assert gk.lda("k ~ x", ds.dataset(table.to_batches(4))).classes == [1, 2, 3]


def test_the_pieces_of_an_ordered_factor_settle_its_order(tmp_path):
    files = in_files(tmp_path, [["mid", "high"], ["low", "high"], ["low", "mid"]], ordered=True)
    frame = files.to_table().to_pandas()
    frame["g"] = frame.g.cat.reorder_categories(["low", "mid", "high"])
    for data in (files, files.to_table()):
        pd.testing.assert_series_equal(*(gk.lm("y ~ g", d).coefficients for d in (data, frame)))


@pytest.mark.parametrize(
    ("pieces", "fault"), [(["ab", "ba"], "disagree"), (["ca", "ba"], "settle")]
)
def test_pieces_with_no_one_order_are_refused(tmp_path, pieces, fault):
    files = in_files(tmp_path, map(list, pieces), ordered=True)
    for data in (files, files.to_table()):
        with pytest.raises(DataError, match=f"^g is ordered.*{fault}"):
            gk.lm("y ~ g", data)


def test_factor_is_not_advised_where_only_numbers_will_do():
    text, fit = {"y": Y, "x": ["1,5", "2,5"] * 6}, gk.lm("y ~ x", {"y": Y, "x": range(12)})
    for attempt in (lambda: gk.lm("x ~ y", text), lambda: fit.predict(text)):
        with pytest.raises(DataError, match=r"^x is text.*decimal=.*read_csv\)\.$"):
            attempt()
