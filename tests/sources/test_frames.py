import datetime as dt
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from glmkit.errors import DataError, FormulaError, InputTypeError
from glmkit.formula.columns import to_value
from glmkit.formula.diagnosis import check_not_measurements
from glmkit.formula.frames import Data

NAN = np.nan
NOON = dt.datetime(1970, 1, 2, 12, 0, 0, 500_000)
ZONED = NOON.replace(tzinfo=dt.timezone(dt.timedelta(hours=1)))
CONTAINERS = {
    "list": list,
    "object": lambda values: pd.Series(values, dtype=object),
    "pandas": lambda values: pd.Series(pd.array(values)),
    "pandas-arrow": lambda values: pd.Series(pd.arrays.ArrowExtensionArray(pa.array(values))),
    "polars": pl.Series,
    "arrow": pa.array,
    "chunks": lambda values: pa.chunked_array([pa.array(values)[:1], pa.array(values)[1:]]),
}
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict]


def labels(factor):
    return [factor.levels[code] if code >= 0 else None for code in factor.codes]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("gap", [0, 1])
@pytest.mark.parametrize(
    ("item", "number", "kind"),
    [
        (1.5, 1.5, "number"),
        (7, 7, "number"),
        (True, 1, "logical"),
        (Decimal("2.25"), 2.25, "number"),
        (dt.date(1969, 12, 30), -2, "date"),
        (NOON, 129600.5, "datetime"),
        (ZONED, 126000.5, "datetime"),
        (dt.timedelta(minutes=-1.5), -90, "number"),
    ],
)
def test_every_type_from_every_library(container, gap, item, number, kind):
    value = to_value(CONTAINERS[container]([item, item] + [None] * gap), "x")
    assert_array_equal(value.data, np.array([number, number] + [NAN] * gap, float), strict=True)
    assert (value.kind, value.integer) == (kind, item == 7)


@pytest.mark.parametrize("container", CONTAINERS)
def test_text_from_every_library(container):
    values = ["Zeta", "beta", None, "alpha", "Beta", "beta", ""]
    factor = to_value(CONTAINERS[container](values), "x")
    assert factor.levels == ("", "alpha", "beta", "Beta", "Zeta")
    assert labels(factor) == values
    assert (factor.from_text, factor.declared, factor.codes.itemsize) == (True, False, 1)


@pytest.mark.parametrize(
    ("column", "want"),
    [
        (np.array([200, 3], np.uint8), [200, 3]),
        (np.array([0.5], np.float32), [0.5]),
        (np.ma.array([1, 2], mask=[True, False]), [NAN, 2]),
        (pl.Series([1.0, NAN, None]), [1, NAN, NAN]),
        (pl.Series([[1.0, 2.0]], dtype=pl.Array(pl.Float64, 2)), [[1, 2]]),
        (pd.Series([1.0, NAN], dtype="Sparse[float]"), [1, NAN]),
        (np.array([1_700_000_000_250_000_000], "M8[ns]"), [1_700_000_000.25]),
        (np.array(["1970-02", "NaT"], "M8[M]"), [31, NAN]),
        ([1, 2.5, pd.NA, Decimal("NaN"), 10**30], [1, 2.5, NAN, NAN, 1e30]),
        ([[1, 2], [3, None]], [[1, 2], [3, NAN]]),
        ([None, None], [NAN, NAN]),
        (3, 3),
    ],
)
def test_other_numbers(column, want):
    assert_array_equal(to_value(column, "x").data, np.array(want, float), strict=True)


@pytest.mark.parametrize("order", "CF")
def test_floats_are_not_copied(order):
    matrix = np.ones((4, 2), order=order)
    frame = pd.DataFrame(matrix, columns=["a", "b"], copy=False)
    data = Data({"X": matrix, "F": frame})
    for value in (data.read("X"), data.read("F"), Data(frame).read("a")):
        assert np.shares_memory(value.data, matrix)
    assert data.read("F").names == ("a", "b")


@pytest.mark.parametrize(
    ("column", "levels", "ordered", "declared"),
    [
        (pd.Categorical(["a", None, "z"], ["z", "u", "a"]), ("z", "u", "a"), False, True),
        (pd.Categorical(["a", None, "z"], ["z", "a"], ordered=True), ("z", "a"), True, True),
        (pl.Series(["a", None, "z"], dtype=pl.Enum(["z", "a"])), ("z", "a"), False, True),
        (pl.Series(["z", "a", None, "z"], dtype=pl.Categorical)[1:], ("a", "z"), False, False),
        (pa.DictionaryArray.from_arrays([2, 1, 0], ["z", None, "a"]), ("z", "a"), False, True),
        (
            pa.chunked_array([pa.array(part).dictionary_encode() for part in (["a", None], ["z"])]),
            ("a", "z"),
            False,
            True,
        ),
    ],
)
def test_categories(column, levels, ordered, declared):
    factor = to_value(column, "x")
    assert (factor.levels, factor.ordered, factor.declared) == (levels, ordered, declared)
    assert labels(factor) == ["a", None, "z"]
    assert not factor.from_text


def test_categories_that_are_not_text():
    assert to_value(pd.Categorical([10, 4]), "x").levels == (4, 10)
    assert to_value(pd.cut([1, 3], [0, 2, 4]), "x").levels == ("(0, 2]", "(2, 4]")
    assert labels(to_value(pd.Categorical([1, "1", "a"]), "x")) == ["1", "1", "a"]


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1.5, "n/a", 2], "'n/a'"),
        (np.array([1j]), "1j"),
        (pd.Series([[1], [2]]), r"\[1\]"),
        (pl.Series([[1], [2, 3]]), r"\[1\]"),
        (pa.array([dt.time(1)]), "time"),
        (np.array([2**60, 2**60 + 1]), "tell apart"),
        (np.ones((2, 2, 2)), "dimensions"),
        (pd.DataFrame({"a": ["u"]}), "column a"),
        ([["u", "v"]], "matrix"),
        (np, "module"),
    ],
)
def test_unusable_columns_are_named(column, message):
    with pytest.raises(DataError, match=f"^dose .*{message}"):
        to_value(column, "dose")


@pytest.mark.parametrize("make", FRAMES)
def test_frames(make):
    columns = {"x": [1.0, 2.0], "g": ["b", "a"], "k": [1, 2], "t": [NOON, NOON]}
    data = Data(make(columns))
    assert (data.names, data.rows) == (list(columns), None if make is dict else 2)
    assert "x" in data
    assert "z" not in data
    assert data.read("x") is data.read("x")
    data.detach({"g": lambda: to_value(["u", "v"], "g")})
    for each in (data, pickle.loads(pickle.dumps(data))):
        assert labels(each.read("g")) == each.column("g").tolist() == ["u", "v"]
        assert each.to_pandas().to_dict("list") == columns | {"g": ["u", "v"]}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, dict])
def test_the_snapshot_ignores_later_columns(make):
    frame = make({"x": [1.0], "z": [2.0]})
    data = Data(frame)
    data.detach({})
    if make is pl.DataFrame:
        frame.drop_in_place("z")
    else:
        frame["x"] = frame["new"] = frame.pop("z")
    assert data.names == ["x", "z"]
    assert data.read("x").data.tolist() == [1]


@pytest.mark.parametrize("dtype", ["f4", "i2", "?", "M8[s]"])
def test_a_pin_outlasts_changes_in_place(dtype):
    array = np.array([1, 0]).astype(dtype)
    want = pd.Series(array, copy=True)
    data, kept = Data({"x": array}), to_value(array.copy(), "x")
    data.detach({"x": lambda: kept})
    assert data.column("x").dtype == dtype
    array[:] = array[1]
    assert data.to_pandas()["x"].tolist() == want.tolist()


def test_an_empty_column_of_large_strings():
    assert labels(to_value(pa.chunked_array([[]], pa.large_string()), "g")) == []


def test_odd_column_names():
    data = Data(pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a", 0, "é"]))
    assert [data.read(name).data[0] for name in ("0", "é")] == [3, 4]
    assert list(data.to_pandas().columns) == ["a", "a", 0, "é"]
    for each in (data, Data(pa.table([[1], [2]], names=["a", "a"]))):
        with pytest.raises(DataError, match="2 columns named 'a'"):
            each.read("a")


def test_unrelated_variables_stay_behind():
    junk = {"np": np, "f": lambda: 0, "key": "text", "short": [1], "mixed": [np, 1]}
    data = Data({"y": [1, 2], "X": np.eye(2), "k": 3} | junk)
    data.read("k"), data.read("y")
    assert list(data.to_pandas().columns) == ["y", "X1", "X2"]
    assert pickle.loads(pickle.dumps(data)).names == ["y", "X", "k"]


def test_series_are_aligned():
    y = pd.Series([1.0, 2.0, 3.0], index=list("abc"))
    data = Data({"y": y, "x": y[::-1], "other": y.reset_index(drop=True)})
    assert_array_equal(data.read("y").data, data.read("x").data)
    assert_array_equal(data.vector(y[::-1], "weights").data, y)
    assert_array_equal(Data(y[:2].to_frame()).vector(y[::-1], "weights").data, [1, 2])
    with pytest.raises(DataError, match=r"other .* lacks labels such as a"):
        data.read("other")


def test_vectors_that_do_not_fit():
    frame = pd.DataFrame({"w": [1, 2, 3]}, index=[0, 1, 0])
    data = Data(frame)
    assert_array_equal(data.vector(frame.w, "weights").data, [1, 2, 3])
    with pytest.raises(DataError, match="repeat labels"):
        data.vector(pd.Series([1, 2, 3]), "weights")
    with pytest.raises(DataError, match="weights has 5 values, but the data has 3 rows"):
        data.vector(np.ones(5), "weights")


@pytest.mark.parametrize(
    "source", ["data.csv", np.eye(2), pd.Series([1]), pl.LazyFrame({"a": [1]})]
)
def test_what_is_not_a_frame(source):
    with pytest.raises(InputTypeError, match="data must be"):
        Data(source)


@pytest.mark.parametrize(
    ("values", "shown"),
    [
        (["2,62", "3"], "2,62"),
        (["1,234.5", "12.5"], "1,234.5"),
        (["1 234", "999"], "1 234"),
        (["12%", "7%"], "12%"),
        (["$3.50", "$4"], "3.50"),
        (["0.5", "1.25"], "0.5"),
        (["1.5", "2.5", "n/a"], "n/a"),
        ([*map(str, range(50, 90)), "-"], "'-'"),
        ([f"{i / 7:.3f}" for i in range(5000)] + ["see note"], "see note"),
        ([f"{i}.5 kg" for i in range(20)], "kg"),
    ],
)
def test_measurements_as_text_are_refused(values, shown):
    with pytest.raises(DataError, match=rf"^wt .*{shown}.*factor\(wt\)"):
        check_not_measurements(to_value(values, "wt"), "wt")


@pytest.mark.parametrize(
    "values",
    [
        ["1", "2", "3"],
        ["1", "2", "3", "n/a"],
        ["0-5", "5-10", "10+"],
        ["02139", "10001"],
        [*map(str, range(90001, 90050)), "unknown"],
        [*map(str, range(40)), "12A"],
        ["1.2.3", "1.2", "1.3"],
        ["0.5", "1.5", "control", "placebo"],
        ["2020-01-01", "2020-01-02"],
        ["a", "b"],
    ],
)
def test_codes_stay_factors(values):
    assert check_not_measurements(to_value(values, "x"), "x") is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("mpg,Wt\n1,2", "Did you mean 'Wt'"),
        ("mpg, wt\n1,2", "' wt', with a space"),
        ("ï»¿wt,mpg\n1,2", "BOM"),
        ("mpg;wt\n1,5;2", "semicolons"),
        ("mpg\twt\n1\t2", "tabs"),
        ("Cars,\nmpg,wt\n1,2", "title row"),
        ("Cars\nwt,mpg\n1,2", "title row"),
        ("mpg,hp\n1,2", "columns are 'mpg', 'hp'"),
    ],
)
def test_an_unknown_name_gets_its_cause(text, cause):
    with pytest.raises(FormulaError, match=f"'wt'.*{cause}"):
        Data(pd.read_csv(io.StringIO(text))).read("wt")
