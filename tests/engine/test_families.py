"""One contract for every link and family in the registry."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import glmkit as gk
from glmkit.families import get_family, negative_binomial, quasi, registry, tweedie

LINKS = list(registry.LINKS.values())
FAMILIES = [*registry.FAMILIES.values(), negative_binomial(2.5), *map(tweedie, (0, 1, 1.5, 2, 3))]
FAMILIES += [quasi("log", variance) for variance in ("constant", "mu(1-mu)", "mu", "mu^2", "mu^3")]
PAIRS = [get_family(family, link) for family in FAMILIES for link in LINKS]
MEANS = np.array([0.05, 0.3, 0.5, 0.7, 0.9])  # valid under every family and link
RESPONSES = np.array([0.4, 0.1, 0.8, 0.6, 0.95])


def slope(function, at):
    nudge = 1e-6 * (np.abs(at) + 0.01)
    return (function(at + nudge) - function(at - nudge)) / (2 * nudge)


@pytest.mark.parametrize("link", LINKS, ids=repr)
def test_link(link):
    eta = link.link(MEANS)
    assert_allclose(link.inverse(eta), MEANS, rtol=1e-13)
    assert_allclose(link.derivative(eta), slope(link.inverse, eta), rtol=1e-6)


@pytest.mark.parametrize("family", PAIRS, ids=repr)
def test_terms_are_the_deviance_and_its_derivatives(family):
    eta = family.link.link(MEANS)
    responses = [RESPONSES, *(np.full(5, end) for end in family.means if family.closed)]
    for y in (y for y in responses if np.isfinite(y).all()):
        with np.errstate(all="ignore"):
            deviance, score, weight = family.terms(y, eta)
            assert_allclose(deviance, family.deviance(y, MEANS), rtol=1e-10)
        halved = (
            slope(lambda at, y=y: family.terms(y, at).deviance + family.clipped(y, at), eta) / 2
        )
        assert_allclose(score, -halved, rtol=1e-5, atol=1e-7)
    # Where the response is the mean, the actual curvature is the expected one.
    curvature = -slope(lambda at: family.terms(MEANS, at).score, eta)
    assert_allclose(1 if weight is None else weight, curvature, rtol=1e-5)
    assert_allclose(family.terms(MEANS, eta).deviance, 0, atol=1e-13)
    assert family.eta_range[0] < eta.min() < eta.max() < family.eta_range[1]
    assert repr(pickle.loads(pickle.dumps(family))) == repr(family)


# A probability link on counts makes no sense, and has no tails worth keeping.
SEPARABLE = [f for f in PAIRS if f.closed and f.edges and f.mean_range == f.means]


@pytest.mark.parametrize("family", SEPARABLE, ids=repr)
def test_far_tails_are_finite(family):
    for edge in family.edges:
        eta = edge.sign * np.array([40.0, 300, 800, 1e6])
        for y in (edge.mean, 0.5):
            with np.errstate(all="ignore"):
                deviance, score, weight = family.terms(np.full(4, y), eta)
            assert np.isfinite([deviance, score, weight]).all()
            assert (weight >= 0).all()
            assert (np.diff(deviance) * (1 if y == 0.5 else -1) >= -1e-12).all()


@pytest.mark.parametrize(
    ("link", "law"),
    [
        ("logit", stats.logistic),
        ("probit", stats.norm),
        ("cauchit", stats.cauchy),
        ("cloglog", stats.gumbel_l),
    ],
)
def test_binomial_tails_keep_their_digits(link, law):
    family, eta = get_family("binomial", link), np.array([-200.0, -30, -8, 3, 30, 200])
    with np.errstate(all="ignore"):
        hits, misses = (family.terms(np.full(6, y), eta).deviance for y in (1.0, 0.0))
    assert_allclose(hits, -2 * law.logcdf(eta), rtol=1e-10)
    assert_allclose(misses, -2 * law.logsf(eta), rtol=1e-10)


@pytest.mark.parametrize(
    ("family", "density"),
    [
        ("gaussian", lambda y, mu: stats.norm.logpdf(y, mu, 0.5)),
        ("poisson", stats.poisson.logpmf),
        ("Gamma", lambda y, mu: stats.gamma.logpdf(y, 4, scale=mu / 4)),
        ("inverse.gaussian", lambda y, mu: stats.invgauss.logpdf(y, mu / 4, scale=4)),
        (negative_binomial(3), lambda y, mu: stats.nbinom.logpmf(y, 3, 3 / (3 + mu))),
    ],
)
def test_densities(family, density):
    y = np.arange(1.0, 6)
    assert_allclose(get_family(family).log_density(y, 4 * MEANS, 0.25), density(y, 4 * MEANS))


def test_a_registered_link_fits_as_its_built_in_twin(monkeypatch):
    monkeypatch.setattr(registry, "LINKS", dict(registry.LINKS))
    gk.families.register(
        gk.families.Link("normal", stats.norm.ppf, stats.norm.cdf, stats.norm.pdf, (0, 1))
    )
    cars = gk.dataset("mtcars")
    ours, twin = (gk.glm("am ~ wt", cars, "binomial", link=name) for name in ("normal", "probit"))
    assert_allclose(ours.coef_table(), twin.coef_table(), rtol=1e-8)


def test_names():
    assert get_family("Inverse_Gaussian") is get_family("inverse.gaussian")
    with pytest.raises(gk.GlmkitError, match="Did you mean 'poisson'"):
        get_family("poison")
    with pytest.raises(gk.GlmkitError, match="built in"):
        gk.families.register(gk.families.get_link("log"))
