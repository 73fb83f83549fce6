"""How a fit shows and saves a shape that it has estimated."""

from dataclasses import replace
from functools import partial
from math import floor, inf, log10

from glmkit.models.generalised.codec import likelihood_facts, read_likelihood
from glmkit.models.generalised.shape import ShapeLikelihood
from glmkit.report.numbers import format_number, round_decimals
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Codec, Facts, Record


def shape_lines(label: str, shape: float, error: float, loglik: float) -> list[str]:
    """As in MASS. The shape gets the decimals that show its standard error to three digits."""
    decimals = max(0, 2 - floor(log10(error))) if 0 < error < inf else 3
    show = partial(format_number, missing="NaN", min_decimals=decimals)
    return [
        "",
        f"{label:>19}:  {show(round_decimals(shape, decimals))} ",
        f"          Std. Err.:  {show(round_decimals(error, decimals))} ",
        "",
        f" 2 x log-likelihood:  {show(round_decimals(2 * loglik, 3))} ",
    ]


def shape_codec(kind: type[ShapeLikelihood]) -> Codec:
    key = f"{kind.shape_name}_std_error"

    def write(likelihood: ShapeLikelihood, coefficients: Coefficients) -> Facts:
        return likelihood_facts(likelihood, coefficients) | {key: likelihood.shape_error}

    def read(record: Record, data: ModelData) -> ShapeLikelihood:
        return replace(read_likelihood(kind, record, data), shape_error=record[key].number())

    return Codec(write, read)
