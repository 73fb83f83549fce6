"""What a kernel regression has learned."""

from glmkit.kernel_methods.codec import expansion_facts, read_expansion
from glmkit.kernel_methods.space import Space
from glmkit.models.kernel_regression.estimate import KernelEstimate
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import LIMITS, read_convergence
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.record import Facts, Record


def estimate_facts(estimate: KernelEstimate) -> Facts:
    return expansion_facts(estimate.expansion) | {
        "family": family_facts(estimate.family),
        "penalty": estimate.penalty,
        "deviance": estimate.deviance,
        "null_deviance": estimate.null_deviance,
        "limit": estimate.limit,
        **estimate.convergence._asdict(),
    }


def read_estimate(record: Record, data: ModelData, space: Space) -> KernelEstimate:
    return KernelEstimate(
        expansion=read_expansion(record, space, 1),
        family=read_family(record["family"]),
        penalty=record["penalty"].number(),
        deviance=record["deviance"].number(),
        null_deviance=record["null_deviance"].number(),
        limit=record["limit"].maybe(Record.choice, LIMITS[:2]),
        convergence=read_convergence(record),
    )
