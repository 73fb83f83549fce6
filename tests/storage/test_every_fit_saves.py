"""Wide factors, kernels of the user's own, and unusual labels and constants are saved whole."""

import datetime
import io
import json
import zipfile
from fractions import Fraction
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from compared import simulated
from numpy.testing import assert_allclose
from saved.v2 import write
from saved.v3 import write as third

import glmkit as gk
from glmkit.errors import MissingCodeError

WIDE = [
    "year + x * group",
    "group / year",
    "0 + group * poly(x, 2)",
    "year + a * group",
    "x + I(2 * x) + a * group",
    "x + year + C(group, contr.sum)",
    "year + C(group, contr.helmert)",
]
LABELS = {
    "bytes": [b"a", b"\xff"],
    "uuid": [UUID(int=1), UUID(int=2)],
    "time": [datetime.time(1), datetime.time(2, 30)],
    "fraction": [Fraction(1, 3), Fraction(2, 3)],
    "complex": [1j, 2 + 1j],
    "ages": np.array([1, 10**6], "m8[D]").astype("m8[s]"),
    "eras": np.array(["0001-01-01", "12000-01-01"], "M8[s]"),
}


def saved(fit):
    fit.save(file := io.BytesIO())
    return io.BytesIO(file.getvalue())


def version(file):
    return json.loads(zipfile.Path(file, "manifest.json").read_text())["version"]


@pytest.mark.parametrize("terms", WIDE)
def test_a_wide_factor_against_dense_algebra(terms):
    data = simulated(9000, 160)
    fit = gk.lm(f"y ~ {terms}", data)
    kept = fit.coefficients.notna().to_numpy()
    x = fit.model_matrix().to_numpy()[:, kept]
    factor = fit.sigma * np.linalg.inv(np.linalg.qr(x, mode="r"))
    errors = np.linalg.norm(factor, axis=1)
    loaded = gk.load(saved(gk.load(saved(fit))))
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.tidy()["std_error"][kept], errors, 1e-7)
    found = loaded.predict(data, se_fit=True)["se_fit"]
    assert_allclose(found, np.linalg.norm(x @ factor, axis=1), 1e-7)
    scale, vcov = np.outer(errors, errors), loaded.vcov.to_numpy()[kept][:, kept]
    assert_allclose(vcov / scale, factor @ factor.T / scale, 0, 1e-7)


@pytest.mark.parametrize("terms", ["x * g", "a * g", "x + C(g, contr.sum)"])
def test_a_file_grows_with_the_levels_and_not_their_square(terms):
    levels = 12_000
    rng, row = np.random.default_rng(0), np.arange(6 * levels)
    x, y = rng.normal(size=(2, len(row)))
    data = pd.DataFrame({"x": x, "y": y, "g": pd.Categorical(row // 6), "a": row % 2 == 0})
    fit = gk.lm(f"y ~ {terms}", data)
    file = saved(fit)
    assert len(file.getvalue()) < 250 * levels
    loaded, new = gk.load(file), data.tail(20)
    assert_allclose(loaded.std_errors, fit.std_errors, 1e-12)
    assert_allclose(loaded.predict(new, se_fit=True), fit.predict(new, se_fit=True), 1e-12)


@pytest.mark.parametrize("free", [False, True])
def test_draws_from_a_wide_posterior(free):
    data = simulated(9000, 160)
    fit = gk.bayes_lm("y ~ year + x * group", data, alpha=2, beta=3, penalize_intercept=not free)
    x = fit.model_matrix().to_numpy()
    prior = np.append(2 * (not free), np.full(x.shape[1] - 1, 2))
    covariance = np.linalg.inv(3 * x.T @ x + np.diag(prior))
    errors, loaded = np.sqrt(covariance.diagonal()), gk.load(saved(fit))
    draws = loaded.sample(10_000, seed=1)
    assert_allclose(draws, fit.sample(10_000, seed=1))
    assert_allclose(loaded.std_errors, errors, 1e-6)
    assert np.abs((np.cov(draws.T) - covariance) / np.outer(errors, errors)).max() < 0.07


@pytest.mark.parametrize(
    ("model", "formula"),
    [
        (gk.kernel_lm, "mpg ~ wt + hp"),
        (gk.svm, "am ~ wt + hp"),
        (gk.kernel_lda, "cyl ~ wt + hp"),
        (gk.kernel_pca, "~ wt + hp"),
    ],
)
def test_a_kernel_of_the_users_own_is_asked_for(model, formula):
    cars = gk.dataset("mtcars")
    fit = model(formula, cars, kernel=write.KERNEL)
    for context in ({}, {"kernel": write.Laplace()}):
        with pytest.raises(MissingCodeError, match="made of Laplace, Gaussian"):
            gk.load(saved(fit), context)
    loaded = gk.load(saved(fit), {"kernel": write.KERNEL})
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.predict(cars).equals(fit.predict(cars))


@pytest.mark.parametrize("kind", LABELS)
def test_labels_keep_their_type(kind):
    cars = gk.dataset("mtcars")
    cars["label"] = pd.Categorical.from_codes(cars["am"].astype(int), LABELS[kind])
    fit = gk.lda("label ~ wt", cars)
    pd.testing.assert_series_equal(gk.load(saved(fit)).predict(cars), fit.predict(cars))


@pytest.mark.parametrize(
    "levels", [pd.period_range("2020", periods=3, freq="Q"), [10**30 + 1, 10**31, 3]]
)
def test_constants_that_floats_do_not_hold(levels):
    data = pd.DataFrame({"g": pd.Categorical.from_codes([0, 1, 2] * 2, levels), "y": [4, 1, 1] * 2})
    fit = gk.lm("y + 1:6 / 9 ~ I(g %in% first)", data, context={"first": levels[:1]})
    assert gk.load(saved(fit)).predict(data).round(9).equals(fit.fitted_values.round(9))


def test_a_file_has_the_lowest_version_that_holds_it():
    assert version(saved(gk.lm("y ~ x + g", write.frame()))) == 1
    for name, fitted in (write.FITS | third.FITS).items():
        assert version(saved(fitted(write.frame()))) == (3 if name in third.FITS else 2), name


@pytest.mark.parametrize(
    ("number", "folder", "name"),
    [(n, each.HERE, name) for n, each in [(2, write), (3, third)] for name in each.FITS],
)
def test_a_later_version_predicts_as_it_did(number, folder, name):
    path = folder / f"{name}.glmkit"
    assert version(path) == number
    fit = gk.load(path, {"kernel": write.KERNEL})
    expected = json.loads(path.with_suffix(".json").read_text("utf-8"))
    assert write.predictions(fit) == (expected if name == "times" else pytest.approx(expected))
