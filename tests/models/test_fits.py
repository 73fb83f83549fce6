"""lm and glm against R, on the bundled data."""

from functools import cache

import pytest
from oracle import assert_close, reference

import glmkit as gk

CASES = reference("fits")
pytestmark = pytest.mark.parametrize("name", CASES)


@cache
def fitted(name):
    case = CASES[name]
    options = {key: case[key] for key in ("family", "weights", "subset") if case[key]}
    model = gk.glm if case["family"] else gk.lm
    return model(case["formula"], gk.dataset(case["data"]), **options)


def test_numbers(name):
    fit, case = fitted(name), CASES[name]
    assert list(fit.coefficients.index) == case["names"]
    for figure in ("coefficients", "std_errors", "deviance", "loglik", "aic", "bic"):
        assert_close(getattr(fit, figure), case[figure])


def test_residuals(name):
    for kind, values in CASES[name]["residuals"].items():
        assert_close(fitted(name).resid(kind).head(6), values)


def test_predictions(name):
    case = CASES[name]
    predicted = fitted(name).predict(gk.dataset(case["data"]).head(6), "response", se_fit=True)
    assert_close(predicted["fit"], case["predicted"])
    assert_close(predicted["se_fit"], case["se_fit"])


def below_the_call(summary):
    return [line.rstrip() for line in summary.strip().split("\n\n", 1)[1].splitlines()]


def test_summary(name):
    want = below_the_call(CASES[name]["summary"])
    assert below_the_call(str(fitted(name).summary()))[: len(want)] == want
