"""What the projections in feature space have learned."""

from glmkit.classify.codec import class_count
from glmkit.kernel_methods.codec import expansion_facts, read_expansion
from glmkit.kernel_methods.space import Expansion, Space
from glmkit.models.kernel_projections.directions import Components, KernelDiscriminant
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record


def discriminant_facts(state: KernelDiscriminant) -> Facts:
    return expansion_facts(state.scores) | {
        "direction_coefficients": state.directions.coefficients,
        "direction_constants": state.directions.intercepts,
        "separations": state.separations,
        "prior": state.prior,
        "penalty": state.penalty,
    }


def read_discriminant(record: Record, data: ModelData, space: Space) -> KernelDiscriminant:
    scores = read_expansion(record, space, class_count(data))
    separations = record["separations"].floats(None)
    coefficients = record["direction_coefficients"].floats(len(scores.landmarks), len(separations))
    constants = record["direction_constants"].floats(len(separations))
    directions = Expansion(space, scores.landmarks, coefficients, constants)
    prior, penalty = record["prior"].floats(class_count(data)), record["penalty"].number()
    return KernelDiscriminant(scores, directions, separations, prior, penalty)


def component_facts(state: Components) -> Facts:
    variances = {"variances": state.variances, "total_variance": state.total_variance}
    return expansion_facts(state.scores) | variances


def read_components(record: Record, data: ModelData, space: Space) -> Components:
    variances = record["variances"].floats(None)
    scores = read_expansion(record, space, len(variances))
    return Components(scores, variances, record["total_variance"].number())
