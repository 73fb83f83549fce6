"""The search for several strengths, against Laplace's approximation written out in full."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import glmkit as gk
from glmkit.engine.evidence import choose_strengths
from glmkit.engine.fitting import problem_of
from glmkit.engine.penalty import Penalty
from glmkit.families import get_family
from glmkit.models.additive.shape import choose_with_shape
from glmkit.sources.source import MemorySource

# The family, and the log density of y at a linear predictor and a dispersion.
MODELS = {
    "y": (get_family("gaussian"), lambda y, eta, s: stats.norm.logpdf(y, eta, s**0.5)),
    "hit": (
        get_family("binomial", "probit"),
        lambda y, eta, _: special.log_ndtr((2 * y - 1) * eta),
    ),
    "count": (get_family("poisson"), lambda y, eta, _: stats.poisson.logpmf(y, np.exp(eta))),
    "amount": (
        get_family("Gamma", "log"),
        lambda y, eta, s: stats.gamma.logpdf(y, 1 / s, scale=s * np.exp(eta)),
    ),
    # Some rows of this one have a negative curvature.
    "size": (
        get_family("gaussian", "log"),
        lambda y, eta, s: stats.norm.logpdf(y, np.exp(eta), s**0.5),
    ),
}


def simulated(rows, levels=8):
    random = np.random.default_rng(1)
    g, (x, z) = np.arange(rows) % levels, random.normal(size=(2, rows))
    eta = 0.3 * z + random.normal(0, 0.6, levels)[g] + x * random.normal(0, 0.5, levels)[g]
    columns = {"g": [f"g{code:04}" for code in g], "x": x, "z": z}
    return pd.DataFrame(columns).assign(
        y=eta + random.normal(size=rows),
        hit=1.0 * (random.normal(size=rows) < eta),
        count=random.poisson(np.exp(eta) * random.gamma(3, 1 / 3, rows)),
        amount=random.gamma(2, np.exp(eta) / 2),
        size=np.abs(np.exp(eta) + random.normal(size=rows)),
    )


def posed(data, response, family=None, terms="z + g + g:x", overlap=0.0):
    """One strength for the levels and one for their slopes, which may reach the levels too."""
    fit = gk.ridge(f"{response} ~ {terms}", data, 1)
    names = fit.coefficients.index
    slopes = names.str.contains(":")
    levels = names.str.startswith("g") & ~slopes
    shapes = np.array([levels, slopes + overlap * levels * np.arange(len(names))], float)
    return problem_of(fit._data, family or MODELS[response][0]), Penalty(shapes), fit


def laplace(x, y, density, penalties, dispersion, coef):
    """-2 log of the marginal likelihood, and the mode."""
    precisions, nudge = penalties / dispersion, 1e-3
    for _ in range(4):
        below, at, above = (density(y, x @ coef + k * nudge, dispersion) for k in (-1, 0, 1))
        hessian = x.T * ((2 * at - below - above) / nudge**2) @ x + np.diag(precisions)
        loss = precisions @ coef**2 - 2 * at.sum() + np.linalg.slogdet(hessian / (2 * np.pi))[1]
        gradient = x.T @ (above - below) / (2 * nudge) - precisions * coef
        coef = coef + np.linalg.solve(hessian, gradient)
    return loss - np.log(precisions[penalties > 0] / (2 * np.pi)).sum(), coef


def derivatives(function, size, nudge=0.02):
    steps = nudge * np.eye(size)
    gradient = [(function(a) - function(-a)) / (2 * nudge) for a in steps]
    corners = [
        [function(a + b) - function(a - b) - function(b - a) + function(-a - b) for a in steps]
        for b in steps
    ]
    return np.array(gradient), np.array(corners) / (2 * nudge) ** 2


@pytest.mark.parametrize("response", MODELS)
def test_the_criterion_and_its_derivatives(response):
    data, (family, density) = simulated(120), MODELS[response]
    problem, penalty, fit = posed(data, response, overlap=0.02)
    choice, x = choose_strengths(problem, penalty), fit.model_matrix().to_numpy()

    def at(move):
        """The last of the moves is the dispersion's."""
        penalties = penalty.at(choice.strengths * np.exp(move[:2]))
        dispersion = choice.dispersion * np.exp(sum(move[2:]))
        return laplace(x, data[response].to_numpy(), density, penalties, dispersion, choice.coef)

    gradient, hessian = derivatives(lambda move: at(move)[0], 2 + (family.dispersion is None))
    assert choice.converged
    assert_allclose(choice.criterion, at([0, 0])[0], atol=1e-4)
    assert np.abs(np.linalg.solve(hessian, gradient)).max() < 2e-3
    assert_allclose(np.linalg.inv(choice.hessian), np.linalg.inv(hessian)[:2, :2], 5e-3, 1e-3)
    assert_allclose(choice.slopes, derivatives(lambda move: at(move)[1], 2)[0], atol=2e-4)


def test_theta_is_chosen_by_the_same_criterion():
    data = simulated(150)
    problem, penalty, fit = posed(data, "count", gk.families.negative_binomial(1))
    problem, choice, _ = choose_with_shape(problem, penalty)

    def loss(move):
        theta = problem.family.parameter * np.exp(move[2])

        def density(y, eta, _):
            return stats.nbinom.logpmf(y, theta, theta / (theta + np.exp(eta)))

        penalties, x = penalty.at(choice.strengths * np.exp(move[:2])), fit.model_matrix()
        return laplace(x.to_numpy(), data["count"].to_numpy(), density, penalties, 1, choice.coef)[
            0
        ]

    gradient, hessian = derivatives(loss, 3)
    assert np.abs(np.linalg.solve(hessian, gradient)).max() < 2e-3


def test_random_slopes_on_many_levels_are_a_mixed_model():
    data = simulated(6000, levels=1000)
    problem, penalty, _ = posed(data, "y")
    choice, mixed = choose_strengths(problem, penalty), gk.lmer("y ~ z + (x || g)", data)
    assert_allclose(choice.criterion, -2 * mixed.loglik, atol=1e-4)
    assert_allclose(choice.dispersion, mixed.sigma**2, rtol=1e-4)


def test_given_strengths_and_aliased_columns():
    data = simulated(120)
    problem, penalty, _ = posed(data, "count")
    both = choose_strengths(problem, penalty)
    one = choose_strengths(problem, penalty, np.array([both.strengths[0], np.nan]))
    neither = choose_strengths(problem, penalty, both.strengths)
    aliased = choose_strengths(*posed(data, "count", terms="z + I(2 * z) + g + g:x")[:2])
    for other in (one, neither, aliased):
        assert_allclose(other.strengths, both.strengths, rtol=1e-3)
        assert_allclose(other.criterion, both.criterion, atol=1e-5)
    assert (one.hessian.shape, neither.hessian.shape) == ((1, 1), (0, 0))


def test_a_strength_runs_to_infinity():
    data = simulated(120)
    data["y"] -= gk.lm("y ~ z + g * x", data).predict() - data.groupby("g").y.transform("mean")
    problem, penalty, fit = posed(data, "y")
    choice, slopes = choose_strengths(problem, penalty), penalty.shapes[1] > 0
    x, y = fit.model_matrix().to_numpy()[:, ~slopes], data.y.to_numpy()

    def without_slopes(logs):
        penalties = np.exp(logs[0]) * penalty.shapes[0, ~slopes]
        return laplace(x, y, MODELS["y"][1], penalties, np.exp(logs[1]), choice.coef[~slopes])[0]

    assert choice.converged and np.abs(choice.coef[slopes]).max() < 1e-5
    best = optimize.minimize(without_slopes, [0, 0], method="Nelder-Mead").fun
    assert_allclose(choice.criterion, best, atol=1e-4)


@pytest.mark.parametrize(("response", "most"), [("y", 1), ("hit", 3)])
def test_many_rows_take_few_passes_and_may_stream(monkeypatch, response, most):
    data, passes, reduce = simulated(40_000), [], MemorySource.reduce
    streamed = choose_strengths(*posed(pl.from_pandas(data).lazy(), response)[:2])
    problem, penalty, _ = posed(data, response)

    def counted(source, *arguments):
        passes.append(source is problem.source)
        return reduce(source, *arguments)

    monkeypatch.setattr(MemorySource, "reduce", counted)
    choice = choose_strengths(problem, penalty)
    assert sum(passes) <= most
    for other in (streamed, choose_strengths(problem, penalty, near=choice)):
        assert_allclose(other.strengths, choice.strengths, rtol=1e-3)
