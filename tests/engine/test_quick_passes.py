"""The short cuts of a large fit's passes, against the plain arithmetic."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import glmkit as gk
from glmkit.engine.problem import Problem
from glmkit.engine.raking import raked
from glmkit.families import get_family
from glmkit.linalg.matrix import Coded, Matrix
from glmkit.sources.strips import StripMatrix

ROWS = 9_001


@pytest.mark.parametrize("family", [get_family("binomial"), get_family("poisson")])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_quick_terms_differ_by_a_constant_to_single_precision(family, is_weighted):
    rng = np.random.default_rng(0)
    y, weights = rng.integers(0, 5, 1003) / 4, rng.random(1003) if is_weighted else None
    gaps = []
    for eta in rng.normal(0, 3, (2, 1003)):
        quick, exact = family.quick_terms(y, eta, weights), family.terms(y, eta)
        assert_allclose(quick.score, exact.score, rtol=2e-6, atol=1e-6)
        assert_allclose(quick.weight(), exact.weight, 2e-6)
        deviance = (exact.deviance * (weights if is_weighted else 1)).sum()
        gaps.append(quick.total - deviance)
    assert_allclose(*gaps, atol=1e-6 * deviance)


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize("level", [-6, 0, 6])
def test_single_precision_leaves_no_trace_in_the_estimates(family, level):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(60_000, 3))
    x[0, 0] = 300 * (family == "binomial")  # Its odds overflow.
    eta = level + x @ [0.5, -0.3, 0]
    y = rng.poisson(np.exp(eta)) if family == "poisson" else rng.logistic(eta) > 0
    fit = gk.glm("y ~ x", {"x": x, "y": y}, family)
    assert_allclose((y - fit.predict(type="response")) @ x, 0, atol=1e-9 * y.sum())


def test_a_logits_deviance_keeps_its_digits_in_the_tails():
    eta = np.linspace(-700, 700, 2801)
    deviance = get_family("binomial").terms(np.zeros_like(eta), eta).deviance
    assert_allclose(deviance, 2 * np.logaddexp(0, eta), 1e-15)


@pytest.mark.parametrize("numbers", [1, 3, 12, 13, 30])
@pytest.mark.parametrize("cells", [(), (5, 7), (5, 6, 7, 400, 401)])
@pytest.mark.parametrize("is_strip", [False, True])
def test_products_are_those_of_the_matrix_spelled_out(numbers, cells, is_strip):
    rng = np.random.default_rng(0)
    strip, weights = rng.normal(size=(numbers, ROWS + 9))[:, 9:], rng.random(ROWS)
    coded = tuple(Coded(rng.integers(0, n, ROWS, np.int32), n) for n in cells)
    packed = Matrix(np.vstack([np.ones(ROWS), strip]), coded)
    x, plain = StripMatrix(strip, coded) if is_strip else packed, packed.to_sparse()
    factors = rng.normal(size=(2, x.width))
    for each in (factors, factors[0], factors[0] * (np.arange(x.width) == 0)):
        assert_allclose(x.times(each), (plain @ each.T).T, atol=1e-12)
    assert_allclose(x.transposed_times(weights), weights @ plain, atol=1e-9)
    for given, used in ((weights, weights), (None, np.ones(ROWS))):
        got, want = x.cross_products(given), (plain.T @ (plain * used[:, None])).toarray()
        edge = len(got.square)
        assert_allclose(got.square, want[:edge, :edge], atol=1e-8)
        assert_allclose(got.cross.reshape(-1, edge), want[edge:, :edge], atol=1e-8)
        assert_allclose(got.diagonal, want.diagonal()[edge:])


def test_raking_brings_a_poisson_level_to_its_mean():
    rng = np.random.default_rng(0)
    codes = np.arange(ROWS) % 60
    frame = pd.DataFrame({"g": pd.Categorical(codes), "y": rng.poisson(1 + codes)})
    problem: Problem = gk.glm("y ~ g", frame, "poisson")._likelihood.estimate.problem
    coef = raked(problem, np.zeros(60), np.ones(60, dtype=bool))
    means = np.exp(coef[0] + np.append(0, coef[1:]))
    assert_allclose(means, frame.groupby("g", observed=True).y.mean(), 0.005)
