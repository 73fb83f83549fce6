"""What a fit of a family by maximum likelihood has learned."""

from dataclasses import replace
from math import inf
from typing import TypeVar

import numpy as np

from glmkit.models.generalised.likelihood import Figures, FirthLikelihood, GlmLikelihood
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import coefficient_facts, read_coefficients, read_convergence
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.record import Facts, Record

Kind = TypeVar("Kind", bound=GlmLikelihood)


def likelihood_facts(likelihood: GlmLikelihood, coefficients: Coefficients) -> Facts:
    return {
        "family": family_facts(likelihood.family),
        "firth": likelihood.penalty is not None,
        **own_coefficient_facts(coefficients),
        **likelihood.convergence._asdict(),
        **{name: getattr(likelihood, name) for name in ("deviance", *Figures._fields)},
        "theta_std_error": None,
        "residuals": None,
    }


def own_coefficient_facts(coefficients: Coefficients) -> Facts:
    """Of one linear predictor."""
    estimates = {"coefficients": coefficients.centred, "sizes": coefficients.magnitudes}
    return estimates | coefficient_facts(coefficients)


def read_own_coefficients(record: Record, data: ModelData, has_dispersion: bool) -> Coefficients:
    """An estimated dispersion makes their tests t tests."""
    size = data.design.size
    layout = replace(data.layout, magnitudes=record["sizes"].floats(size))
    df = data.rows - size if has_dispersion else inf
    coef = record["coefficients"].floats(size)
    bare = Coefficients(data.design, layout, coef, np.arange(size), None, df)
    coefficients = read_coefficients(record, bare)
    if len(coefficients.free) > data.rows:
        raise record["coefficients"].wrong("no more than the rows")
    return coefficients


def read_likelihood(kind: type[Kind], record: Record, data: ModelData) -> Kind:
    family = read_family(record["family"])
    coefficients = read_own_coefficients(record, data, family.dispersion is None)
    figures = Figures(*(record[name].number() for name in Figures._fields))
    deviance = record["deviance"].number()
    return kind(data, family, coefficients, deviance, read_convergence(record), figures)


def read_glm(record: Record, data: ModelData) -> GlmLikelihood:
    kind = FirthLikelihood if record["firth"].flag() else GlmLikelihood
    return read_likelihood(kind, record, data)
