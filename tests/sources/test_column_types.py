"""Every type of column, in every role: the numbers that plain data gives, or an error naming it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pytest
from column_types import CASES, GAP, PATTERN, ROWS, spread
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit.errors import DataError

OTHERS = {"y": np.sin(np.arange(ROWS)), "z": np.cos(np.arange(ROWS) * 3.0)}
OTHERS["z"][GAP] = np.nan  # so that no role needs the missing row, and augment picks rows
SWAPPED = {f"numpy:{code}-swapped" for code in ("int64", "uint16", "f-d", "M8[ns]", "m8[s]")}


def frames(name):
    """The column in each kind of frame that holds it, and whether that is read in batches."""
    library, columns = name.partition(":")[0], OTHERS | {"dose": CASES[name].column}
    yield columns, False
    if library == "polars":
        yield pl.DataFrame(columns), False
        if name != "polars:object":
            yield pl.LazyFrame(columns), True
    elif library == "arrow":
        yield pa.table(columns), False
        yield pd.DataFrame(OTHERS | {"dose": pd.arrays.ArrowExtensionArray(columns["dose"])}), False
        yield ds.dataset(pa.table(columns)), True
    elif library == "pandas" or name in SWAPPED:
        yield pd.DataFrame(columns), False


def plain(case):
    """The same data in floats or in a Categorical of text."""
    if case.kind in ("levels", "ordered"):
        names = [f"level{case.wanted.index(value)}" for value in case.wanted]
        column = pd.Categorical(spread(names, case.has_gap), ordered=case.kind == "ordered")
    else:
        column = np.array(case.wanted, float)[PATTERN]
        column[GAP] = np.nan if case.has_gap else column[GAP]
    return OTHERS | {"dose": column}


def predictions(fit, data):
    result = fit.predict(data)
    if isinstance(result, pl.LazyFrame):
        return result.collect().to_series().to_numpy()
    return result.read_all()[0].to_numpy() if hasattr(result, "read_all") else result.to_numpy()


def roles(case):
    yield lambda d: gk.lm("y ~ dose", d).coefficients
    yield lambda d: predictions(gk.lm("y ~ dose", d), d)
    if case.kind != "matrix":
        yield lambda d: gk.lm("y ~ factor(dose)", d).coefficients
        yield lambda d: gk.lm("y ~ z", d).robust(cluster="dose").std_errors
    if case.kind == "numbers":
        yield lambda d: gk.lm("dose ~ y", d).coefficients
        yield lambda d: gk.lm("y ~ z", d, weights="dose").coefficients
    elif case.kind != "matrix":
        yield lambda d: gk.lda("dose ~ y", d).means


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].kind != "refused"])
def test_a_column_gives_the_numbers_of_plain_data(name):
    case = CASES[name]
    for role in roles(case):
        want = role(plain(case))
        for data, _ in frames(name):
            assert_allclose(role(data), want, rtol=1e-7)


@pytest.mark.parametrize("name", [name for name in CASES if CASES[name].kind == "refused"])
def test_a_column_that_cannot_be_used_is_named(name):
    fit = gk.lm("y ~ dose", OTHERS | {"dose": PATTERN})
    for data, _ in frames(name):
        attempts = [
            lambda d: gk.lm("y ~ dose", d),
            lambda d: gk.lm("dose ~ y", d),
            lambda d: gk.lm("y ~ z", d, weights="dose"),
            lambda d: gk.lm("y ~ z", d).robust(cluster="dose").std_errors,
        ]
        if "null" not in name.lower():
            attempts.append(lambda d: predictions(fit, d))
        for attempt in attempts:
            with pytest.raises(DataError, match="dose"):
                attempt(data)


@pytest.mark.parametrize("name", CASES)
def test_an_unused_column_is_no_obstacle(name):
    case = CASES[name]
    for data, is_lazy in frames(name):
        fit = gk.lm("y ~ z", data)
        with pytest.raises(gk.GlmkitError, match="absent"):
            gk.lm("y ~ absent", data)
        if is_lazy:
            continue
        augmented = fit.augment()
        assert len(augmented) == ROWS - 1
        if case.kind in ("numbers", "levels"):
            want = gk.lm("y ~ z + dose", plain(case)).fitted_values
            assert_allclose(gk.lm("y ~ z + dose", augmented).fitted_values, want, rtol=1e-6)
