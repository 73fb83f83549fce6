"""The criteria of mixed models, the search for their optimum, and their profiles."""

import numpy as np
import pandas as pd
import pytest
from oracle import assert_close, reference
from scipy import special, stats

import glmkit as gk

R = reference("mixed_search")
DATA = pd.DataFrame(R["data"])

pytestmark = pytest.mark.filterwarnings("ignore::glmkit.GlmkitWarning")


def optimum(fit):
    return fit._likelihood.search.optimum


def many_levels():
    """Enough of them for the sparse factor, nested and crossed."""
    rng = np.random.default_rng(0)
    g, h, x = rng.integers(120, size=400), rng.integers(7, size=400), rng.normal(size=400)
    effects = rng.normal(size=(4, 120))
    y = (
        effects[0, g]
        + effects[1, g] * x
        + effects[2, g // 2]
        + effects[3, h]
        + rng.normal(size=400)
    )
    return pd.DataFrame({"g": g, "h": h, "top": g // 2, "x": x, "y": y, "w": 1 + rng.random(400)})


@pytest.mark.parametrize("reml", [True, False])
def test_the_linear_criterion_is_the_dense_formula(reml):
    data = many_levels()
    fit = gk.lmer("y ~ x + (x | g) + (1 | top) + (1 | h)", data, weights="w", reml=reml)
    found, x = optimum(fit), np.column_stack([np.ones(400), data.x])
    v = np.diag(found.unit / data.w.to_numpy())
    for name, root in zip(("g", "top", "h"), found.roots, strict=True):
        z, codes = x[:, : len(root)] @ root, data[name].to_numpy()
        v += (codes[:, None] == codes) * (z @ z.T)
    information = x.T @ np.linalg.solve(v, x)
    expected = -2 * stats.multivariate_normal(x @ fit.coefficients, v).logpdf(data.y)
    expected += reml * np.linalg.slogdet(information / (2 * np.pi))[1]
    assert -2 * fit.loglik == pytest.approx(expected, abs=1e-6)
    assert_close(fit.std_errors, np.sqrt(np.linalg.inv(information).diagonal()))


def test_quadrature_gives_the_integral():
    fit = gk.glmer("hit ~ x + (1 | g)", DATA, "binomial", quadrature=25)
    grid, (intercept, slope) = np.linspace(-8, 8, 801), fit.coefficients
    eta = (intercept + slope * DATA.x.to_numpy())[:, None] + optimum(fit).roots[0].item() * grid
    logs = pd.DataFrame(special.log_expit(eta * (2 * DATA[["hit"]].to_numpy() - 1)))
    integrals = np.exp(logs.groupby(DATA.g).sum()) @ stats.norm.pdf(grid) * 0.02
    assert fit.loglik == pytest.approx(np.log(integrals).sum(), abs=1e-7)


FITS = {
    "reml": lambda: gk.lmer("y ~ x + (x | g) + (1 | top) + (1 | h)", many_levels()),
    "logit": lambda: gk.glmer("hit ~ x + (x | g) + (1 | h)", DATA, "binomial"),
    "cauchit": lambda: gk.glmer("hit ~ x + (1 | g)", DATA, "binomial", link="cauchit"),
    "nodes": lambda: gk.glmer("hit ~ x + (1 | g)", DATA, "binomial", link="probit", quadrature=5),
    "sqrt": lambda: gk.glmer("I(count + 2) ~ x + (1 | g)", DATA, "poisson", link="sqrt"),
    "gamma": lambda: gk.glmer("exp(y / 3) ~ x + (x | g)", DATA, "Gamma", link="log"),
    "theta": lambda: gk.glmer_nb("I(count^2) ~ x + (1 | g)", DATA),
}


@pytest.mark.parametrize("name", FITS)
def test_the_gradient_is_the_criterions(name):
    found = optimum(FITS[name]())
    criterion, packing = found.criterion, found.criterion.structure.packing
    at = 0.9 * found.point.parameters + 0.05
    at[: packing.size] += packing.pack([np.eye(term.width) for term in found.terms])
    steps = 1e-4 * np.eye(len(at))
    slopes = [(criterion(at + step).value - criterion(at - step).value) / 2e-4 for step in steps]
    assert_close(criterion(at).gradient, slopes, rtol=1e-4, atol=2e-5)


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("slopes", lambda: gk.lmer("y ~ x + (x | g)", DATA)),
        ("zero", lambda: gk.lmer("y ~ x + (1 | g) + (1 | h)", DATA)),
        ("logit", lambda: gk.glmer("hit ~ x + (1 | g)", DATA, "binomial")),
    ],
)
def test_profile_limits_are_those_of_refits(name, fit):
    found, limits = optimum(fit()), np.array(R[name]["limits"])
    assert found.point.value == pytest.approx(R[name]["criterion"], abs=1e-5)
    assert_close(found.component_limits(0.95), limits[:-2], atol=1e-3)
    assert_close(found.coefficient_limits(np.arange(2), 0.95), limits[-2:], atol=1e-3)


def test_a_long_thin_covariance_is_followed_to_its_optimum():
    fit = gk.lmer("thin ~ x + (x | g)", DATA)
    assert fit.converged
    assert R["thin"] - 0.01 < -2 * fit.loglik < R["thin"] + 1e-5


def test_no_result_depends_on_what_was_asked_first():
    first, second = (optimum(FITS["gamma"]()) for _ in range(2))
    modes, factor = first.modes[0].values, first.covariance().factor
    second.coefficient_limits(np.arange(1), 0.9)
    assert (second.covariance().factor == factor).all()
    assert (second.modes[0].values == modes).all()


def test_counts_without_overdispersion_give_the_poisson_fit():
    data = DATA.assign(count=np.round(np.exp(1 + DATA.x / 3 + DATA.g / 9)))
    fit = gk.glmer_nb("count ~ x + (1 | g)", data)
    poisson = gk.glmer("count ~ x + (1 | g)", data, "poisson")
    assert fit.theta == np.inf == optimum(fit).component_limits(0.95)[-1, 1]
    assert_close(fit.coefficients, poisson.coefficients, rtol=1e-5)
    assert_close(fit.std_errors, poisson.std_errors, rtol=1e-4)


def test_a_residual_variance_of_zero_is_not_called_an_optimum():
    assert not gk.lmer("I(x + sqrt(g)) ~ x + (1 | g)", DATA).converged


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ factor(g) + (1 | g)", r"nothing for \(1 \| g\) to explain"),
        ("y ~ factor(g) + (x | g)", r"nothing for \(x \| g\) to explain"),
        ("y ~ x + (1 | g) + (1 | same)", "describe the same variation"),
    ],
)
def test_a_variance_that_cannot_be_identified_is_refused(formula, message):
    with pytest.raises(gk.DataError, match=message):
        gk.lmer(formula, DATA.assign(same=-DATA.g))


def test_terms_that_overlap_are_named():
    with pytest.warns(gk.GlmkitWarning, match=r"\(1 \| g\), \(x \| g\) overlap"):
        gk.lmer("y ~ x + (1 | g) + (x | g)", DATA)


def test_levels_whose_responses_never_vary_are_reported():
    with pytest.warns(gk.SeparationWarning, match="never varies within a level of g"):
        gk.glmer("I(g > 5) ~ x + (1 | g)", DATA, "binomial")


def test_errors_of_many_coefficients_are_those_of_the_whole_hessian():
    """Copies of the data with their own coefficients share only the variance."""
    rng, g = np.random.default_rng(0), np.arange(120) // 2
    x = rng.normal(size=120)
    one = pd.DataFrame(
        {"x": x, "g": g, "y": rng.logistic(size=120) < x + 2 * rng.normal(size=60)[g]}
    )

    def error_of_a_difference(copies):
        data = pd.concat([one.assign(copy=f"c{at:02}") for at in range(copies)], ignore_index=True)
        return gk.glmer("y ~ copy * x + (1 | copy:g)", data, "binomial").std_errors["copyc01:x"]

    assert_close(error_of_a_difference(55), error_of_a_difference(2), 1e-3)
