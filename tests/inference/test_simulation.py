"""Simulated responses have the fitted distribution, and the response's own form."""

import numpy as np
import pandas as pd
import pytest
from every_model import DATA, fit_of
from oracle import assert_close
from scipy import stats

import glmkit as gk

ESOPH = gk.dataset("esoph")
ROWS = DATA.assign(
    amount=np.exp(DATA["size"] / 2), share=DATA["count"] % (DATA["n"] + 1) / DATA["n"]
)
FAMILIES = [
    ("size", "gaussian"),
    ("share", "binomial"),
    ("count", "poisson"),
    ("count", gk.families.negative_binomial(2)),
    ("amount", gk.families.get_family("Gamma", "log")),
    ("amount", gk.families.get_family("inverse.gaussian", "log")),
    ("count", gk.families.tweedie(1.4)),
    ("amount", gk.families.tweedie(2)),
]


@pytest.mark.parametrize(("response", "family"), FAMILIES, ids=str)
def test_means_and_variances_are_the_familys(response, family):
    fit = gk.glm(f"{response} ~ g", ROWS, family, weights="n", offset="x / 10")
    mu, dispersion = fit.fitted_values, 1 if "Negative" in fit.family.name else fit.dispersion
    spread = np.sqrt(dispersion * fit.family.variance(mu) / ROWS["n"])
    standard = fit.simulate(400, seed=1).sub(mu, axis=0).div(spread, axis=0)
    for _, rows in standard.groupby(ROWS["n"]):
        # About 20,000 draws, so the mean has a standard error of 0.007.
        assert abs(rows.to_numpy().mean()) < 0.03
        assert rows.to_numpy().var() == pytest.approx(1, abs=0.08)


def test_shapes_are_the_familys():
    gamma = gk.glm("amount ~ 1", ROWS, "Gamma")
    law = stats.gamma(1 / gamma.dispersion, scale=ROWS["amount"].mean() * gamma.dispersion)
    assert stats.kstest(gamma.simulate(40, 1).to_numpy().ravel(), law.cdf).pvalue > 0.01
    mu = ROWS["count"].mean()
    tweedie, counts = gk.glm("count ~ 1", ROWS, gk.families.tweedie(1.2)), fit_of("glm_nb", "1")
    zeros = (
        np.exp(-(mu**0.8) / (0.8 * tweedie.dispersion)),
        (1 + mu / counts.theta) ** -counts.theta,
    )
    found = [(fit.simulate(400, 1) == 0).mean(axis=None) for fit in (tweedie, counts)]
    assert_close(found, zeros, 0.06)


def test_labels_stay_labels():
    fit = gk.glm("side ~ z", DATA, "binomial", weights="n")
    drawn = fit.simulate(400, 1)
    assert set(drawn["sim_400"]) == {"left", "right"}
    assert_close((drawn == "right").mean(axis=1), fit.fitted_values, 0, 0.1)
    data = DATA.astype({"kind": pd.CategoricalDtype(["r", "q", "p"], ordered=True)})
    assert fit_of("lda", data=data).simulate()["sim_1"].dtype == data["kind"].dtype


@pytest.mark.parametrize("weights", [None, "1 + (ncases > 3)"])
@pytest.mark.parametrize("model", ["glm", "multinom"])
def test_counts_keep_their_totals(model, weights):
    options = {"weights": weights} | ({"family": "binomial"} if model == "glm" else {})
    fit = getattr(gk, model)("cbind(ncases, ncontrols) ~ agegp", ESOPH, **options)
    drawn, trials = fit.simulate(300, 1), ESOPH["ncases"] + ESOPH["ncontrols"]
    assert drawn["sim_2"].columns.tolist() == ["ncases", "ncontrols"]
    assert (drawn["sim_2"].sum(axis=1) == trials).all()
    expected = trials @ np.c_[fit.fitted_values][:, 0]
    assert drawn.xs("ncases", axis=1, level=1).sum().mean() == pytest.approx(expected, rel=0.015)


def test_seeds_and_rows():
    fit = gk.lm("Ozone ~ Wind", gk.dataset("airquality"))
    drawn = fit.simulate(3, seed=7)
    assert drawn.index.equals(fit.residuals.index)
    assert drawn.equals(fit.simulate(5, seed=7).iloc[:, :3])
    assert not fit.simulate().equals(fit.simulate())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fit_of("glm", family="quasipoisson").simulate(), "no distribution"),
        (
            lambda: gk.glm("amount ~ 1", ROWS, gk.families.tweedie(2.5)).simulate(),
            "no distribution",
        ),
        (lambda: gk.glm("share ~ 1", ROWS, "binomial", weights="n + 0.5").simulate(), "whole"),
        (lambda: fit_of("kernel_lm").simulate(), "no estimate of the gaussian"),
        (lambda: fit_of("lm").simulate(0), "n must be"),
        (lambda: fit_of("lm").simulate(10**7), "n is limited"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gk.GlmkitError, match=message):
        call()


def test_a_family_of_ones_own_draws_by_its_sampler_and_not_by_its_name():
    parts = gk.families.get_link("log"), np.square, gk.families.get_family("Gamma").deviance
    fit = gk.glm("dist ~ speed", gk.dataset("cars"), gk.families.Family("poisson", *parts))
    with pytest.raises(gk.OptionError, match="no distribution"):
        fit.simulate()
    family = gk.families.Family("exact", *parts, sampler=lambda rng, mu, precision: mu)
    assert_close(fit.update(family=family).simulate()["sim_1"], fit.fitted_values)
