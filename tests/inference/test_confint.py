"""Confidence intervals."""

import numpy as np
import pandas as pd
import pytest
from compared import MTCARS, assert_as_in_r, cases, run, simulated, streamed
from oracle import assert_close
from scipy import optimize, special

import glmkit as gk
from glmkit.errors import BoundaryWarning, OptionError, SeparationWarning

CUTOFF = special.chdtri(1, 0.05)
SEPARATED = pd.DataFrame({"x": np.arange(10.0), "y": [0] * 5 + [1] * 5})


@pytest.mark.parametrize("case", cases("confint"))
def test_intervals_are_rs(case):
    # R interpolates its profile between a few points.
    assert_as_in_r(run(case), case, rtol=2e-3)


def assert_limits_reach_the_cutoff(fit, data, name, limits):
    for limit in limits:
        held = fit.update(f"~ . - {name}", offset=limit * data[name])
        assert (held.deviance - fit.deviance) / fit.dispersion == pytest.approx(CUTOFF, abs=2e-3)


@pytest.mark.parametrize(
    ("rows", "formula", "family"),
    [
        (30, "hit ~ x + year + z", "binomial"),
        (60, "hit ~ x + year + I(2 * z) + z", "binomial(link = cloglog)"),
        (600, "count ~ x + year + group", "quasipoisson"),
        (24_000, "hit ~ x + year + group", "binomial(link = probit)"),
    ],
)
def test_the_deviance_at_a_limit_is_the_cutoff(rows, formula, family):
    data = simulated(rows)
    fit = gk.glm(formula, data, family, weights="w")
    for name, limits in fit.confint(parm=["x", "year"]).iterrows():
        assert_limits_reach_the_cutoff(fit, data, name, limits)
    assert_close(streamed(fit).confint(parm="x"), fit.confint(parm="x"))


def test_the_intercept_beside_a_column_far_from_zero():
    data = simulated(80).assign(one=1.0)
    fit = gk.glm("count ~ year", data, "poisson")
    plain = gk.glm("count ~ 0 + one + year", data, "poisson")
    assert_limits_reach_the_cutoff(plain, data, "one", fit.confint().iloc[0])


def test_separation_makes_one_side_infinite():
    with pytest.warns(SeparationWarning):
        fit = gk.glm("y ~ x", SEPARATED, "binomial")
        centred = fit.update("~ I(x - 4.5)")
    limits = fit.confint()
    assert np.isinf(limits).to_numpy().tolist() == [[True, False], [False, True]]
    assert_limits_reach_the_cutoff(fit, SEPARATED, "x", limits.iloc[1, :1])
    assert centred.confint().iloc[0].tolist() == [-np.inf, np.inf]


def test_a_finite_limit_is_found_when_the_stand_ins_are_huge():
    data = simulated(12)
    with pytest.warns(SeparationWarning):
        fit = gk.glm("hit ~ x + z + a", data, "binomial")
    limits = fit.confint()
    assert limits.notna().all(axis=None) and limits.loc["x"].iloc[0] == -np.inf
    with pytest.warns(SeparationWarning):
        assert_limits_reach_the_cutoff(fit, data, "x", limits.loc["x"].iloc[1:])


def test_separated_rows_say_nothing_of_the_finite_coefficients():
    data = simulated(200)
    data.loc[data["a"] == "c", "count"] = 0
    with pytest.warns(SeparationWarning):
        limits = gk.glm("count ~ x + a", data, "poisson").confint()
    rest = gk.glm("count ~ x + a", data, "poisson", subset="a != 'c'")
    assert_close(limits.iloc[:3], rest.confint(), 1e-4)
    assert limits.iloc[3, 0] == -np.inf and limits.iloc[3, 1] < 0


def test_an_optimum_on_the_boundary():
    data = pd.DataFrame({"x": np.arange(8.0), "y": [0, 0, 1, 4, 3, 7, 6, 9]})
    with pytest.warns(BoundaryWarning):
        fit = gk.glm("y ~ x", data, "poisson", link="identity")
    limits = fit.confint()
    assert limits.iloc[0, 0] == pytest.approx(0, abs=1e-5)
    assert limits.iloc[1, 0] < fit.coefficients["x"] < limits.iloc[1, 1]


def test_firth_profiles_the_penalised_likelihood():
    fit = gk.glm("y ~ x", SEPARATED, "binomial", method="firth")
    x, y = fit.model_matrix().to_numpy(), SEPARATED["y"].to_numpy()

    def objective(intercept, slope):
        eta = x @ [intercept, slope]
        information = x.T * (special.expit(eta) * special.expit(-eta)) @ x
        return 2 * (np.logaddexp(0, eta) - y * eta).sum() - np.linalg.slogdet(information)[1]

    def rise(slope):
        best = optimize.minimize_scalar(objective, (-4.6 * slope, -4.4 * slope), args=(slope,))
        return best.fun - objective(*fit.coefficients)

    assert_close([rise(limit) for limit in fit.confint().loc["x"]], [CUTOFF] * 2, 1e-3)
    assert fit.drop1("Chisq").to_frame().loc["x", "LRT"] == pytest.approx(rise(1e-3), abs=0.05)


def test_a_robust_fit_gives_its_own_wald_intervals():
    fit = gk.glm("carb ~ wt", MTCARS, "poisson").robust()
    assert_close(fit.confint(), fit.tidy()[["conf_low", "conf_high"]])


def test_choosing_coefficients():
    fit = gk.lm("mpg ~ wt + factor(cyl)", MTCARS)
    assert fit.confint(parm=["factor(cyl)", "wt"]).equals(fit.confint().iloc[[2, 3, 1]])
    with pytest.raises(OptionError, match="Did you mean 'wt'"):
        fit.confint(parm="Wt")
    with pytest.raises(OptionError, match="level"):
        fit.confint(95)
