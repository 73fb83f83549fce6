"""What a softmax regression has learned."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.classify.classes import class_names
from glmkit.classify.codec import read_rule, rule_facts
from glmkit.classify.linear import LinearRule
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.variance import Covariance
from glmkit.models.multinomial.likelihood import MultinomLikelihood, aliasing_by_class
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import coefficient_facts, read_coefficients, read_convergence
from glmkit.storage.record import Facts, Record


def multinom_facts(likelihood: MultinomLikelihood, coefficients: Coefficients) -> Facts:
    shape, own = likelihood.rule.coef[1:].shape, likelihood.coefficients
    return rule_facts(likelihood.rule) | {
        "covariance_factor": own.layout.to_user(own.covariance.factor).reshape(-1, *shape),
        "infinite": own.infinite.reshape(shape),
        "deviance": float(likelihood.deviance),
        "weight": float(likelihood.sample_size),
        **likelihood.convergence._asdict(),
        "inference": coefficient_facts(coefficients) | {"sizes": own.layout.magnitudes},
    }


def read_multinom(record: Record, data: ModelData) -> MultinomLikelihood:
    rule, facts = read_rule(record, data), record.get("inference")
    centred, free = (
        rule.coef[1:].ravel(),
        np.flatnonzero(~np.tile(rule.aliased, len(rule.coef) - 1)),
    )
    predictors = tuple(class_names(data)[1:])
    bare = Coefficients(data.design, data.layout, centred, free, None, predictors=predictors)
    factor = record["covariance_factor"].floats(None, *rule.coef[1:].shape)
    infinite = np.flatnonzero(record["infinite"].flags(*rule.coef[1:].shape))
    if facts.value is None:
        coefficients = _from_masks(bare, rule, factor, infinite)
    else:
        layout = replace(data.layout, magnitudes=facts["sizes"].floats(data.design.size))
        coefficients = read_coefficients(facts, replace(bare, layout=layout))
    deviance = record["deviance"].number()
    return MultinomLikelihood(data, coefficients, deviance, read_convergence(record), rule)


def _from_masks(
    bare: Coefficients, rule: LinearRule, factor: Floats, infinite: Indices
) -> Coefficients:
    """For a file that marks the aliased and infinite coefficients, but has no null spaces."""
    size, layout = len(bare.centred), bare.layout
    covariance = Covariance(layout.from_user(factor.reshape(-1, size)), np.zeros(size))
    aliasing = recession = None
    if rule.unknowable is not None:
        # Its directions are mixtures of the relations, which they give back if those are few.
        basis = np.linalg.pinv(rule.unknowable[:, rule.aliased]) @ rule.unknowable
        basis[:, rule.aliased] = np.eye(len(basis))
        aliasing = NullSpace(np.flatnonzero(rule.aliased), sparse.csr_array(basis))
    if len(infinite):
        directions = layout.from_user(infinite[:, None] == np.arange(size))
        recession = NullSpace(infinite, sparse.csr_array(directions))
    aliasing = aliasing_by_class(aliasing, len(bare.predictors))
    return replace(bare, aliasing=aliasing, recession=recession).with_covariance(covariance, None)
