"""Marginal means taken back through links and transformations of the response."""

import numpy as np
import pytest
from oracle import assert_close
from scipy import optimize

import glmkit as gk
from glmkit.errors import OptionError

DATA = gk.dataset("warpbreaks").assign(y=lambda d: d["breaks"], n=np.arange(100, 154))


def means(fit, pairwise=False, scale="response"):
    return fit.emmeans("tension", pairwise, type=scale).to_frame()


@pytest.mark.parametrize(
    ("left", "family", "link", "want"),
    [
        ("scale(y)", "gaussian", None, [36.3888889, 2.80027923, 30.7670937, 42.010684]),
        ("2 * log(y)", "gaussian", None, [33.1208126, 3.08018548, 27.4800314, 39.9194677]),
        ("asin(sqrt(y / 100))", "gaussian", None, [35.782533, 2.94776935, 29.9878658, 41.7936119]),
        ("sqrt(y)", "Gamma", "log", [34.7258319, 3.23794093, 28.7975612, 41.8744975]),
    ],
)
def test_means_match_emmeans(left, family, link, want):
    assert_close(
        means(gk.glm(f"{left} ~ tension", DATA, family, link=link)).iloc[0, :4], want, 1e-5
    )


@pytest.mark.parametrize(
    ("left", "function"),
    [
        ("1 / y", lambda y: 1 / y),
        ("-1 / sqrt(y)", lambda y: -(y**-0.5)),
        ("I((y^0.3 - 1) / 0.3)", lambda y: (y**0.3 - 1) / 0.3),
        ("log(100 - y, 3)", lambda y: np.log(100 - y) / np.log(3)),
        ("log(y / (100 - y))", lambda y: np.log(y / (100 - y))),
        ("I((-y)^2)", np.square),
        ("I(0.9^y)", lambda y: 0.9**y),
        ("acos(np.tanh(y / 50))", lambda y: np.arccos(np.tanh(y / 50))),
        ("log1p(y / sd(y))", lambda y: np.log1p(y / DATA["y"].std())),
    ],
)
def test_any_chain_is_undone(left, function):
    fit = gk.lm(f"{left} ~ tension", DATA)
    estimate, error, *ends = means(fit, scale="link").iloc[0, :4]
    y, *ends = (optimize.brentq(lambda y, v=v: function(y) - v, 1, 99) for v in (estimate, *ends))
    slope = (function(y + 1e-5) - function(y - 1e-5)) / 2e-5
    assert_close(means(fit).iloc[0, :4], [y, error / abs(slope), *sorted(ends)], 1e-6)


@pytest.mark.parametrize(
    ("left", "plain"),
    [
        ("scale(y)", "y"),
        ("I(3 - 2 * y)", "y"),
        ("-2 * log10(y)", "log(y)"),
        ("scale(log(5 / sqrt(y)))", "log(y)"),
        ("log(y / (100 - y))", "qlogis(y / 100)"),
    ],
)
def test_pairs_do_not_depend_on_how_the_scale_is_written(left, plain):
    got, want = (means(gk.lm(f"{side} ~ tension", DATA), True) for side in (left, plain))
    assert list(got.index) == list(want.index)
    assert_close(got, want, 1e-6)


def test_pairs_are_ratios_only_where_the_means_have_one():
    fit = gk.glm("sqrt(y) ~ tension", DATA, "Gamma", link="log")
    low, medium, _ = means(fit)["estimate"]
    assert_close(means(fit, True).loc["L / M", "estimate"], low / medium)
    shifted = gk.lm("log(y + 1) ~ tension", DATA)
    assert_close(means(shifted, True), means(shifted, True, "link"))
    assert "scale of log(y + 1)" in str(shifted.emmeans("tension", True, type="response"))


def test_an_inverse_has_a_range():
    data = {"x": [1, 2, 3, 4, 5], "y": [9.0, 3, 2, 0.1, 0.1]}
    root = gk.lm("sqrt(y) ~ x", data).emmeans("x", at={"x": [4.5, 9]}, type="response").to_frame()
    assert root["conf_low"].iloc[0] == 0 < root["estimate"].iloc[0]
    assert root.iloc[1, :4].isna().all()
    for fit, x in (gk.lm("1 / y ~ x", data), 2), (gk.glm("y ~ x", data, link="inverse"), 0.7):
        row = fit.emmeans("x", at={"x": x}, type="response").to_frame().iloc[0]
        assert 0 < row["conf_low"] < row["estimate"] < row["conf_high"] == np.inf


def test_what_makes_a_response_is_not_undone():
    made = DATA.assign(rate=DATA["y"] / DATA["n"], many=DATA["y"] > 30)
    for left, column in ("log(y / n)", "log(rate)"), ("ifelse(y > 30, 1, 0)", "many"):
        assert_close(*(means(gk.lm(f"{side} ~ tension", made)) for side in (left, column)))


@pytest.mark.parametrize(
    "left", ["rank(y)", "abs(y - 30)", "I((y - 30)^2)", "sin(y)", "own(y)", "log(floor(y / 3))"]
)
def test_what_has_no_inverse_is_refused(left):
    fit = gk.lm(f"{left} ~ tension", DATA, context={"own": np.log})
    with pytest.raises(OptionError, match="cannot undo"):
        means(fit)
    assert "Results are on the scale of" in str(fit.emmeans("tension"))


@pytest.mark.parametrize("left", ["log(DATA$y)", 'sqrt(DATA[["y"]])', "DATA$y", "DATA$y / DATA$n"])
def test_a_column_named_with_its_frame_is_a_column(left):
    plain = left.replace("DATA$", "").replace('DATA[["y"]]', "y")
    want = means(gk.lm(f"{plain} ~ tension", DATA))
    assert_close(means(gk.lm(f"{left} ~ tension", DATA)), want)
