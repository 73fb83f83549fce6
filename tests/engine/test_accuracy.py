"""Ill-conditioned least squares against exact arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_allclose

import glmkit as gk


def exact(x, y):
    """The coefficients and the diagonal of the inverse of X'X, by elimination on fractions."""
    rows = np.array([[Fraction(value) for value in row] for row in np.c_[x, y]])
    size = x.shape[1]
    system = np.c_[(rows.T @ rows)[:-1], np.eye(size, dtype=int).astype(object)]
    for pivot in range(size):
        system[pivot] /= system[pivot, pivot]
        for row in set(range(size)) - {pivot}:
            system[row] -= system[row, pivot] * system[pivot]
    return system[:, size].astype(float), system[:, size + 1 :].diagonal().astype(float)


@pytest.mark.parametrize("copies", [1, 600])
@pytest.mark.parametrize("noise", [1e-6, 1])
@pytest.mark.parametrize("degree", [3, 5, 7, 9])
def test_polynomials_lose_no_more_than_their_condition_number(degree, noise, copies):
    x = np.vander(np.linspace(1, 3, 40), degree + 1, increasing=True)
    y = x.sum(axis=1) + noise * np.random.default_rng(0).normal(size=40)
    coefficients, variances = exact(x, y)
    fit = gk.lm("y ~ X", {"y": np.tile(y, copies), "X": np.tile(x[:, 1:], (copies, 1))})
    # The normal equations alone would lose the square of this.
    loss = 100 * np.finfo(float).eps * np.linalg.cond(x / np.linalg.norm(x, axis=0))
    assert np.linalg.norm(fit.coefficients - coefficients) < loss * np.linalg.norm(coefficients)
    assert_allclose(fit.std_errors / fit.sigma, np.sqrt(variances / copies), rtol=max(loss, 1e-8))


def test_longley():
    fit = gk.lm("Employed ~ .", data := gk.dataset("longley"))
    coefficients, variances = exact(np.asarray(fit.model_matrix()), data.Employed)
    assert_allclose(fit.coefficients, coefficients, rtol=1e-10)
    assert_allclose(fit.std_errors / fit.sigma, np.sqrt(variances), rtol=1e-9)


@pytest.mark.parametrize("rows", [100, 30_000])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_a_column_that_is_constant_but_for_rounding_is_aliased(rows, family):
    rng = np.random.default_rng(0)
    total = rng.dirichlet(np.ones(5), rows).sum(axis=1)
    data = {"y": rng.poisson(3, rows), "x": rng.normal(size=rows), "total": total}
    assert np.ptp(total) > 0
    fit, without = (gk.glm(formula, data, family) for formula in ("y ~ total + x", "y ~ x"))
    assert np.isnan(fit.coefficients["total"])
    np.testing.assert_allclose(fit.coefficients.dropna(), without.coefficients, atol=1e-6)
    np.testing.assert_allclose(fit.predict(data), without.predict(), atol=1e-6)


@pytest.mark.parametrize("rows", [300, 25_000])
@pytest.mark.parametrize("formula", ["y ~ x * z", "y ~ x * g", "y ~ 0 + g + x"])
def test_seconds_apart_timestamps_converge_where_they_cannot_be_centred(rows, formula):
    rng = np.random.default_rng(2)
    x, z = rng.normal(size=(2, rows))
    data = {"y": rng.poisson(np.exp(x / 3)), "x": x, "z": z, "g": rng.choice(list("abcde"), rows)}
    plain, shifted = (gk.glm(formula, data | {"x": x + s}, "poisson") for s in (0, 1.7e9))
    assert shifted.converged
    assert shifted.deviance == pytest.approx(plain.deviance, rel=1e-7)
    assert gk.lm(formula, data | {"x": x + 1.7e9}).rank == plain.rank


def test_one_overflowing_value_among_many_rows_is_named():
    x = np.linspace(0, 1, 50_000)
    x[77] = 1e300
    with pytest.raises(gk.GlmkitError, match=r"x is over 1e\+150 in row 77"):
        gk.lm("y ~ x", {"y": np.sin(np.arange(50_000)), "x": x})
