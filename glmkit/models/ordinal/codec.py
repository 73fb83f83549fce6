"""What a cumulative link model has learned."""

from dataclasses import replace

from glmkit.arrays import NO_INDICES
from glmkit.classify.codec import class_count
from glmkit.models.ordinal.latent import LATENTS
from glmkit.models.ordinal.likelihood import OrdinalLikelihood, threshold_loadings
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import coefficient_facts, read_coefficients, read_convergence
from glmkit.storage.record import Facts, Record


def ordinal_facts(likelihood: OrdinalLikelihood, coefficients: Coefficients) -> Facts:
    return {
        "link": likelihood.latent.link.name,
        "coefficients": coefficients.centred,
        "sizes": coefficients.layout.magnitudes,
        "deviance": float(likelihood.deviance),
        **likelihood.convergence._asdict(),
        **coefficient_facts(coefficients),
        "since": 2,
    }


def read_ordinal(record: Record, data: ModelData) -> OrdinalLikelihood:
    size = data.design.size
    layout = replace(data.layout, magnitudes=record["sizes"].floats(size))
    centred = record["coefficients"].floats(size + class_count(data) - 2)
    loadings = threshold_loadings(data)
    bare = Coefficients(data.design, layout, centred, NO_INDICES, None, loadings=loadings)
    figures = record["deviance"].number(), read_convergence(record)
    latent = LATENTS[record["link"].choice(LATENTS)]
    return OrdinalLikelihood(data, read_coefficients(record, bare), *figures, None, latent)
