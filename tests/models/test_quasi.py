"""R's quasi families."""

import io

import numpy as np
import pytest
from compared import AIR
from oracle import assert_close, reference

import glmkit as gk
from glmkit.families import get_family, quasi

DATA = AIR.assign(excess=(AIR["Ozone"] - 20).clip(lower=0) / 30)
SQUARE = quasi("log", "mu^2")


@pytest.mark.parametrize("case", reference("families")["quasi"], ids=lambda case: case["formula"])
def test_fits_are_rs_and_are_saved(case):
    text = f'quasi(link = "{case["link"]}", variance = "{case["variance"]}")'
    fit = gk.glm(case["formula"], DATA, text, weights="Month")
    assert_close(fit.coef_table().iloc[:, :2], case["table"], 1e-3)
    assert_close([fit.deviance, fit.null_deviance], case["deviances"], 1e-4)
    assert np.isnan(fit.aic) and fit.family.r_call == text
    fit.save(file := io.BytesIO())
    loaded = gk.load(io.BytesIO(file.getvalue()))
    assert str(loaded.summary()) == str(fit.summary())
    assert_close(loaded.update(data=DATA).coefficients, fit.coefficients)


@pytest.mark.parametrize(
    "text",
    [
        "quasi(logit, mu(1 - mu))",
        "quasi(variance = 'mu(1-mu)', link = logit)",
        'quasi("mu(1-mu)",\n  link = "logit")',
    ],
)
def test_rs_spellings(text):
    assert get_family(text).r_call == quasi("logit", "mu(1-mu)").r_call


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('quasi(variance = "mu^4")', "variance must be one of"),
        ("quasi(log, mu, 3)", "its arguments are link, variance"),
        ("quasi(power = 2)", "its arguments are link, variance"),
        ("quasi(log)", "given twice"),
    ],
)
def test_bad_calls(text, message):
    with pytest.raises(gk.OptionError, match=message):
        get_family(text, "sqrt")


@pytest.mark.parametrize("unit", [1e-8, 1, 1e8])
def test_zeros_count_in_the_equations_at_any_unit(unit):
    data = DATA.dropna().assign(excess=DATA["excess"] * unit)
    fit = gk.glm("excess ~ Wind", data, SQUARE)
    score = fit.model_matrix().T @ (data["excess"] / fit.fitted_values - 1)
    assert (abs(fit.vcov @ score) < 0.005 * fit.std_errors * fit.dispersion).all()


def test_tests_of_the_deviance_of_zeros_carry_a_note():
    fit = gk.glm("excess ~ Wind", DATA, SQUARE)
    assert all("stand-in" in str(each) for each in (fit.summary(), fit.drop1(), gk.anova(fit)))
    assert "stand-in" not in str(gk.anova(fit, test="Wald")) + str(fit.update("Ozone ~ .").drop1())
    with pytest.raises(gk.DataError, match="has zeros"):
        fit.update(family=quasi("log", "mu^3"))


def test_a_level_of_zeros_is_separated():
    data = DATA.assign(excess=DATA["excess"] * (DATA["Month"] != 7))
    with pytest.warns(gk.SeparationWarning, match=r"of factor\(Month\)7 are"):
        fit = gk.glm("excess ~ Wind + factor(Month)", data, SQUARE)
    rest = fit.update(subset="Month != 7").coefficients
    assert_close(fit.coefficients[rest.index], rest, 1e-3)
