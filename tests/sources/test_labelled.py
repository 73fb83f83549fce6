"""The short cuts into pandas must give what its public calls give."""

import pickle

import numpy as np
import pandas as pd
import pytest

from glmkit.labelled import copy_of, holds_arrow, index_of, series_of, values_of

INDEXES = {
    "range": pd.RangeIndex(3, name="row"),
    "text": pd.Index(["c", "a", "a"]),
    "dates": pd.date_range("2020-01-01", periods=3, tz="UTC"),
    "levels": pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
}


class Subclass(pd.DataFrame):
    @property
    def _constructor(self):
        return Subclass


def frame(index=None):
    columns = {
        "x": [1.0, 2, 3],
        "g": pd.Categorical(list("uvu")),
        "z": [4.0, 5, 6],
        "s": list("abc"),
    }
    return pd.DataFrame(columns, index=index)


@pytest.mark.parametrize("names", [[], ["(Intercept)"], ["1", "x:z", "é"]])
def test_an_index_of_names(names):
    pd.testing.assert_index_equal(index_of(names), pd.Index(names, dtype=object))


@pytest.mark.parametrize("kind", INDEXES)
def test_a_series_is_an_ordinary_one(kind):
    index = INDEXES[kind].copy()
    made, want = series_of(np.arange(3.0), index, "v"), pd.Series(np.arange(3.0), index, name="v")
    for use in (pd.Series.copy, pd.Series.cumsum, lambda s: pickle.loads(pickle.dumps(s))):
        pd.testing.assert_series_equal(use(made), use(want))
    assert repr(made) == repr(want)
    made.iloc[0], made.index.names = 9, ["p", "q"][: index.nlevels]
    assert made.tolist() == [9, 1, 2]
    assert index.names == INDEXES[kind].names


@pytest.mark.parametrize("kind", INDEXES)
@pytest.mark.parametrize("deep", [False, True])
def test_a_copy_is_pandas_own(kind, deep):
    original = frame(INDEXES[kind].copy())
    made, want = copy_of(original, deep), original.copy(deep)
    want.index, want.columns = want.index.copy(), want.columns.copy()  # pandas 2 shares them
    original.iloc[0, 0] = 9
    original.insert(0, "new", 0)
    del original["z"]
    original.index.names, original.columns.name = ["p", "q"][: made.index.nlevels], "renamed"
    pd.testing.assert_frame_equal(made, want)


def test_a_shallow_copy_keeps_a_subclass_and_attrs():
    noted = frame()
    noted.attrs["unit"] = "kg"
    assert copy_of(noted, False).attrs == {"unit": "kg"}
    assert type(copy_of(Subclass(frame()), False)) is Subclass


def test_arrow_types_are_found():
    assert not holds_arrow(frame())
    assert holds_arrow(frame().astype({"z": "double[pyarrow]"}))


def test_the_values_of_a_column():
    data = frame()
    assert [list(values_of(data, name)) for name in data] == [data[name].tolist() for name in data]
    assert values_of(data, "absent") is None
