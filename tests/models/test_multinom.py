import warnings

import numpy as np
import pandas as pd
import pytest
from classified import CARS, IRIS, fitted, named, simulated
from oracle import assert_close, reference
from scipy.linalg import null_space
from scipy.optimize import linprog

import glmkit as gk

CASES = reference("classifiers")


@pytest.mark.parametrize("name", named("multinom"))
def test_matches_nnet(name):
    # nnet's quasi-Newton search ends within about 1e-6 of the optimum.
    case, fit = CASES[name], fitted(CASES[name])
    assert_close(fit.coefficients, case["coefficients"], rtol=1e-4)
    assert_close(fit.vcov, case["vcov"], rtol=1e-4)
    assert_close(fit.fitted_values.iloc[case["places"]], case["prob"], rtol=1e-4)
    assert_close([fit.deviance, fit.loglik, fit.aic, fit.bic], case["fit"])
    assert fit.coef_table().index.tolist() == case["names"]


def test_summary_is_laid_out_as_nnets():
    def shape(text):
        lines = text[text.index("Coefficients") :].splitlines()
        return [(len(line), line[:10]) for line in lines]

    text = str(gk.multinom("Species ~ Sepal.Width", IRIS).summary())
    assert shape(text) == shape(CASES["printed"]["multinom"])


@pytest.mark.parametrize(("rows", "levels"), [(200, 3), (30_000, 12)])
def test_two_classes_are_a_logit(rows, levels):
    data, options = simulated(rows, levels, 2), {"weights": "n", "contrasts": {"f": "contr.sum"}}
    fit = gk.multinom("y ~ a * f + I(b + 1000)", data, **options)
    logit = gk.glm("y ~ a * f + I(b + 1000)", data, "binomial", **options)
    assert_close(fit.coefficients, logit.coefficients, rtol=1e-6)
    assert_close(fit.coef_table(), logit.coef_table(), rtol=1e-3)
    assert_close([fit.deviance, fit.aic], [logit.deviance, logit.aic])


def test_many_rows_reach_the_optimum():
    data = simulated(30_000, 8, 4)
    fit = gk.multinom("y ~ a + b + f", data)
    x, p = fit.model_matrix().to_numpy(), fit.fitted_values.to_numpy()[:, 1:]
    gradient = ((np.eye(4)[data.y, 1:] - p).T @ x).ravel()
    blocks = [[x.T * (p[:, j] * ((j == k) - p[:, k])) @ x for k in range(3)] for j in range(3)]
    covariance = np.linalg.inv(np.block(blocks))
    assert gradient @ covariance @ gradient < 1e-8
    assert_close(fit.std_errors.to_numpy().ravel(), np.sqrt(covariance.diagonal()), rtol=1e-4)


def test_an_intercept_alone_gives_the_shares():
    fit = gk.multinom("cyl ~ 1", CARS)
    assert_close(fit.coefficients, np.log([7 / 11, 14 / 11]))
    assert_close(fit.std_errors, np.sqrt([1 / 7 + 1 / 11, 1 / 14 + 1 / 11]))


def test_aliased_columns_are_nan_and_change_nothing():
    data = simulated(200).assign(c=lambda d: d.a + d.b)
    fit, plain = gk.multinom("y ~ a + b + c + f", data), gk.multinom("y ~ a + b + f", data)
    assert fit.coefficients["c"].isna().all()
    assert fit.std_errors["c"].isna().all()
    assert_close(fit.coef_table().dropna(), plain.coef_table())
    assert fit.aic == pytest.approx(plain.aic)
    assert "singularities: c." in str(fit.summary())
    assert fit.predict(data.assign(c=50.0), "prob").isna().all(axis=None)


def test_one_separated_class_leaves_the_others_logit():
    with pytest.warns(gk.SeparationWarning, match="versicolor:Petal.Width"):
        fit = gk.multinom("Species ~ .", IRIS)
    logit = gk.glm("Species ~ .", IRIS[IRIS.Species != "setosa"], "binomial")
    assert_close(fit.coefficients.diff().iloc[1], logit.coefficients, rtol=1e-6)
    assert_close(fit.deviance, logit.deviance)
    assert fit.coef_table()["Pr(>|z|)"].isna().all()
    assert str(fit.summary()).startswith("Separation")


@pytest.mark.parametrize("rows", [300, 25_000])
def test_an_empty_cell_makes_one_coefficient_infinite(rows):
    data = simulated(rows, 6)
    data = data[(data.f != 4) | (data.y != 2)]
    with pytest.warns(gk.SeparationWarning, match="of 2:f4 are"):
        fit = gk.multinom("y ~ f", data)
    counts = pd.crosstab(data.y, data.f)
    odds_ratio = counts.loc[1, 4] * counts.loc[0, 0] / counts.loc[0, 4] / counts.loc[1, 0]
    assert_close(fit.coefficients.loc[1, "f4"], np.log(odds_ratio), rtol=1e-6)
    error = np.sqrt((1 / counts.loc[[0, 1], [0, 4]]).to_numpy().sum())
    assert_close(fit.std_errors["f4"], [error, np.inf], rtol=1e-4)


def test_an_extreme_but_harmless_row_is_no_separation():
    data = simulated(200)
    want = gk.multinom("y ~ a", data)
    far = pd.DataFrame({"a": [1e6], "y": want.predict({"a": [1e6]})})
    assert_close(gk.multinom("y ~ a", pd.concat([data, far])).coefficients, want.coefficients, 1e-6)


def infinite_by_linear_program(x, y):
    classes = np.eye(y.max() + 1)[:, 1:]
    leads = np.array(
        [
            np.kron(classes[own] - other, row)
            for row, own in zip(x, y, strict=True)
            for other in classes
        ]
    )
    pairs, size = leads.shape
    bounds = [(None, None)] * size + [(0, 1)] * pairs
    gains = np.repeat([0, -1], [size, pairs])
    best = linprog(gains, np.hstack([-leads, np.eye(pairs)]), np.zeros(pairs), bounds=bounds)
    return (np.abs(null_space(leads[best.x[size:] < 0.5], 1e-10)) > 1e-8).any(axis=1)


@pytest.mark.parametrize("seed", range(40))
def test_separation_is_found_exactly_under_uneven_weights(seed):
    data = simulated(12 + seed, classes=4, seed=seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit = gk.multinom("y ~ a * f" if seed % 2 else "y ~ a + f", data, weights="8^n / 10")
    kept = fit.coefficients.notna().all()
    x, y = fit.model_matrix().loc[:, kept].to_numpy(), pd.factorize(data.y, sort=True)[0]
    want = infinite_by_linear_program(x, y)
    assert np.isinf(fit.std_errors.loc[:, kept]).to_numpy().ravel().tolist() == want.tolist()
    assert [warning.category for warning in caught] == [gk.SeparationWarning] * int(want.any())


def test_too_many_coefficients_are_refused():
    data = {"y": np.arange(6000) % 100, "f": (np.arange(6000) // 100).astype(str)}
    with pytest.raises(gk.GlmkitError, match="5,940 coefficients"):
        gk.multinom("y ~ f", data)
