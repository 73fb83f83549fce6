"""What an M-estimate has learned."""

from glmkit.models.generalised.codec import own_coefficient_facts, read_own_coefficients
from glmkit.models.robust_linear.estimate import MEstimate
from glmkit.models.robust_linear.psi import PSIS
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import read_convergence
from glmkit.storage.record import Facts, Record


def estimate_facts(found: MEstimate, coefficients: Coefficients) -> Facts:
    return {
        "since": 2,
        "psi": found.psi.name,
        "tuning": found.psi.tuning,
        "sigma": found.sigma,
        **own_coefficient_facts(coefficients),
        **found.convergence._asdict(),
        "unsupported": list(found.unsupported),
    }


def read_estimate(record: Record, data: ModelData) -> MEstimate:
    psi = PSIS[record["psi"].choice(PSIS)](record["tuning"].number())
    coefficients = read_own_coefficients(record, data, has_dispersion=True)
    ending = read_convergence(record), record["unsupported"].texts()
    return MEstimate(data, psi, record["sigma"].number(), coefficients, *ending, None)
