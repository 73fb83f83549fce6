"""Separation against a linear program over all the rows, and Firth's remedy."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, optimize, special
from simulated import assert_near, frame

import glmkit as gk
from glmkit.engine.objective import LARGE_ROWS
from glmkit.engine.problem import Problem
from glmkit.errors import BoundaryWarning, SeparationWarning

MODELS = [("binomial", link) for link in ("logit", "probit", "cloglog", "cauchit", "log")]
MODELS.append(("poisson", "log"))


def infinite(fit):
    return fit.std_errors.index[np.isinf(fit.std_errors)].tolist()


def truly_infinite(x, signs):
    """Lift as many rows as can be; the columns that the other rows leave open are infinite."""
    free, count = signs != 0, np.count_nonzero(signs)
    program = optimize.linprog(
        np.r_[np.zeros(x.shape[1]), -np.ones(count)],
        A_ub=np.c_[-x[free] * signs[free, None], np.eye(count)],
        b_ub=np.zeros(count),
        A_eq=np.c_[x[~free], np.zeros((len(x) - count, count))],
        b_eq=np.zeros(len(x) - count),
        bounds=[(None, None)] * x.shape[1] + [(0, 1)] * count,
    )
    free[free] = program.x[x.shape[1] :] > 0.5
    return np.abs(linalg.null_space(x * ~free[:, None], 1e-10)).max(axis=1, initial=0) > 1e-8


@pytest.mark.parametrize("seed", range(90))
def test_the_infinite_coefficients_are_those_of_a_full_program(seed):
    random, (family, link) = np.random.default_rng(seed), MODELS[seed % len(MODELS)]
    data = frame(random.integers(12, 45), seed).assign(k=lambda d: d.z.round())
    chance = special.expit(random.choice([1, 4]) * (data.k + data.w - 2))
    y = random.binomial(1 if family == "binomial" else 3, chance)
    terms = random.choice(["x", "k + w", "k + w + I(k - w)", "g", "a * k", "year"], 2)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        formula, weights = "y ~ " + " + ".join(terms), "w" if seed % 5 == 0 else None
        fit = gk.glm(formula, data.assign(y=y), family, link=link, weights=weights)
    x = fit.model_matrix()[fit.coefficients.dropna().index]
    signs = np.where(y == 0, -1, link != "log")
    want = x.columns[truly_infinite((x / x.abs().max()).to_numpy(), signs)].tolist()
    assert infinite(fit) == want
    assert {w.category for w in caught} - {BoundaryWarning} == (
        {SeparationWarning} if want else set()
    )


@pytest.mark.filterwarnings("ignore::glmkit.errors.BoundaryWarning")
@pytest.mark.parametrize("terms", ["year + x + g", "a * g + year - 1"])
@pytest.mark.parametrize("seed", range(6))
def test_a_separated_baseline_under_the_log_link(terms, seed):
    data = frame(40, seed).assign(hit=lambda d: (d.g != "a") & (d.z > -0.5))
    with pytest.warns(SeparationWarning):
        fit = gk.glm(f"hit ~ {terms}", data, "binomial", link="log", weights="100 * w")
    x = fit.model_matrix()[fit.coefficients.dropna().index]
    want = truly_infinite((x / x.abs().max()).to_numpy(), data.hit.to_numpy() - 1)
    assert infinite(fit) == x.columns[want].tolist()


@pytest.mark.parametrize("rows", [400, LARGE_ROWS])
@pytest.mark.parametrize(("family", "link"), MODELS)
def test_the_other_coefficients_are_those_of_the_other_rows(rows, family, link):
    data = frame(rows).assign(hit=lambda d: d.hit * (d.g != "c"))
    with pytest.warns(SeparationWarning, match="estimates of gc are infinite"):
        fit = gk.glm("hit ~ a + g", data, family, link=link)
    rest = gk.glm("hit ~ a + g", data[data.g != "c"], family, link=link)
    assert_near(fit.coefficients.drop("gc"), rest.coefficients, rest.std_errors)
    assert_allclose(fit.std_errors.drop("gc"), rest.std_errors, rtol=1e-3)
    assert fit.deviance == pytest.approx(rest.deviance)
    assert np.isnan(fit.coef_table().loc["gc"].iloc[-1])


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
def test_a_rare_column_is_caught_in_any_unit(size):
    data = frame(LARGE_ROWS).assign(rare=0.0)
    data.loc[51:53, ["rare", "hit"]] = size, 1
    with pytest.warns(SeparationWarning):
        assert infinite(gk.glm("hit ~ x + rare", data, "binomial")) == ["rare"]


@pytest.mark.parametrize(("level", "count"), [(7, 1), (0, 200)], ids=["other", "baseline"])
def test_a_rare_separated_level_costs_few_passes(monkeypatch, level, count):
    data, passes, evaluate = frame(2 * LARGE_ROWS), [], Problem.evaluate
    codes = np.resize(np.delete(np.arange(200), level), len(data))
    codes[:4] = level
    monkeypatch.setattr(Problem, "evaluate", lambda *a, **k: passes.append(1) or evaluate(*a, **k))
    data = data.assign(shop=pd.Categorical(codes))
    data.loc[:3, "hit"] = [0, 1, 0, 1]
    gk.glm("hit ~ x + shop", data, "binomial")
    ordinary = len(passes)
    data.loc[:3, "hit"] = 0
    with pytest.warns(SeparationWarning):
        assert len(infinite(gk.glm("hit ~ x + shop", data, "binomial"))) == count
    assert len(passes) - ordinary <= 2 * ordinary


@pytest.mark.parametrize("gap", [1e-3, 1e-6, 1e-9])
def test_a_narrow_gap_is_separation(gap):
    x = np.r_[np.arange(20.0), 9 - gap]
    with pytest.warns(SeparationWarning):
        assert len(infinite(gk.glm("y ~ x", {"x": x, "y": x >= 9}, "binomial"))) == 2
    data = {"x": np.r_[x, 0, 0], "a": np.r_[x * 0 + 1, 0, 0], "y": np.r_[x >= 9, 0, 1]}
    with pytest.warns(SeparationWarning):
        assert infinite(gk.glm("y ~ x + a", data, "binomial")) == ["x", "a"]


@pytest.mark.parametrize("overlap", [1e-3, 1e-6])
def test_a_narrow_overlap_is_not(overlap):
    x = np.arange(20.0)
    fit = gk.glm("y ~ x", {"x": np.r_[x, 9 + overlap], "y": np.r_[x >= 9, 0]}, "binomial")
    assert not infinite(fit)


def test_vanishing_weights_do_not_hide_aliasing():
    data = {
        "g": list("prqrrqqrsqsrqr"),
        "k": [1, 0, 0, 1, 2, 0, 1, 2, 0, 1, 1, 0, 1, 0],
        "y": [0, 0, 0, 0, 0, 1, 0, 1, 1, 0, 1, 1, 0, 0],
    }
    with pytest.warns(SeparationWarning):
        fit = gk.glm("y ~ g * k", data, "binomial", link="cauchit")
    assert fit.coefficients.index[fit.coefficients.isna()].tolist() == ["gs:k"]


def test_separation_beside_a_boundary():
    data = {"g": list("aaaabbbccc"), "y": [0, 1, 0, 0, 0, 0, 0, 1, 1, 1]}
    with pytest.warns(SeparationWarning), pytest.warns(BoundaryWarning):
        fit = gk.glm("y ~ g", data, "binomial", link="log")
    assert fit.converged
    assert fit.iterations < 200
    assert infinite(fit) == ["gb"]
    assert_allclose(fit.fitted_values, np.repeat([0.25, 0, 1], [4, 3, 3]), atol=1e-6)


@pytest.mark.parametrize("rows", [60, LARGE_ROWS])
def test_firth_adds_a_half_to_each_cell_of_a_saturated_logit(rows):
    data = frame(rows).assign(hit=lambda d: d.hit * (d.g != "c"))
    fit = gk.glm("hit ~ g - 1", data, "binomial", method="firth")
    cells = data.groupby("g").hit
    want = special.logit((cells.sum() + 0.5) / (cells.size() + 1))
    assert_near(fit.coefficients, want, fit.std_errors)


def test_firth_probit_maximises_the_penalised_likelihood():
    data = frame(30).assign(hit=lambda d: d.x > 0)
    fit = gk.glm("hit ~ x + z", data, "binomial", link="probit", method="firth", weights="w")
    x, weights = np.asarray(fit.model_matrix()), data.w.to_numpy()

    def loss(coefficients):
        eta = x @ coefficients
        working = np.exp(-(eta**2) - special.log_ndtr(eta) - special.log_ndtr(-eta))
        loglik = weights @ special.log_ndtr(np.where(data.hit, eta, -eta))
        return -loglik - np.linalg.slogdet(x.T * weights * working @ x)[1] / 2

    assert_near(fit.coefficients, optimize.minimize(loss, np.zeros(3)).x, fit.std_errors)


def with_light_rows():
    """Rare events, and a level of four rows that weigh next to nothing."""
    rng, rows = np.random.default_rng(0), 60_000
    data = pd.DataFrame({"x": rng.integers(0, 2, rows), "light": 0, "none": 0, "w": 1.0})
    data["y"] = 1.0 * (rng.random(rows) < 0.0003 + 0.002 * data.x)
    data.loc[1:4, ["x", "light", "w"]], data.loc[1:4, "y"] = [0, 1, 1e-5], [1, 0, 1, 0]
    data.loc[5:7, ["none", "y"]] = [1, 0]
    return data


@pytest.mark.filterwarnings("ignore:Separation. the estimates of (none|factor.none.1) are")
@pytest.mark.filterwarnings("ignore::glmkit.NonIntegerWarning")
@pytest.mark.parametrize(("link", "inverse"), [("logit", special.logit), ("probit", special.ndtri)])
@pytest.mark.parametrize("beside", ["", "+ none", "+ factor(none)"])
def test_light_rows_that_a_step_overshoots_are_not_separated(link, inverse, beside):
    data = with_light_rows()
    fit = gk.glm(f"y ~ x + light {beside}", data, "binomial", link=link, weights="w")
    rate = data.query("x == 0 and light == 0" + " and none == 0" * bool(beside)).y.mean()
    assert fit.converged
    assert len(infinite(fit)) == bool(beside)
    assert_near(fit.coefficients["light"], -inverse(rate), fit.std_errors["light"])


def test_light_rows_are_not_separated_in_multinom_either():
    fit = gk.multinom("y ~ x + light", with_light_rows(), weights="w")
    assert_allclose(fit.predict({"x": 0, "light": 1}, type="probs"), 0.5, 1e-3)
