"""The Tweedie likelihood, and the estimate of its power."""

import io
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from compared import AIR
from oracle import assert_close, reference
from scipy import optimize, special, stats

import glmkit as gk
from glmkit.families import tweedie

CASES = reference("families")
DATA = AIR.assign(excess=(AIR["Ozone"] - 20).clip(lower=0) / 30)
FORMULA = "excess ~ Temp + Wind"


def amounts(rows, power, dispersion=1.5):
    rng = np.random.default_rng(3)
    x, spare = rng.normal(size=(2, rows))
    mu = np.exp(x / 2)
    counts = rng.poisson(mu ** (2 - power) / (dispersion * (2 - power)))
    y = rng.gamma(counts * (2 - power) / (power - 1), dispersion * (power - 1) * mu ** (power - 1))
    return pd.DataFrame({"x": x, "spare": spare, "y": y})


def density(power, y, mu, dispersion):
    y = np.atleast_1d(y).astype(float)
    return tweedie(power).log_density(y, mu * np.ones(len(y)), dispersion)


def test_densities_are_mgcvs():
    table = pd.DataFrame(CASES["densities"])
    found = [density(row.power, row.y, 1.5, row.dispersion) for row in table.itertuples()]
    assert_close(found, table["log"], 1e-9, 1e-9)


@pytest.mark.parametrize("dispersion", [1e-9, 1e-5, 0.1, 1e4])
def test_closed_forms(dispersion):
    y = 2 * np.geomspace(1e-6, 1e4, 21)
    assert_close(
        density(3, y, y, dispersion), -np.log(2 * np.pi * dispersion * y**3) / 2, atol=1e-9
    )
    rate = 2 * np.sqrt(y) / dispersion
    assert_close(
        density(1.5, y, y, dispersion), np.log(rate * special.i1e(2 * rate) / y), atol=1e-9
    )


@pytest.mark.parametrize("power", [2 - 1e-7, 2, 2 + 1e-7])
def test_two_is_the_gamma(power):
    y = np.geomspace(0.01, 30, 9)
    assert_close(density(power, y, 2, 0.25), stats.gamma.logpdf(y, 4, scale=0.5), atol=1e-4)


@pytest.mark.parametrize("dispersion", [1e-7, 1e-4, 0.2, 30])
@pytest.mark.parametrize("power", [1.01, 1.4, 1.99, 2.01, 2.6, 10])
def test_a_density_has_the_right_moments(power, dispersion):
    logs = np.arange(-30, np.log(400 * power * dispersion), 0.02)
    logs = logs if dispersion > 0.1 else np.linspace(-12, 12, 101) * np.sqrt(dispersion)
    y = np.exp(logs)
    masses = np.exp(density(power, y, 1, dispersion)) * y * (logs[1] - logs[0])
    variance = masses @ (y - 1) ** 2 + 1 - masses.sum()
    assert_close([masses @ y, variance], [1, dispersion], 1e-8, 1e-9)


def test_a_given_power_has_the_likelihood_of_its_best_dispersion():
    fit = gk.glm(FORMULA, DATA, "tweedie(1.3)")
    assert_close([fit.loglik, fit.aic], [CASES["given"], 8 - 2 * CASES["given"]])
    assert np.isnan(fit.update(family=tweedie(1)).aic)
    normal = gk.glm(FORMULA, DATA, link="log")
    assert_close(fit.update(family=tweedie(0)).aic, normal.aic)


@pytest.mark.parametrize("power", [1.05, 1.5, 3.5])
def test_many_rows_lose_nothing_to_the_lattice(power):
    data = amounts(5000, 1.5).query("y > 0.01")
    fit = gk.glm("y ~ x", data, tweedie(power))
    mu = fit.fitted_values.to_numpy()
    best = optimize.minimize_scalar(
        lambda at: -density(power, data["y"], mu, np.exp(at)).sum(), bounds=(-5, 5)
    )
    assert_close(fit.loglik, -best.fun, 1e-9)


def test_near_one_the_highest_ripple_is_found():
    data = gk.dataset("InsectSprays")
    fit = gk.glm("count ~ spray", data, tweedie(1.01))
    mu = fit.fitted_values.to_numpy()
    scan = [density(1.01, data["count"], mu, at).sum() for at in np.geomspace(0.2, 3, 300)]
    assert max(scan) <= fit.loglik < max(scan) + 1


@pytest.mark.parametrize(
    ("name", "formula", "weights"),
    [("plain", FORMULA, None), ("weighted", "excess ~ Temp + offset(-log(Wind))", "Month")],
)
def test_the_power_is_that_of_mgcvs_density(name, formula, weights):
    fit, wanted = gk.glm(formula, DATA, tweedie(), weights=weights), CASES[name]
    assert_close([fit.power, fit.loglik], [wanted["power"], wanted["loglik"]], 1e-5)
    assert_close(fit.coefficients, wanted["coefficients"], 1e-4)


def test_weights_are_exposures_in_any_unit():
    rng = np.random.default_rng(1)
    exposure = np.exp(rng.normal(0, 1.5, 4000))
    data = amounts(4000, 1.3, 1.5 / exposure).assign(exposure=exposure)
    years, days = (gk.glm("y ~ x", data, "tweedie", weights=f"{k} * exposure") for k in (1, 365))
    assert abs(years.power - 1.3) < 3 * years.power_std_error
    assert_close([days.power, days.aic], [years.power, years.aic], 1e-6)
    normal = gk.glm(FORMULA, DATA, link="log", weights="Month")
    assert_close(normal.update(family=tweedie(0)).aic, normal.aic)


def test_weights_count_rows_when_they_are_said_to():
    fit = gk.glm(FORMULA, DATA, tweedie(1.5), weights="Month")
    fit.robust(frequencies=True).save(file := io.BytesIO())
    counted = gk.load(io.BytesIO(file.getvalue()))
    repeated = gk.glm(FORMULA, DATA.loc[DATA.index.repeat(DATA["Month"])], fit.family)
    assert_close(counted.std_errors, repeated.std_errors, 1e-5)
    assert np.isnan(counted.aic) and counted.summary()
    with pytest.raises(gk.UnsupportedError, match="exposures"):
        fit.update(family="tweedie").robust(frequencies=True)


def test_a_resample_estimates_the_power_from_repeated_rows():
    fit = gk.glm("y ~ x", amounts(80, 1.5), "tweedie")
    quick, plain = (fit.bootstrap(4, statistic=f) for f in (None, lambda refit: refit.coefficients))
    assert_close(quick.std_errors, plain.std_errors, 1e-6)


def test_the_power_is_counted_and_shown_with_its_error():
    fit = gk.glm(FORMULA, DATA, "tweedie")
    assert_close(fit.aic, CASES["joint"]["aic"], 1e-6)
    assert_close(fit.power_std_error, CASES["joint"]["error"], 0.02)
    assert f"Power:  {fit.power:.4f}" in str(fit.summary())
    assert_close(fit.update(family=fit.family).aic, fit.aic - 2)


def test_a_power_above_two_is_at_the_peak_of_the_profile():
    rng = np.random.default_rng(0)
    data = {"x": (x := rng.normal(size=400)), "y": rng.wald(np.exp(x / 2), 3)}
    fit = gk.glm("y ~ x", data, "tweedie")
    sides = [fit.update(family=tweedie(fit.power + s * fit.power_std_error)) for s in (-1, 1)]
    assert abs(fit.power - 3) < 2 * fit.power_std_error
    assert_close([fit.loglik - side.loglik for side in sides], [0.5, 0.5], 0.1)


def test_single_terms_hold_the_power_and_step_estimates_it(capsys):
    fit = gk.glm("y ~ x + spare", amounts(300, 1.6), "tweedie")
    small = fit.update("~ x")
    held = small.update(family=fit.family)
    assert_close(fit.drop1().to_frame().loc[["<none>", "spare"], "AIC"], [fit.aic, held.aic + 2])
    assert gk.step(fit, k=4).power == small.power != fit.power
    assert f"Step:  AIC={small.aic + 2 * small.rank:.2f}".rstrip("0") in capsys.readouterr().out
    assert gk.step(fit.update(family=tweedie(1.5)), k=4, trace=False).formula == "y ~ x"


def test_nested_fits_each_have_their_own_power():
    fit = gk.glm(FORMULA, DATA, "tweedie")
    for small in (fit.update("~ Temp"), fit.update(family=tweedie(1.5))):
        ratio = 2 * (fit.loglik - small.loglik)
        assert_close(
            gk.anova(fit, small).to_frame().iloc[1, -3:], [1, ratio, stats.chi2.sf(ratio, 1)]
        )
    with pytest.raises(gk.DataError, match="families"):
        gk.anova(fit, fit.update(family="quasipoisson"))


def test_a_loaded_fit_estimates_its_power_again():
    fit = gk.glm(FORMULA, DATA, "tweedie")
    fit.save(file := io.BytesIO())
    for again in (gk.load(io.BytesIO(file.getvalue())), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary())
        assert_close(again.update(data=DATA.head(99)).power, fit.update(data=DATA.head(99)).power)


@pytest.mark.parametrize("kind", ["polars", "dask"])
def test_it_streams(kind):
    data = amounts(40_000, 1.3)
    lazy = pl.from_pandas(data).lazy()
    if kind == "dask":
        lazy = pytest.importorskip("dask.dataframe").from_pandas(data, 3)
    fit, streamed = (gk.glm("y ~ x", each, "tweedie") for each in (data, lazy))
    assert_close([streamed.power, streamed.aic], [fit.power, fit.aic], 1e-6)
    assert abs(fit.power - 1.3) < 3 * fit.power_std_error


def test_separated_rows_and_aliased_columns_change_nothing():
    data = DATA.assign(excess=DATA["excess"] * (DATA["Month"] != 7))
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("excess ~ Temp + I(2 * Temp) + I(Month == 7)", data, "tweedie")
    rest = gk.glm("excess ~ Temp", data, "tweedie", subset="Month != 7")
    assert_close([fit.power, fit.loglik], [rest.power, rest.loglik], 1e-5)


def test_powers_that_cannot_be_estimated():
    with pytest.warns(gk.BoundaryWarning, match="Counts do this"):
        counts = gk.glm("count ~ spray", gk.dataset("InsectSprays"), "tweedie")
    assert counts.power == 1.01 and np.isnan(counts.power_std_error)
    with pytest.raises(gk.DataError, match="exactly"):
        gk.glm("exp(Wind) ~ Wind", DATA, "tweedie")
    with pytest.raises(gk.OptionError, match="Only glm and gam estimate"):
        gk.ridge(FORMULA, DATA, family="tweedie")
