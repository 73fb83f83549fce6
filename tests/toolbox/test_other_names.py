"""Another library's name for something gives an error that has glmkit's."""

import copy
import pickle

import pytest
from every_model import MODELS, weighted

import glmkit as gk


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("params", "Write fit.coefficients."),
        ("coef", "Write fit.coefficients."),
        ("coef_", "Write fit.coefficients."),
        ("bse", "Write fit.std_errors."),
        ("pvalues", "p_values"),
        ("conf_int", "Write fit.confint()."),
        ("rsquared", "Write fit.r_squared."),
        ("llf", "Write fit.loglik."),
        ("fittedvalues", "Write fit.fitted_values."),
        ("fit", "lm(formula, data) has fitted the model already"),
    ],
)
def test_a_fits_attribute(name, advice):
    fit = weighted("lm")
    with pytest.raises(gk.GlmkitError) as raised:
        getattr(fit, name)
    assert advice in str(raised.value)
    assert not hasattr(fit, name) and name not in dir(fit)


def test_a_name_is_not_advised_for_a_model_that_lacks_it():
    with pytest.raises(AttributeError, match="is r_squared, which a fit of glm lacks"):
        _ = weighted("glm").rsquared


@pytest.mark.parametrize(
    ("name", "advice"), [("ols", "gk.lm"), ("aov", "gk.anova"), ("TukeyHSD", "emmeans")]
)
def test_a_function(name, advice):
    with pytest.raises(gk.GlmkitError, match=advice):
        getattr(gk, name)
    assert not hasattr(gk, name) and name not in dir(gk)


@pytest.mark.parametrize("model", MODELS)
def test_fits_copy_and_pickle(model):
    fit = weighted(model)
    for other in (copy.copy(fit), copy.deepcopy(fit), pickle.loads(pickle.dumps(fit))):
        assert other.predict().equals(fit.predict())


def test_other_errors_are_left_as_they_are(monkeypatch):
    with pytest.raises(AttributeError, match="'LinearFit' object has no attribute 'sigam'"):
        _ = weighted("lm").sigam
    with pytest.raises(gk.UnsupportedError, match="vcov is not valid"):
        _ = weighted("lda").vcov
    for name in ("sigma", "params"):
        monkeypatch.setattr(gk.LinearFit, name, property(lambda fit: fit.inner), raising=False)
        with pytest.raises(AttributeError, match="no attribute 'inner'"):
            getattr(weighted("lm"), name)
