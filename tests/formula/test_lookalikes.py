import numpy as np
import polars as pl
import pytest

import glmkit as gk


def rows(levels):
    return {"x": np.sin(np.arange(4 * len(levels))), "g": levels * 4}


@pytest.mark.parametrize("make", [dict, pl.LazyFrame])
@pytest.mark.parametrize(
    ("levels", "difference"),
    [
        (["ctrl", "CTRL", "trt1"], "case"),
        (["male", "Male", "female", "Female"], "case"),
        (["Yes", "No", "NO"], "case"),
        (["NY", "ny", "CA"], "case"),
        (["Zürich", "ZÜRICH", "Bern"], "case"),
        (["ctrl", "Ctrl.", "trt"], "case"),
        (["ctrl", "ctrl.", "trt"], "punctuation"),
        (["new york", "new_york", "rome"], "punctuation"),
        (["new york", "new  york", "rome"], "spaces"),
    ],
)
def test_a_label_typed_twice_is_pointed_out(make, levels, difference):
    data = make(rows(levels))
    with pytest.warns(gk.LookalikeWarning, match=f"g has both .* only in {difference}"):
        assert gk.lm("x ~ g", data).rank == len(levels)
    with pytest.warns(gk.LookalikeWarning, match=f"g has both .* only in {difference}"):
        assert len(gk.lda("g ~ x", data).classes) == len(levels)
    assert gk.lm("x ~ factor(g)", data).rank == len(gk.lda("factor(g) ~ x", data).classes)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "levels",
    [
        ["a", "A", "b"],
        ["AA", "Aa", "aa"],
        ["AABB", "aabb", "AaBb"],
        ["ABC", "ABc", "AbC", "aBC", "abC", "abc"],
        ["1.0", "10", ".1", "1", "none", "low"],
        ["A+", "A-", "A", "A*"],
        ["drug", "drug+", "placebo"],
        ["Co", "CO", "mM", "MM"],
        ["a1", "A1", "b1"],
        ["1-2", "1_2", "12", "x"],
        ["alpha", "beta", "Beta", "Zeta"],
        ["xKqT", "XkqT", "bbRz"],
        [".", "", "a"],
    ],
)
def test_codes_that_differ_in_little_are_left_alone(levels):
    assert gk.lm("x ~ g", rows(levels)).rank == len(levels)
