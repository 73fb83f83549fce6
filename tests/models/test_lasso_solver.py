"""The lasso's solves as the active set changes, and its fits to several wide factors."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close

import glmkit as gk
from glmkit.linalg.gram import Gram
from glmkit.models.lasso.cholesky import ActiveCholesky
from glmkit.models.lasso.hessian import BlockHessian, LowRankHessian


@pytest.mark.parametrize("is_low_rank", [False, True])
def test_each_solve_is_that_of_a_fresh_factorisation(is_low_rank):
    rng, columns = np.random.default_rng(0), np.arange(40)
    factor = rng.normal(size=(40, 12 if is_low_rank else 60))
    square = factor @ factor.T
    hessian = (
        LowRankHessian(columns, factor) if is_low_rank else BlockHessian(Gram(40, columns, square))
    )
    is_active, ridge = np.zeros(40, bool), rng.uniform(1, 2, 40) * (columns > 2)
    for turn in range(80):
        target, coef = rng.normal(size=(2, 40))
        with np.errstate(all="ignore"):
            step = hessian.solve(is_active, ridge, target, coef)
        pull = square @ step + ridge * step
        assert_close(pull[is_active], target[is_active], 1e-7, 1e-7)
        assert not step[~is_active].any()
        is_active = is_active ^ (rng.random(40) < 0.05)
        if turn % 5 == 0:
            ridge = ridge * 0.8 + 0.01 * (columns > 30)


def test_a_solve_fails_only_while_the_matrix_is_indefinite():
    cholesky, ones = ActiveCholesky(np.array([[2.0, 3], [3, 2]]), np.ones(2)), np.ones(2)
    assert np.isnan(cholesky.solve(ones > 0, 0 * ones, ones, ones)).all()
    assert_close(cholesky.solve(np.array([True, False]), 0 * ones, ones, ones), [0.5, 0])


def crossed(rows, first, second):
    rng = np.random.default_rng(rows)
    g, h = (rng.permutation(rows) % levels for levels in (first, second))
    x, w = rng.normal(size=rows), rng.uniform(0.5, 2, rows)
    y = rng.poisson(np.exp(x / 3 + 2 * (g < 5) + rng.normal(0, 0.3, second)[h]))
    return pd.DataFrame({"y": y, "x": x, "g": g, "h": h, "w": w, "fold": np.arange(rows) % 2})


@pytest.mark.parametrize(
    ("family", "sizes"),
    [("gaussian", (30_000, 20_000, 10_000)), ("poisson", (4000, 1000, 900))],
)
def test_two_wide_factors_meet_the_optimality_conditions(family, sizes):
    data = crossed(*sizes)
    options = {"weights": "w", "scale": False, "lambda_": 3 / len(data)}
    fit = gk.lasso("y ~ x + factor(g) + factor(h)", data, family, **options)
    scores = (data["y"] - fit.fitted_values) * data["w"] / data["w"].sum() / fit.lambda_
    pulls = np.concatenate([[scores @ data["x"]], *(np.bincount(data[n], scores) for n in "gh")])
    signs = np.sign(fit.coefficients.to_numpy()[1:])
    assert np.count_nonzero(signs) > 50 and abs(scores.sum()) < 1e-5
    assert_close(pulls[signs != 0], signs[signs != 0], 1e-5)
    assert np.abs(pulls).max() < 1 + 1e-5


def test_two_wide_factors_give_the_same_curve_in_batches():
    data = crossed(12_000, 1000, 900)
    held, lazy = (
        gk.lasso("y ~ x + factor(g) + factor(h)", rows, folds="fold").cv_table().to_frame()
        for rows in (data, pl.from_pandas(data).lazy())
    )
    assert_close(lazy["deviance"], held["deviance"], 1e-5)


def test_a_ridge_on_more_columns_than_rows_has_its_closed_form():
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(20, 300)), rng.normal(size=20)
    fit = gk.lasso("y ~ x - 1", {"x": x, "y": y}, l1_ratio=0, lambda_=0.5, scale=False)
    ridge = 20 * 0.5 / np.sqrt(np.mean(y**2))
    assert_close(fit.coefficients, x.T @ np.linalg.solve(x @ x.T + ridge * np.eye(20), y), 1e-6)
