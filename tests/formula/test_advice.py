"""Errors give advice that works, and no guesses that are far-fetched."""

import numpy as np
import pytest

import glmkit as gk
from glmkit.errors import suggestion

CARS = gk.dataset("mtcars")


@pytest.mark.parametrize(
    ("term", "advice"),
    [
        ("(1 | cyl)", r"random term.*lmer\(\)"),
        ("strata(cyl)", "Survival"),
        ("s(wt)", "gam"),
        ("mgcv::te(wt, hp)", "gam"),
        ("lag(wt)", "shift"),
        ("Error(cyl)", "lmer"),
        ("rcs(wt, 4)", r"ns\("),
        ("wt.shift(1)", "make it a column"),
        ("wt.diff()", "make it a column"),
        ("wt.std()", r"write sd\(wt\)"),
        ("np.exp2(wt)", "context={'np.exp2': np.exp2}"),
        ("I(wt - limit)", "context={'limit': limit}"),
        ("logg(wt)", "context={'logg': logg}"),
        ("wt\u200b", "invisible"),
        ("wt:1", "has a number"),
    ],
)
def test_advice(term, advice):
    limit, logg = 3, np.log  # noqa: F841
    with pytest.raises(gk.FormulaError, match=advice) as caught:
        gk.lm(f"mpg ~ {term}", CARS)
    assert "Did you mean" not in str(caught.value)
    assert "factor" not in str(caught.value)


def test_only_near_names_are_suggested():
    known = ["sqrt", "sd", "log", "speed", "mpg"]
    assert [suggestion(name, known) for name in ("strata", "s", "lag")] == [""] * 3
    for typed, meant in {"sped": "speed", "mgp": "mpg", "SD": "sd", "sqr": "sqrt"}.items():
        assert repr(meant) in suggestion(typed, known)


def test_swapped_arguments_do_not_print_the_frame():
    with pytest.raises(gk.InputTypeError, match=r"not a DataFrame\. The formula comes first"):
        gk.lm(CARS, "mpg ~ wt")
    with pytest.raises(gk.OptionError, match=r"not a DataFrame\.$"):
        gk.lm("mpg ~ wt", CARS).predict("response", CARS)


@pytest.mark.parametrize("alpha", [0.001, 0.01, 0.05, 0.1])
def test_an_alpha_is_not_a_level(alpha):
    fit = gk.glm("am ~ wt", CARS, "binomial")
    for method in (
        *(fit.confint, fit.tidy, fit.margins, fit.ratios, fit.plot_coefficients),
        lambda level: fit.predict(interval="confidence", level=level),
        lambda level: fit.emmeans("wt", level=level),
        lambda level: fit.plot_effect("wt", level=level),
        lambda level: gk.bayes_lm("mpg ~ wt", CARS).predict(interval="confidence", level=level),
    ):
        with pytest.raises(gk.OptionError, match=rf"0\.95.*level={1 - alpha:g}"):
            method(level=alpha)
    assert fit.confint(0.5).columns.tolist() == ["25 %", "75 %"]


@pytest.mark.parametrize("name", ["exp10", "dnorm", "ntile", "rollmean", "cs", "re", "order"])
def test_a_real_function_is_not_taken_for_a_slip(name):
    with pytest.raises(gk.FormulaError, match=f"no function '{name}'") as caught:
        gk.lm(f"mpg ~ {name}(wt)", gk.dataset("mtcars"))
    assert "Did you mean" not in str(caught.value)
