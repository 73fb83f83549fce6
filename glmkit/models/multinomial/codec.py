"""What a softmax regression has learned."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glmkit.classify.codec import read_rule, rule_facts
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.variance import Covariance
from glmkit.models.multinomial.likelihood import MultinomLikelihood
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import coefficient_facts, read_coefficients, read_convergence
from glmkit.storage.record import Facts, Record


def multinom_facts(likelihood: MultinomLikelihood, coefficients: Coefficients) -> Facts:
    sizes = {"sizes": coefficients.layout.magnitudes, "since": 2}
    return rule_facts(likelihood.rule) | {
        "deviance": float(likelihood.deviance),
        **likelihood.convergence._asdict(),
        "inference": coefficient_facts(coefficients) | sizes,
    }


def read_multinom(record: Record, data: ModelData) -> MultinomLikelihood:
    rule, facts = read_rule(record, data), record.get("inference")
    bare = replace(rule, coef=rule.coef[1:]).estimates(data)
    if facts.value is None:
        coefficients = _from_version_1(record, bare)
    else:
        layout = replace(data.layout, magnitudes=facts["sizes"].floats(data.design.size))
        coefficients = read_coefficients(facts, replace(bare, layout=layout))
    deviance = record["deviance"].number()
    return MultinomLikelihood(data, coefficients, deviance, read_convergence(record), None, rule)


def _from_version_1(record: Record, bare: Coefficients) -> Coefficients:
    """It has the user's covariance, and only marks the infinite coefficients."""
    size, shape = len(bare.centred), (len(bare.predictors), bare.design.size)
    from_user = bare.centring.from_user
    factor = record["covariance_factor"].floats(None, *shape).reshape(-1, size)
    if len(infinite := np.flatnonzero(record["infinite"].flags(*shape))):
        directions = from_user(1.0 * (infinite[:, None] == np.arange(size)))
        bare = replace(bare, recession=NullSpace(infinite, sparse.csr_array(directions)))
    return bare.with_covariance(Covariance(from_user(factor), np.zeros(size)), None)
