"""Many rows and factors kept as codes, against a dense fit."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulated import assert_near, dense_fit, frame

import glmkit as gk
from glmkit.engine.objective import LARGE_ROWS

FORMULAS = [
    "x + g * h",
    "g * x + h:z",
    "C(g, sum) * x + ordered(h)",
    "C(h, SAS) + C(g, helmert):a",
    "h + year - 1",
    "year * g",
    "region + h + x",
    "h + region + x + I(2 * x)",
    "g / h",
]
MODELS = [
    ("amount", "gaussian", "identity"),
    ("hit", "binomial", "logit"),
    ("count", "poisson", "log"),
    ("amount", "Gamma", "log"),
    ("hit", "binomial", "probit"),
    ("hit", "binomial", "log"),
    ("count", "quasipoisson", "sqrt"),
    ("amount", "inverse.gaussian", "1/mu^2"),
    ("hit", "binomial", "cloglog"),
]


@cache
def large():
    """Sorted, with an empty cell and missing values."""
    data = frame(LARGE_ROWS + 2000).query("g != 'b' or h != 'c'").sort_values(["h", "count"])
    return data.assign(x=data.x.mask(data.z > 2.5))


def independent_columns(x):
    """R's rule: a column is kept if the earlier ones do not span it."""
    triangle, kept = np.linalg.qr(x / np.maximum(np.linalg.norm(x, axis=0), 1), mode="r"), []
    for column in range(x.shape[1]):
        if np.linalg.matrix_rank(triangle[:, [*kept, column]], 1e-9) > len(kept):
            kept.append(column)
    return kept


@pytest.mark.parametrize(
    ("terms", "model"),
    [*zip(FORMULAS, MODELS, strict=True), *zip(FORMULAS, MODELS[2:] + MODELS[:2], strict=True)],
)
def test_large_fits(terms, model):
    response, family, link = model
    fit = gk.glm(f"{response} ~ {terms}", large(), family, link=link, weights="w", offset="e")
    used, x = large().loc[fit.fitted_values.index], np.asarray(fit.model_matrix())
    kept = independent_columns(x)
    assert kept == np.flatnonzero(fit.coefficients.notna()).tolist()
    y, weights, offset = used[[response, "w", "e"]].to_numpy(float).T
    got = fit.coefficients.dropna()
    want, root, dispersion = dense_fit(x[:, kept], y, fit.family, got, weights, offset)
    errors = np.linalg.norm(root, axis=1) * dispersion**0.5
    assert_near(got, want, errors)
    assert_allclose(fit.std_errors.dropna(), errors, rtol=1e-4)
    predicted, rows = fit.predict(used[::100], se_fit=True), x[::100, kept]
    errors = np.linalg.norm(rows @ root, axis=1) * dispersion**0.5
    assert_near(predicted["fit"], rows @ want + offset[::100], errors)
    assert_allclose(predicted["se_fit"], errors, rtol=1e-4)


@pytest.mark.parametrize("terms", FORMULAS)
def test_codes_spell_out_the_same_columns_as_dense_storage(terms):
    data = frame(5000)
    coded, dense = (gk.lm(f"amount ~ {terms}", rows).model_matrix() for rows in (data, data[:999]))
    assert list(coded.columns) == list(dense.columns)
    assert_allclose(coded[:999], dense, atol=1e-12)


@pytest.mark.parametrize("rows", [300, LARGE_ROWS])
@pytest.mark.parametrize("column", [0, 2, 5], ids=["intercept", "centred", "level"])
def test_derived_problems(rows, column):
    data = frame(rows)
    fit = gk.glm("count ~ x + year + g", data, "poisson")
    x, y, whole = np.asarray(fit.model_matrix()), data["count"].to_numpy(), fit._likelihood.estimate
    everything = np.arange(x.shape[1])
    others, penalty = np.delete(everything, column), 50.0 * (everything == column)
    value = fit.coefficients.iloc[column] + fit.std_errors.iloc[column]
    for problem, free, options in [
        (whole.problem.select(others), others, {}),
        (whole.problem.fix(column, value), others, {"offset": value * x[:, column]}),
        (whole.problem.penalised(penalty), everything, {"penalty": penalty}),
    ]:
        refitted = whole.refit(problem)
        got, means = refitted.coefficients[free], np.exp(x @ refitted.coefficients)
        assert refitted.deviance == pytest.approx(fit.family.deviance(y, means).sum(), abs=1e-5)
        want, root, _ = dense_fit(x[:, free], y, fit.family, got, **options)
        assert_near(got, want, np.linalg.norm(root, axis=1))


def test_a_contrast_matrix_with_few_columns():
    data, scores = frame(5000), np.array([[0, 1, 3, 4, 4, 9], [1, 0, 0, 2, 0, -1]]).T
    fit = gk.lm("amount ~ g + h", data, contrasts={"g": scores})
    x = np.asarray(fit.model_matrix())
    assert_allclose(x[:, 1:3], scores[data.g.map("abcdef".index)])
    assert_allclose(fit.coefficients, np.linalg.lstsq(x, data.amount)[0])


def test_a_new_row_in_an_empty_cell_has_no_prediction():
    fit = gk.lm("amount ~ g * h", large())
    assert fit.predict({"g": ["b", "b"], "h": ["c", "d"]}).isna().tolist() == [True, False]


@pytest.mark.parametrize("coding", ["contr.sum", "contr.helmert"])
def test_a_wide_factor_gives_the_same_fit_under_any_coding(coding):
    rng = np.random.default_rng(8)
    g, x = rng.integers(0, 250, 30_000), rng.normal(size=30_000)
    data = {"y": rng.poisson(np.exp(1 + x / 3 + np.sin(g) / 2)), "x": x + 100, "g": g}
    plain = gk.glm("y ~ x + factor(g)", data, family="poisson")
    coded = gk.glm("y ~ x + factor(g)", data, family="poisson", contrasts={"factor(g)": coding})
    np.testing.assert_allclose(coded.fitted_values, plain.fitted_values, rtol=1e-6)
    assert coded.std_errors["x"] == pytest.approx(plain.std_errors["x"], rel=1e-4)
