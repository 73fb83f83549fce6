"""glm_nb."""

import re

import numpy as np
import pandas as pd
import pytest
from compared import AIR, CASES, FITS, MTCARS, lines, simulated, streamed
from oracle import assert_close
from scipy import optimize, stats

import glmkit as gk
from glmkit.errors import BoundaryWarning, DataError
from glmkit.models.negative_binomial.theta import ThetaLikelihood

MODELS = {
    "plain": FITS["nb"],
    "weighted": lambda: gk.glm_nb("Ozone ~ Wind + offset(log(Temp))", AIR, weights="Month"),
    "sqrt": lambda: gk.glm_nb("Ozone ~ Temp", AIR, link="sqrt"),
}


@pytest.mark.parametrize("name", MODELS)
def test_fits_are_mass(name):
    fit, wanted = MODELS[name](), CASES["nb"][name]
    assert_close(fit.coefficients, wanted["coefficients"], 1e-4)
    assert_close(fit.std_errors, wanted["errors"], 1e-4)
    assert_close([fit.theta, fit.theta_std_error], wanted["theta"], 1e-4)
    assert_close([fit.aic, fit.bic, fit.deviance, fit.null_deviance], wanted["fit"], 1e-5)


def test_the_summary_is_mass():
    wanted = lines(CASES["nb"]["plain"]["text"])
    assert lines(FITS["nb"]().summary())[-len(wanted) :] == wanted


def test_nested_fits_each_have_their_own_theta():
    fit = FITS["nb"]()
    assert_close(
        gk.anova(fit, fit.update("~ wool")).to_frame().iloc[1, -2:], CASES["nb"]["ratio"], 1e-5
    )
    with pytest.raises(DataError, match="families"):
        gk.anova(fit, gk.glm(fit.formula, gk.dataset("warpbreaks"), "quasipoisson"))


@pytest.mark.parametrize(("theta", "mean"), [(0.02, 5), (1, 0.1), (300, 200), (5, 1e7)])
def test_theta_maximises_the_likelihood(theta, mean):
    y = np.random.default_rng(1).negative_binomial(theta, theta / (theta + mean), 2000)

    def loss(log_theta):
        size = np.exp(log_theta)
        return -stats.nbinom.logpmf(y, size, size / (size + y.mean())).sum()

    best = optimize.minimize_scalar(loss, bounds=(-8, 10))
    fit = gk.glm_nb("y ~ 1", {"y": y})
    assert_close([fit.theta, fit.loglik], [np.exp(best.x), -best.fun], 1e-3, atol=0)


def test_without_overdispersion_it_is_the_poisson_fit():
    with pytest.warns(BoundaryWarning, match="no overdispersion"):
        fit = gk.glm_nb("cyl ~ wt", MTCARS)
    assert fit.theta == np.inf and "Poisson fit" in str(fit.summary())
    assert fit.coef_table().equals(gk.glm("cyl ~ wt", MTCARS, "poisson").coef_table())


def test_weights_repeat_rows_and_aliased_columns_change_nothing():
    data = simulated(150)
    fit = gk.glm_nb("count ~ x + I(2 * x)", data, weights="w")
    repeated = gk.glm_nb("count ~ x", data.loc[data.index.repeat(data["w"])])
    assert_close(
        [fit.theta, *fit.coefficients], [repeated.theta, *repeated.coefficients, "NA"], 1e-5
    )
    assert pd.isna(fit.confint().iloc[2]).all()


def test_it_needs_only_sums_over_the_rows():
    fit = gk.glm_nb("count ~ x + group", simulated(24_000))
    likelihood = streamed(fit)._likelihood
    again = ThetaLikelihood.maximised(likelihood.data, likelihood.estimate.problem)
    assert again.family.parameter == pytest.approx(fit.theta, rel=1e-5)
    assert fit.theta == pytest.approx(3, rel=0.15)


def test_the_table_of_several_fits_has_rs_layout():
    fit = gk.glm_nb("breaks ~ wool + tension", gk.dataset("warpbreaks"))
    texts = str(gk.anova(fit, fit.update("~ wool"))), CASES["nb"]["table"]
    ours, theirs = (lines(re.sub(r"\d", "0", text)) for text in texts)
    assert ours == theirs
