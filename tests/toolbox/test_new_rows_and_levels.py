"""The weights of new rows, and penalties that treat all levels alike."""

import io
from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import glmkit as gk

CARS = gk.dataset("mtcars")
NEW = CARS.iloc[[1, 4, 7]]
LOOMS = gk.dataset("warpbreaks").astype({"wool": str, "tension": str}).iloc[3:]


@pytest.mark.parametrize("model", [gk.lm, gk.glm, partial(gk.ridge, penalty=1), gk.bayes_lm])
def test_new_rows_have_their_own_weights(model):
    fit = model("mpg ~ disp", CARS, weights="wt / mean(wt)")
    want = fit.predict(interval="prediction").loc[NEW.index]
    predict, saved = partial(fit.predict, interval="prediction"), io.BytesIO()
    fit.save(saved)
    saved.seek(0)
    for got in (
        predict(NEW),
        predict(pl.from_pandas(NEW).lazy()).collect(),
        predict(NEW[["disp"]], weights=NEW.wt[::-1] / CARS.wt.mean()),
        gk.load(saved).predict(NEW, interval="prediction"),
    ):
        assert_allclose(got, want)


def test_a_weight_divides_the_noise_variance():
    fit = gk.lm("mpg ~ disp", CARS)
    got = fit.predict(NEW, interval="prediction", se_fit=True, weights=[4, 0, np.nan])
    half = 2.0422724563 * np.sqrt(got.se_fit.iloc[0] ** 2 + fit.sigma**2 / 4)
    assert_allclose(got.upr - got.fit, [half, np.inf, np.nan])
    assert fit.predict(NEW, interval="prediction", weights=4).upr.iloc[0] == got.upr.iloc[0]


@pytest.mark.parametrize(
    "options",
    [{"weights": "wt"}, {"weights": CARS.wt}, {"weights": "w", "context": {"w": CARS.wt}}],
)
def test_unknown_weights_are_asked_for(options):
    fit = gk.lm("mpg ~ disp", CARS, **options)
    with pytest.raises(gk.GlmkitError, match="Give weights="):
        fit.predict(CARS[["disp"]], interval="prediction")
    assert "mean weight" in fit.plot_effect("disp", interval="prediction").get_title()


@pytest.mark.parametrize(
    "model", [gk.ridge, gk.bayes_lm, partial(gk.bayes_glm, family="poisson"), gk.kernel_lm]
)
@pytest.mark.parametrize("terms", ["wool + tension", "wool * tension", "0 + wool + tension"])
def test_renaming_a_level_changes_no_penalised_fit(model, terms):
    fits = [model(f"breaks ~ {terms}", d) for d in (LOOMS, LOOMS.replace({"A": "Z", "H": "Z"}))]
    assert_allclose(*(fit.fitted_values for fit in fits), rtol=1e-5)


@pytest.mark.parametrize("coding", [None, "contr.treatment"])
def test_a_ridge_fit_of_a_factor_in_closed_form(coding):
    fit = gk.ridge("breaks ~ tension", LOOMS, 5, contrasts=coding and {"tension": coding})
    levels = list("HLM")[bool(coding) :]
    x = np.column_stack([np.ones(len(LOOMS)), *(LOOMS.tension == level for level in levels)])
    want = np.linalg.solve(x.T @ x + np.diag([0] + [5] * len(levels)), x.T @ LOOMS.breaks)
    assert list(fit.coefficients.index[1:]) == [f"tension{level}" for level in levels]
    assert_allclose(fit.coefficients, want)
