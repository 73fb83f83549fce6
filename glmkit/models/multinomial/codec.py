"""What a softmax regression has learned."""

from glmkit.classify.codec import class_count, read_rule, rule_facts
from glmkit.models.multinomial.likelihood import Multinomial
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record


def multinom_facts(state: Multinomial) -> Facts:
    return rule_facts(state.rule) | {
        "covariance_factor": state.factor,
        "infinite": state.infinite,
        "deviance": float(state.deviance),
        "weight": float(state.weight),
        "iterations": state.iterations,
        "converged": bool(state.converged),
    }


def read_multinom(record: Record, data: ModelData) -> Multinomial:
    shape = class_count(data) - 1, data.design.size
    return Multinomial(
        rule=read_rule(record, data),
        factor=record["covariance_factor"].floats(None, *shape),
        infinite=record["infinite"].flags(*shape),
        deviance=record["deviance"].number(),
        weight=record["weight"].number(),
        iterations=record["iterations"].count(),
        converged=record["converged"].flag(),
    )
