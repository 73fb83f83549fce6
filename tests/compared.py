"""The fits of reference/comparisons.R, and data for the tests that compare models."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
from oracle import assert_close, reference

import glmkit as gk
from glmkit.sources.source import Source, add

CASES = reference("comparisons")
MTCARS, AIR = gk.dataset("mtcars"), gk.dataset("airquality")
FITS = {
    "unbalanced": lambda: gk.lm("mpg ~ wt * factor(cyl) + factor(am) * factor(cyl)", MTCARS),
    "weighted": lambda: gk.lm("Ozone ~ Solar.R + Wind + Temp + offset(Month)", AIR, weights="Day"),
    "aliased": lambda: gk.lm("mpg ~ wt + hp + I(wt + hp) + qsec", MTCARS),
    "origin": lambda: gk.lm("mpg ~ factor(cyl) + wt - 1", MTCARS),
    "rates": lambda: gk.glm("carb ~ wt + factor(cyl) + offset(log(gear))", MTCARS, "poisson"),
    "trials": lambda: gk.glm(
        "cbind(ncases, ncontrols) ~ alcgp + tobgp", gk.dataset("esoph"), "binomial", link="probit"
    ),
    "quasi": lambda: gk.glm("breaks ~ wool * tension", gk.dataset("warpbreaks"), "quasipoisson"),
    "gamma": lambda: gk.glm(
        "Volume ~ log(Girth) + Height", gk.dataset("trees"), "Gamma", link="log"
    ),
    "nb": lambda: gk.glm_nb("breaks ~ wool + tension", gk.dataset("warpbreaks")),
}


def cases(*calls):
    return [name for name in CASES if any(call in name for call in calls)]


def run(case):
    name, _, expression = case.partition(": ")
    return eval(expression, {"gk": gk, "m": FITS[name]()})


def lines(text):
    return [line.rstrip() for line in str(text).splitlines()]


def assert_as_in_r(frame, case, rtol):
    assert list(frame.index) == CASES[case]["rows"]
    assert list(frame.columns) == CASES[case]["columns"]
    assert_close(frame, CASES[case]["values"], rtol, atol=1e-9)


def simulated(rows, levels=50):
    """Responses of each kind, with `year` far from zero and `group` wide enough to be coded."""
    rng = np.random.default_rng(rows)
    x, z, year = rng.normal(size=rows), rng.normal(size=rows), rng.uniform(2000, 2020, rows)
    a, group = rng.choice(list("abc"), rows), rng.integers(levels, size=rows)
    eta = 0.4 * x + 0.3 * (a == "b") * z + 0.02 * (year - 2010) + np.sin(group) / 3
    columns = {"x": x, "z": z, "year": year, "a": a, "group": pd.Categorical(group)}
    return pd.DataFrame(columns).assign(
        w=rng.integers(1, 4, rows),
        y=eta + rng.normal(size=rows),
        hit=rng.binomial(1, 1 / (1 + np.exp(-eta))),
        count=rng.poisson(np.exp(1 + eta) * rng.gamma(3, 1 / 3, rows)),
    )


class ReduceOnly(Source):
    """Rows that can only be summed over, by functions that pickle."""

    def __init__(self, source):
        self._source = source

    totals = property(lambda self: self._source.totals)
    sample = property(lambda self: self._source.sample)

    def reduce(self, function, merge=add):
        return self._source.reduce(pickle.loads(pickle.dumps(function)), merge)

    def map(self, function):
        raise AssertionError("the rows are not in memory")


def streamed(fit):
    likelihood, source = fit._likelihood, ReduceOnly(fit._data.source)
    data = replace(likelihood.data, source=source, data=None, used=None)
    estimate = replace(
        likelihood.estimate, problem=replace(likelihood.estimate.problem, source=source)
    )
    return type(fit)(fit._call, data, replace(likelihood, data=data, origin=estimate))
