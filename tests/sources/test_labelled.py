"""Results are ordinary pandas objects, and a frame is read through public names alone."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import glmkit as gk
from glmkit.labelled import index_of, series_of

INDEXES = {
    "range": pd.RangeIndex(3, name="row"),
    "text": pd.Index(["c", "a", "a"]),
    "dates": pd.date_range("2020-01-01", periods=3, tz="UTC"),
    "levels": pd.MultiIndex.from_tuples([(1, "a"), (1, "b"), (2, "a")]),
}


@pytest.mark.parametrize("names", [[], ["(Intercept)"], ["1", "x:z", "é"]])
def test_an_index_of_names(names):
    index_of(names).name = "renamed"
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
@pytest.mark.parametrize("formula", ["y ~ x + g", "y ~ g"])
def test_a_fit_keeps_its_frame_as_it_was(kind, formula):
    columns = {"x": [1, 2, 4], "g": pd.Categorical(list("uvu")), "y": [4.0, 5, 7]}
    data, want = (pd.DataFrame(columns, INDEXES[kind].copy()) for _ in range(2))
    fit = gk.lm(formula, data)
    data.iloc[0, 0], data.iloc[1, 2] = 9, 9.0
    data.insert(0, "new", 0)
    del data["g"]
    data.index.names, data.columns.name = ["p", "q"][: data.index.nlevels], "renamed"
    for each in (pickle.loads(pickle.dumps(fit)), fit, fit.update(". ~ . - g")):
        pd.testing.assert_frame_equal(each.augment().iloc[:, :3], want)


def test_no_private_module_of_a_library_is_imported():
    private = re.compile(r"^\s*(?:from|import) (?!glmkit)\w[\w.]*\.(?:_|core\b).*", re.MULTILINE)
    files = Path(gk.__file__).parent.rglob("*.py")
    assert [line for file in files for line in private.findall(file.read_text("utf-8"))] == []
