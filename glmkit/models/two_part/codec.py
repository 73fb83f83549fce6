"""What a two-part fit has learned."""

from glmkit.models.two_part.coefficients import bare_joint, marginal
from glmkit.models.two_part.likelihood import Model, TwoPartLikelihood
from glmkit.models.two_part.mixtures import KINDS
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import coefficient_facts, read_coefficients, read_convergence
from glmkit.storage.record import Facts, Record


def two_part_facts(likelihood: TwoPartLikelihood, joint: Coefficients) -> Facts:
    return {
        "mixture": next(name for name, kind in KINDS.items() if kind is likelihood.model.kind),
        "has_theta": likelihood.model.has_theta,
        "coefficients": joint.centred,
        **coefficient_facts(joint),
        **likelihood.convergence._asdict(),
        **{name: getattr(likelihood, name) for name in ("deviance", "theta", "cut", "is_needless")},
    }


def read_two_part(record: Record, data: ModelData) -> TwoPartLikelihood:
    if len(data.design.sections) != 2 or not data.design.size:
        raise record.wrong("of a formula with two parts")
    if not (theta := record["theta"].number()) > 0:
        raise record["theta"].wrong("above zero")
    model = Model(KINDS[record["mixture"].choice(KINDS)], record["has_theta"].flag())
    coef = record["coefficients"].floats(data.design.size + 1)
    joint = read_coefficients(record, bare_joint(data, coef))
    figures = record["deviance"].number(), read_convergence(record), theta
    zero_part = record["cut"].maybe(Record.count), record["is_needless"].flag()
    return TwoPartLikelihood(data, model, marginal(joint), joint, *figures, *zero_part)
