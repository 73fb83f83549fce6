"""Scores, curves, confusion tables and folds take `unseen=` as `predict` does."""

import numpy as np
import polars as pl
import pytest
from every_model import DATA, fit_of
from oracle import assert_close

import glmkit as gk

NEW = DATA.assign(g=DATA["g"].astype(str).mask(DATA.index < 6, "new"))
LOGIT = gk.glm("I(count > 3) ~ x + g", DATA, "binomial")


@pytest.mark.parametrize("method", ["score", "plot_roc", "plot_calibration", "confusion"])
@pytest.mark.parametrize("fit", [LOGIT, fit_of("lda", "x + g")], ids=["glm", "lda"])
def test_the_option_that_the_error_names_is_there(fit, method):
    with pytest.raises(gk.DataError, match='unseen="average"'):
        getattr(fit, method)(NEW)
    with pytest.raises(gk.OptionError, match="unseen must be"):
        getattr(fit, method)(NEW, unseen="mean")
    assert getattr(fit, method)(NEW, unseen="average") is not None


@pytest.mark.parametrize("new", [NEW, pl.from_pandas(NEW).lazy()], ids=["pandas", "lazy"])
def test_scores_are_those_of_the_predictions(new):
    fit = gk.lm("size ~ x + g", DATA)
    errors = fit.predict(NEW, unseen="average") - NEW["size"]
    found = fit.score(new, weights=2, unseen="average")
    assert found["deviance"] == pytest.approx(2 * (errors**2).sum())
    with pytest.warns(gk.GlmkitWarning, match="6 of the"):
        assert_close(fit.score(new, unseen="nan"), fit.score(DATA[6:]))
    assert (
        LOGIT.confusion(new, unseen="nan").to_frame().equals(LOGIT.confusion(DATA[6:]).to_frame())
    )


def test_an_infinite_average_is_not_scored_and_ridge_has_one():
    data = DATA.assign(count=DATA["count"].mask(DATA["g"] == DATA["g"][0], 0))
    new = data.assign(g=NEW["g"])
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("count ~ g", data, "poisson")
    with pytest.warns(gk.GlmkitWarning) as heard:
        assert_close(fit.score(new, unseen="average"), fit.score(data[6:]))
    assert "ridge() with the same family" in str(heard[0].message)
    ridge = gk.ridge("count ~ g", data, family="poisson")
    assert ridge.predict(new, "response", unseen="average").notna().all()


@pytest.mark.parametrize("folds", [4, "loo"])
@pytest.mark.parametrize("terms", ["wt", "ns(wt, 2)"])
def test_folds_can_average_over_the_levels_that_they_know(terms, folds):
    cars, formula = gk.dataset("mtcars"), f"mpg ~ {terms} + factor(carb)"
    found = gk.cross_validate(gk.lm(formula, cars), folds, unseen="average")
    for fold in np.unique(found.folds[cars["carb"] > 4]):
        held = found.folds == fold
        wanted = gk.lm(formula, cars[~held]).predict(cars[held], unseen="average")
        assert_close(found.predictions[held], wanted)
    assert found.predictions.notna().all()
