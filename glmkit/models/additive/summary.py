"""mgcv's summary of an additive model."""

from collections.abc import Iterator

import pandas as pd

from glmkit.models.additive.analysis import smooth_frame
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.report.call import call_lines
from glmkit.report.numbers import format_c
from glmkit.report.summary import Section, dropped_section
from glmkit.report.table import Table


def sections(likelihood: GamLikelihood, table: pd.DataFrame, explained: float) -> Iterator[Section]:
    """`table` is of the parametric coefficients."""
    data, family = likelihood.data, likelihood.family
    yield from ["", f"Family: {_family_name(likelihood)} ", f"Link function: {family.link.name} "]
    yield from ["", "Formula:", *call_lines(data.recipe.terms.expanded), ""]
    if len(table):
        yield Table(table, heading="Parametric coefficients:", style="coefficients")
    yield ""
    if len(smooths := smooth_frame(likelihood)):
        heading = "Approximate significance of smooth terms:"
        yield Table(smooths, heading=heading, style="coefficients")
    yield ""
    yield (
        f"R-sq.(adj) =  {format_c(likelihood.measures.adj_r_squared, 3):>5}   "
        f"Deviance explained = {format_c(100 * explained, 3)}%"
    )
    yield (
        f"-REML = {format_c(likelihood.smoothing.score, 5)}  "
        f"Scale est. = {format_c(likelihood.dispersion, 5).strip():<8}  n = {data.rows}"
    )
    yield from dropped_section(data.incomplete)


def _family_name(likelihood: GamLikelihood) -> str:
    if (shape := likelihood.family.parameter) is None:
        return likelihood.family.name
    if likelihood.known_dispersion:
        return f"Negative Binomial({round(shape, 3):.15g})"
    return f"Tweedie({'p=' * likelihood.fits_shape}{round(shape, 3):g})"
