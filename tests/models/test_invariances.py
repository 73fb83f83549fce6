"""What must not change a fit."""

import contextlib

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from simulated import assert_near, frame
from threadpoolctl import threadpool_limits

import glmkit as gk
from glmkit.engine.objective import LARGE_ROWS
from glmkit.sources import source

MODELS = [("amount", "gaussian"), ("hit", "binomial"), ("count", "poisson"), ("amount", "Gamma")]


@pytest.fixture(scope="module", params=[300, 2 * LARGE_ROWS])
def data(request):
    return frame(request.param).assign(x=lambda d: d.x.mask(d.e < 0.005))


@pytest.fixture(params=MODELS, ids=lambda model: model[1])
def fit(request):
    response, family = request.param
    formula = f"{response} ~ x * a + z + g + offset(e)"
    return lambda data: gk.glm(formula, data, family, weights="w")


def assert_same(got, want):
    assert list(got.coefficients.index) == list(want.coefficients.index)
    assert_near(got.coefficients, want.coefficients, want.std_errors)
    assert_allclose(got.std_errors, want.std_errors, rtol=1e-4)
    assert got.deviance == pytest.approx(want.deviance, rel=1e-8)


def test_row_order(fit, data):
    assert_same(fit(data.sort_values(["g", "hit", "count"])), fit(data))


def test_block_size(fit, data, monkeypatch):
    usual = fit(data)
    monkeypatch.setattr(source, "BLOCK_ROWS", len(data) // 7)
    assert_same(fit(data), usual)


def test_thread_count(fit, data):
    with threadpool_limits(1):
        alone = fit(data)
    with threadpool_limits(3):
        assert_allclose(fit(data).coef_table(), alone.coef_table(), rtol=1e-9)


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, dict])
def test_frame_library(fit, library):
    data = frame(300)
    assert_array_equal(fit(library(data.to_dict("list"))).coef_table(), fit(data).coef_table())


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1), (0, 1e-12), (-3e15, 1e12)])
def test_shift_and_scale(fit, data, shift, scale):
    usual, moved = fit(data), fit(data.assign(z=data.z * scale + shift))
    assert_near(moved.coefficients["z"] * scale, usual.coefficients["z"], usual.std_errors["z"])
    assert moved.std_errors["z"] * scale == pytest.approx(usual.std_errors["z"], rel=1e-4)
    assert moved.deviance == pytest.approx(usual.deviance, rel=1e-8)


def test_integer_weights_are_repeated_rows(fit, data):
    weighted, repeated = fit(data), fit(data.loc[data.index.repeat(data.w)].assign(w=1))
    assert_near(weighted.coefficients, repeated.coefficients, repeated.std_errors)
    assert weighted.deviance == pytest.approx(repeated.deviance, rel=1e-8)


SMALL = frame(30)
ATOMS = st.sampled_from(["x", "w", "a", "g", "hit", ".", "0", "1", "2", "-1", "NA", "'b'", "TRUE"])
OPERATORS = st.sampled_from([*"+-*:/^>&|,", "%in%", "==", "%%"])
FUNCTIONS = st.sampled_from(
    ["", "I", "log", "factor", "poly", "C", "offset", "cut", "ns", "scale", "cbind", "ifelse"]
)
EXPRESSIONS = st.recursive(
    ATOMS,
    lambda inner: (
        st.builds("{} {} {}".format, inner, OPERATORS, inner)
        | st.builds("{}({})".format, FUNCTIONS, inner)
    ),
    max_leaves=6,
)
FORMULAS = (
    st.text()
    | st.text("xag~+-*:/^().,`'\"01 I[]$\\").map("amount ~ {}".format)
    | EXPRESSIONS.map("amount ~ {}".format)
    | st.builds("{} ~ {}".format, EXPRESSIONS, EXPRESSIONS)
)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(FORMULAS)
def test_any_string_is_a_fit_or_a_glmkit_error(formula):
    with contextlib.suppress(gk.GlmkitError):
        fit = gk.lm(formula, SMALL)
        assert np.isfinite(fit.fitted_values).all()
        assert "Call:" in str(fit.summary())
