"""Marginal effects of terms that step or jump."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close

import glmkit as gk

RNG = np.random.default_rng(0)
DATA = pd.DataFrame({"age": RNG.integers(18, 80, 400), "x": RNG.normal(1, 1, 400)})
DATA["y"] = RNG.poisson(np.exp(0.02 * DATA["age"]))
OWN = {
    "old": lambda age: 1.0 * (age >= 50),
    "bent": lambda age: age / 10 + (age >= 50),
    "bands": lambda age: 1.0 * np.c_[age >= 30, age >= 60],
    "saw": lambda age: age + age // 2,
    "centred": lambda age: age - age.mean(),
}


def effects(terms, family="poisson", **columns):
    fit = gk.glm(f"y ~ {terms}", DATA.assign(**columns), family, context=OWN)
    return fit.margins().to_frame()[["estimate", "std_error"]]


@pytest.mark.parametrize("step", ["ifelse(age >= 50, 5, 2)", "as.numeric(age >= 50)", "old(age)"])
@pytest.mark.parametrize("terms", ["{}", "age + {}", "x * {} + log(age)"])
def test_a_step_with_two_values_is_a_difference(step, terms):
    got = effects(terms.format(step))
    assert f"{step}: {'5 vs 2' if '5, 2' in step else '1 vs 0'}" in got.index
    want = effects(terms.format("older"), older=DATA["age"] >= 50)
    assert_close(got.sort_values("estimate"), want.sort_values("estimate"), 1e-6)


@pytest.mark.parametrize(
    ("step", "values"),
    [
        ("round(age)", DATA["age"]),
        ("floor(age/10)", DATA["age"] // 10),
        ("age%/%10", DATA["age"] // 10),
        ("sign(age - 50)", np.sign(DATA["age"] - 50)),
        ("round(x, 4)", DATA["x"].round(4)),
        ("centred(age)", DATA["age"] - DATA["age"].mean()),
    ],
)
@pytest.mark.parametrize("terms", ["{0}", "poly({0}, 2)", "{0} + I({0}^2)"])
def test_a_step_with_more_values_has_its_own_slope(step, values, terms):
    got = effects(terms.replace("{0}^", "({0})^").format(step))
    assert list(got.index) == [f"{step}: per unit"]
    assert_close(got, effects(terms.format("w"), w=values), 1e-5)


def test_a_step_inside_a_product():
    got = effects("I(x * (age > 50))")
    assert list(got.index) == ["x", "age > 50: TRUE vs FALSE"]
    assert_close(got, effects("x:I(1 * older)", older=DATA["age"] > 50), 1e-6)


@pytest.mark.parametrize(
    ("term", "multiples"),
    [
        ("bent(age)", {"age": 0.1, "age: jump at 50": 1}),
        ("I(age * (age >= 50))", {"age": (DATA["age"] >= 50).mean(), "age: jump at 50": 50}),
        ("I((age - 49.5) * (age > 49.5))", {"age": (DATA["age"] >= 50).mean()}),
        ("I(age + floor(age/2))", {"age": 1, "floor(age/2): per unit": 1}),
        ("saw(age)", {"age: between jumps": 1}),
        ("bands(age)", {"age: jump at 30": 1, "age: jump at 60": 1}),
    ],
)
def test_slopes_and_jumps_in_one_term(term, multiples):
    fit = gk.lm(f"y ~ {term}", DATA, context=OWN)
    got = fit.margins().to_frame()
    assert list(got.index) == list(multiples)
    want = fit.coef_table().iloc[1:, :2].to_numpy() * np.array([*multiples.values()])[:, None]
    assert_close(got.iloc[:, :2], want, 1e-6)
