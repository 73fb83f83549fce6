"""A family's fit beside absorbed factors, against `glm` on dummies and a linear program."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import linprog

import glmkit as gk
from glmkit.engine.absorbed import Observations, fit_absorbed
from glmkit.errors import DataError
from glmkit.families.registry import get_family
from glmkit.linalg.absorption import Absorbed, Absorption, sum_of_effects

FAMILIES = [
    ("gaussian", "identity"),
    ("gaussian", "log"),
    ("poisson", "log"),
    ("poisson", "sqrt"),
    ("poisson", "identity"),
    ("binomial", "logit"),
    ("binomial", "probit"),
    ("binomial", "cloglog"),
    ("binomial", "cauchit"),
    ("binomial", "log"),
    ("Gamma", "inverse"),
    ("Gamma", "log"),
    ("Gamma", "identity"),
    ("inverse.gaussian", "1/mu^2"),
    ("inverse.gaussian", "log"),
]


def panel(seed, name, rows=400, size=8.0):
    random = np.random.default_rng(seed)
    a, b, x = (
        random.integers(12, size=rows),
        random.integers(5, size=rows),
        random.random((2, rows)),
    )
    mean = np.exp(0.4 * x[0] - 0.3 * x[1] + a / 30 - b / 10)
    w = random.integers(1, 4, rows).astype(float)
    y = {
        "binomial": random.binomial(w.astype(int), 0.35 * mean) / w,
        "poisson": random.poisson(size * mean).astype(float),
    }.get(name, random.gamma(20, mean / 20))
    return pd.DataFrame(
        {"y": y, "x1": x[0], "x2": x[1], "a": a, "b": b, "w": w, "o": x[0] ** 2 / 20}
    )


def observations(frame, columns=("x1", "x2")):
    factors = [Absorbed(frame.a.to_numpy(), 12), Absorbed(frame.b.to_numpy(), 5)]
    x = frame[list(columns)].to_numpy().T
    y, w, o = (frame[name].to_numpy() for name in "ywo")
    return Observations(y, x, Absorption.of(factors), w, o)


def with_dummies(frame, name, link):
    formula = "y ~ x1 + x2 + factor(a) + factor(b)"
    return gk.glm(formula, frame, family=name, link=link, weights="w", offset="o")


@pytest.mark.parametrize(("name", "link"), FAMILIES)
def test_each_family_matches_its_dummies(name, link):
    frame, family = panel(1, name), get_family(name, link)
    found, expected = fit_absorbed(family, observations(frame)), with_dummies(frame, name, link)
    assert found.converged
    assert len(found.eta) == len(frame)
    assert found.deviance == pytest.approx(expected.deviance, rel=1e-7)
    errors = expected.std_errors[["x1", "x2"]].to_numpy()
    assert_allclose(
        found.coefficients / errors, expected.coefficients[["x1", "x2"]] / errors, atol=2e-3
    )
    assert_allclose(np.sqrt(found.within.root.variances * expected.dispersion), errors, rtol=1e-3)
    # `glm` stops as early as R does, so the last digits are checked by the score equations.
    design = np.hstack([frame[["x1", "x2"]], np.eye(12)[frame.a], np.eye(5)[frame.b]])
    assert np.abs(found.scores @ design).max() < 1e-7 * np.abs(found.scores).sum()
    sums = sum_of_effects(found.rows.absorption.factors, found.effects())
    assert_allclose(sums + found.coefficients @ found.rows.x + frame.o, found.eta, atol=1e-8)


def test_columns_that_the_effects_explain_are_left_out():
    frame = panel(2, "poisson").eval("level = 1e6 + a / 7").eval("mix = x1 - 2 * x2 + b / 3")
    family = get_family("poisson", None)
    found = fit_absorbed(family, observations(frame, ["level", "x1", "x2", "mix"]))
    assert_array_equal(found.columns, [1, 2])
    assert_allclose(found.coefficients, fit_absorbed(family, observations(frame)).coefficients)
    assert fit_absorbed(family, observations(frame, [])).deviance > found.deviance


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("link", ["identity", "sqrt"])
def test_an_optimum_on_the_boundary_is_reached(link):
    frame = panel(3, "poisson", size=1.0)
    frame.loc[frame.a == 0, "y"] = 0
    found = fit_absorbed(get_family("poisson", link), observations(frame))
    assert found.converged
    assert found.on_boundary
    assert found.deviance == pytest.approx(with_dummies(frame, "poisson", link).deviance, rel=1e-6)


def separable(design, signs):
    """The rows that some direction separates, by one linear program."""
    free = np.flatnonzero(signs)
    count, width = len(free), design.shape[1]
    moves = np.hstack([-design[free] * signs[free, None], np.eye(count)])
    held = np.pad(design[signs == 0], ((0, 0), (0, count)))
    bounds = [(None, None)] * width + [(0, 1)] * count
    costs = np.repeat([0, -1], [width, count])
    solution = linprog(costs, moves, np.zeros(count), held, np.zeros(len(held)), bounds)
    found = np.zeros(len(signs), dtype=bool)
    found[free] = solution.x[width:] > 0.5
    return found


@pytest.mark.parametrize("seed", range(30))
def test_the_rows_dropped_are_those_that_can_be_separated(seed):
    random = np.random.default_rng(seed)
    family, rows = get_family(["poisson", "binomial"][seed % 2], None), 70 + 50 * (seed % 2)
    factors = [Absorbed(random.integers(count, size=rows), count) for count in (20, 12)]
    x = np.array([random.normal(size=rows), random.random(rows) < 0.04])
    y = np.minimum(random.poisson(0.6 * np.exp(x[0] / 2)), 1 if seed % 2 else 99).astype(float)
    given = Observations(y, x, Absorption.of(factors))
    design = np.hstack([x.T, *(np.eye(factor.count)[factor.codes] for factor in factors)])
    expected = separable(design, given.edges(family))
    if expected.all():
        with pytest.raises(DataError, match="No rows are left"):
            fit_absorbed(family, given, singletons=False)
        return
    found = fit_absorbed(family, given, singletons=False)
    assert found.converged
    assert_array_equal(found.singletons | found.constant | found.separated, expected)


@pytest.mark.parametrize(("name", "link"), [("poisson", "log"), ("binomial", "probit")])
def test_reusing_residuals_on_many_rows_changes_no_estimate(name, link):
    frame, family = panel(4, name), get_family(name, link)
    once = fit_absorbed(family, observations(frame))
    repeated = fit_absorbed(family, observations(pd.concat([frame] * 60)))
    assert_allclose(repeated.coefficients, once.coefficients, rtol=1e-7)
    assert_allclose(60 * repeated.within.root.variances, once.within.root.variances, rtol=1e-7)
