"""Data that changes under a fit gives the old result or an error; rounding is not a change."""

import itertools
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmkit as gk
from glmkit.errors import DataError
from glmkit.formula import seals

SHARING = {
    "arrays": dict,
    "series": lambda d: {k: pd.Series(v, copy=False) for k, v in d.items()},
    "polars series": lambda d: {k: pl.Series(v) for k, v in d.items()},
    "arrow arrays": lambda d: {k: pa.array(v) for k, v in d.items()},
    "masked": lambda d: {k: np.ma.array(v) for k, v in d.items()},
    "pandas": lambda d: pd.DataFrame(d, copy=False),
    "pandas on arrow": lambda d: pa.table(d).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}
LATER = [
    lambda fit: fit.update(". ~ . + u").coefficients,
    lambda fit: fit.update(". ~ . - x").update(". ~ . + u").coefficients,
    lambda fit: fit.add1("~ . + u").to_frame(),
    lambda fit: fit.augment(),
    lambda fit: fit.robust(cluster="u").std_errors,
    lambda fit: pickle.loads(pickle.dumps(fit)).update(". ~ . + u").coefficients,
]


@pytest.fixture(params=[100_000, 1000], ids=["small", "large"])
def small_or_large(request, monkeypatch):
    monkeypatch.setattr(seals, "_CHEAP_CELLS", request.param)


def columns(rows):
    rng = np.random.default_rng(0)
    return {"y": rng.normal(size=rows), "x": rng.normal(size=rows), "u": np.arange(rows) % 7.0}


def assert_same_or_refused(fit, before):
    for result, want in zip(LATER, before, strict=True):
        try:
            assert result(fit).equals(want)
        except DataError as error:
            assert str(error).startswith("u has been changed")


@pytest.mark.usefixtures("small_or_large")
@pytest.mark.parametrize("kind", SHARING)
def test_writing_to_an_unused_column(kind):
    arrays = columns(10_000)
    fit = gk.lm("y ~ x", SHARING[kind](arrays))
    before = [result(fit) for result in LATER]
    arrays["u"].sort()
    assert_same_or_refused(fit, before)


@pytest.mark.usefixtures("small_or_large")
@pytest.mark.parametrize("make", [np.array, list, pd.Series, pl.Series, pd.Categorical, pd.array])
def test_writing_one_cell_of_a_mapping(make):
    data = columns(10_000)
    data["u"] = make(data["u"].tolist())
    fit = gk.lm("y ~ x", data)
    before = [result(fit) for result in LATER]
    data["u"][101] = 6.0
    assert_same_or_refused(fit, before)


def test_a_small_mapping_and_a_structured_array_are_as_if_unchanged():
    for data in (columns(200), pd.DataFrame(columns(200)).to_records(index=False)):
        fit = gk.lm("y ~ x", data)
        before = fit.augment()
        data["u"][:] = 0
        pd.testing.assert_frame_equal(fit.augment(), before)


def restless(change, dtype=np.float64):
    """A query whose column x is `change(x, pass)`."""
    rng, passes = np.random.default_rng(0), itertools.count()
    x = np.round(rng.normal(size=5000), 1).astype(dtype)
    x[3] = np.nan
    frame = pl.DataFrame({"y": rng.normal(size=5000), "x": x, "g": np.arange(5000) % 3})
    return frame.lazy().map_batches(
        lambda rows: rows.with_columns(x=pl.Series(change(x.copy(), next(passes)))),
        projection_pushdown=False,
    )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_that_round_differently_on_each_pass_are_unchanged(dtype):
    def rounded(x, seed):
        steps = np.random.default_rng(seed).integers(-3, 4, len(x))
        return x + (steps * np.finfo(dtype).eps).astype(dtype)

    queries = restless(rounded, dtype), restless(lambda x, _: x, dtype).collect()
    got, want = (gk.lm("y ~ x + g", query).robust(cluster="g") for query in queries)
    np.testing.assert_allclose(got.std_errors, want.std_errors, rtol=1e-4)


@pytest.mark.parametrize(
    ("rows", "values"),
    [
        ([7], lambda x: x[7] + 1e-5),
        ([7], lambda x: np.nan),
        ([6, 9], lambda x: x[[9, 6]]),
        ([3, 4], lambda x: x[[4, 3]]),
        (slice(None), lambda x: -x),
        (slice(None), lambda x: x * (1 + 1e-9)),
    ],
)
def test_a_small_real_change_in_a_query_is_an_error(rows, values):
    def changed(x, number):
        if number:
            x[rows] = values(x)
        return x

    with pytest.raises(DataError, match="changed between two passes"):
        gk.lm("y ~ x + g", restless(changed))
