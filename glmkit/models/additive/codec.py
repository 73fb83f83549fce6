"""What an additive model has learned. Its bases are saved with the design."""

from dataclasses import replace
from math import inf

import numpy as np

from glmkit.formula.smooths.penalties import smooths_of
from glmkit.models.additive.likelihood import GamLikelihood, Smoothing
from glmkit.models.additive.measures import SavedMeasures
from glmkit.models.generalised.codec import likelihood_facts
from glmkit.models.generalised.likelihood import Figures
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.estimates import LIMITS, read_coefficients, read_convergence
from glmkit.storage.families import read_family
from glmkit.storage.record import Facts, Record


def gam_facts(likelihood: GamLikelihood, coefficients: Coefficients) -> Facts:
    measures = {name: getattr(likelihood.measures, name) for name in SavedMeasures._fields}
    chosen = likelihood.smoothing._asdict() | {"knots": list(likelihood.smoothing.knots.items())}
    return likelihood_facts(likelihood, coefficients) | measures | {"smoothing": chosen, "since": 3}


def read_gam(record: Record, data: ModelData) -> GamLikelihood:
    family, size = read_family(record["family"]), data.design.size
    count = len(smooths_of(data.design))
    measures = SavedMeasures(
        record["edf"].floats(count),
        record["tests"].floats(count, 3),
        *(record[name].number() for name in SavedMeasures._fields[2:]),
    )
    layout = replace(data.layout, magnitudes=record["sizes"].floats(size))
    coef = record["coefficients"].floats(size)
    bare = Coefficients(data.design, layout, coef, np.arange(size), None)
    df = inf if family.dispersion else data.rows - measures.effective_df
    return GamLikelihood(
        data,
        family,
        replace(read_coefficients(record, bare), df=df),
        record["deviance"].number(),
        read_convergence(record),
        Figures(*(record[name].number() for name in Figures._fields)),
        _read_smoothing(record["smoothing"]),
        measures,
    )


def _read_smoothing(record: Record) -> Smoothing:
    labels, knots = record["labels"].texts(), record["knots"].each()
    return Smoothing(
        labels,
        record["strengths"].floats(len(labels)),
        record["score"].number(),
        record["dispersion"].number(),
        record["has_shape"].flag(),
        record["limit"].maybe(Record.choice, LIMITS),
        {name.text(): values.floats(None) for name, values in (k.each(2) for k in knots)},
    )
