"""Tests of expressions and equations in the coefficients."""

import math

import numpy as np
import pandas as pd
import pytest
from covariance_cases import firms, fitted, names, reloaded, unwrapped
from oracle import assert_close
from scipy import special, stats

import glmkit as gk

DATA = firms()
FIT = gk.lm("y ~ x + z + t + g", DATA)
NAMED = gk.lm(
    "y ~ poly(x, 2) * g + log(n) + n + I(z + t) + cut(z, c(-9, 0, 9)) + `my var`",
    DATA.assign(**{"my var": DATA["firm"]}),
)


def rows(fit, equations):
    return fit.hypothesis(equations).to_frame()[["estimate", "std_error"]]


@pytest.mark.parametrize("name", names("linear"))
def test_linear_hypotheses_match_car(name):
    case, plain = fitted(name)
    for fit, want in zip((plain, plain.robust("HC1")), case["tests"].values(), strict=True):
        found = reloaded(fit).hypothesis(case["equations"])
        assert_close([found.joint.statistic, found.joint.p_value], want["joint"], 2e-4)
        assert_close(found.to_frame().iloc[:, :2].T, [want["values"], want["errors"]], 1e-4)
        assert found.joint.df == len(case["equations"])


@pytest.mark.parametrize("name", names("delta"))
def test_the_delta_method_matches_car(name):
    case, fit = fitted(name)
    assert_close(rows(fit, case["expression"]), case["values"], 1e-10)


def test_the_other_functions():
    assert_close(rows(FIT, "qlogis(plogis(x)) + qnorm(pnorm(z))"), rows(FIT, "x + z"), 1e-12)
    assert_close(
        rows(FIT, "abs(-x) + atan2(z, x) - pi"), rows(FIT, "x + atan(z / x) - 4 * atan(1)")
    )
    assert_close(rows(FIT, "(-x)^2"), rows(FIT, "x * x"))
    b, error = FIT.coefficients["x"], FIT.std_errors["x"]
    assert_close(rows(FIT, "plogis(x)"), [special.expit(b), stats.logistic.pdf(b) * error])


@pytest.mark.parametrize("fit", [NAMED, gk.multinom("factor(n) ~ x * g", DATA)])
def test_every_printed_name_can_be_typed(fit):
    table = fit.hypothesis(fit.p_values.index, 0.9).to_frame().drop(columns="df")
    assert_close(table, fit.tidy(0.9)[table.columns])
    assert_close(fit.p_values, fit.coef_table().iloc[:, -1])
    doubled = rows(fit, [f"-({name})+3*{name}" for name in table.index])
    assert_close(doubled, 2 * table.iloc[:, :2])


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("`(Intercept)`", "(Intercept)"),
        ("log(exp(Intercept))", "(Intercept)"),
        ("poly(x,2)1", "poly(x, 2)1"),
        ("gb:poly(x,2)2 == 0", "poly(x, 2)2:gb"),
        ("log(exp(poly(x, 2)1:gc))", "poly(x, 2)1:gc"),
        ("I(z+t)", "I(z + t)"),
        ("log( n )", "log(n)"),
        ("`my var`", "`my var`"),
    ],
)
def test_other_spellings(typed, name):
    assert_close(rows(NAMED, typed), [NAMED.coefficients[name], NAMED.std_errors[name]])


def test_a_call_of_a_coefficient_that_is_spelled_like_another():
    assert_close(rows(NAMED, "log(`n`^2)")["estimate"], np.log(NAMED.coefficients["n"] ** 2))


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("Gb", "Did you mean 'gb'"),
        ("log(m)", "Did you mean 'log\\(n\\)'"),
        ("exp(Gb)", "Did you mean 'gb'"),
        ("poly(x, 2)3:gb", "Did you mean 'poly"),
        ("g = 0", "is a term.* gb, gc"),
        ("'gb' = 0", "not in quotes"),
        ("gb > 0", "equalities"),
        ("gb = gc = 0", "as a list"),
        ("gb =", "two sides"),
        ("2 gb", "operator"),
        ("round(gb)", "cannot use round"),
        ("__import__('os').getcwd()", "cannot use"),
        ("gb - gb", "does not vary"),
        ("1 = 2", "does not vary"),
        ("log(-gb^2)", "no finite value"),
        (
            ["gb = 1", "n = 0", "gc = gb", "2 * gc = 3"],
            "'gb = 1', 'gc = gb', '2 . gc = 3' contradict",
        ),
        ([], "at least one"),
        (np.eye(2), "string"),
        (["gb"] * 1001, "limit"),
        ("gb + " * 30_000, "limited"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_slips(typed, message):
    with pytest.raises(gk.GlmkitError, match=message):
        NAMED.hypothesis(typed)


def test_redundant_equations_lower_the_df():
    found = FIT.hypothesis(["gb = 0", "gc / 1e9 = 0", "0.1 * gb = 0.1 * gc"])
    assert_close(found.joint[:3], FIT.drop1("F").to_frame().loc["g", ["F value", "Df", "Pr(>F)"]])
    assert "F = " in str(found) and "The others imply 1" in str(found)
    assert FIT.hypothesis(["x + 1e-12 * z", "x"]).joint.df == 2


def test_functions_of_each_other_have_rows_but_no_joint_test():
    found = FIT.hypothesis(["x", "exp(x)"])
    assert found.to_frame().notna().all(axis=None) and math.isnan(found.joint.p_value)
    assert "no joint test" in str(found)


def test_a_column_far_from_zero_keeps_its_digits():
    far = gk.lm("y ~ stamp", DATA.assign(stamp=DATA["t"] + 1.7e9))
    near = gk.lm("y ~ t", DATA)
    assert_close(
        rows(far, "Intercept + 1700002005 * stamp"), rows(near, "Intercept + 2005 * t"), 1e-5
    )
    joints = far.hypothesis(["Intercept", "stamp"]).joint, near.hypothesis(["Intercept", "t"]).joint
    assert_close(*joints, 1e-5)


def test_aliased_coefficients_leave_only_some_combinations():
    fit = gk.lm("y ~ x + z + I(2 * x)", DATA)
    found = fit.hypothesis(["x", "I(2 * x)^2", "z / I(2 * x)", "z"])
    assert found.to_frame()["estimate"].isna().tolist() == [True, True, True, False]
    assert math.isnan(found.joint.p_value) and "aliased" in str(found)
    want = gk.lm("y ~ x + z", DATA).hypothesis(["exp(x)", "z"])
    assert_close(fit.hypothesis(["exp(x + 2 * I(2 * x))", "z"]).joint, want.joint)


def test_infinite_coefficients():
    data = DATA.assign(count=DATA["count"] * (DATA["g"] != "a"))
    with pytest.warns(gk.SeparationWarning):
        fit = gk.glm("count ~ x + g", data, "poisson")
    found = fit.hypothesis(["gb", "x + exp(Intercept)", "exp(gc - gb)"])
    rest = gk.glm("count ~ x + g", data, "poisson", subset="g != 'a'")
    want = rows(rest, "exp(gc)")["std_error"].item()
    assert_close(found.to_frame()["std_error"], [np.inf, np.inf, want], 1e-4)
    assert math.isnan(found.joint.p_value) and "separation" in str(found)
    assert "Chisq = " in str(fit.hypothesis(["x", "gb = gc"]))


def test_a_posterior_has_intervals_but_no_tests():
    fit = gk.bayes_lm("y ~ x + z", DATA)
    found = fit.hypothesis("x - z")
    assert_close(found.to_frame()["std_error"] ** 2, [0, 1, -1] @ fit.vcov @ [0, 1, -1])
    assert math.isnan(found.joint.p_value) and fit.p_values.isna().all()
    assert "credible" in str(found) and "p_value" not in str(found)


@pytest.mark.parametrize("side", ["x + f", "x * f", "x + C(f, contr.sum)"])
@pytest.mark.parametrize("options", [{"df": 50}, {"type": "HC0"}, {"cluster": "t"}])
def test_wide_factors(side, options):
    data = firms(1600).assign(f=pd.Categorical(np.arange(1600) % 160))
    fit = gk.lm(f"y ~ {side}", data)
    fit = fit.robust(**options)
    a, b, c = chosen = fit.coefficients.index[[1, 7, -1]]
    contrasts = np.array([[1, -1, 0], [0, 1, 2]])
    values, vcov = contrasts @ fit.coefficients[chosen], fit.vcov.loc[chosen, chosen].to_numpy()
    want = values @ np.linalg.solve(contrasts @ vcov @ contrasts.T, values) / 2
    assert_close(fit.hypothesis([f"{a} = {b}", f"{b} + 2 * {c}"]).joint.statistic, want, 1e-6)


@pytest.mark.filterwarnings("ignore:The errors of")
def test_more_hypotheses_than_clusters_and_the_notes():
    found = FIT.robust(cluster="g == 'a' & n > 1").hypothesis(["x", "z"])
    assert math.isnan(found.joint.p_value)
    assert "more than the covariance can test" in unwrapped(found)
    assert "clustered by" in unwrapped(found)
    assert "&lt;" in gk.lm("y ~ I(x < 0)", DATA).hypothesis("I(x < 0)TRUE").to_html()
