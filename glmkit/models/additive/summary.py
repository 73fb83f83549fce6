"""mgcv's summary of an additive model."""

from collections.abc import Iterator

import pandas as pd

from glmkit.errors import listing
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.models.additive.analysis import smooth_frame
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.report.call import call_lines
from glmkit.report.numbers import format_c, format_numbers
from glmkit.report.summary import Section, dropped_section
from glmkit.report.table import Table

_POISSON = 1e3  # theta over the largest count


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
        yield Table(smooths, heading=heading, style="coefficients", shown=_shown(smooths))
    yield ""
    if likelihood.coefficients.aliasing:
        yield f"Rank: {likelihood.rank}/{data.design.size}"
    yield (
        f"R-sq.(adj) =  {format_c(likelihood.measures.adj_r_squared, 3):>5}   "
        f"Deviance explained = {format_c(100 * explained, 3)}%"
    )
    yield (
        f"-REML = {format_c(likelihood.smoothing.score, 5)}  "
        f"Scale est. = {format_c(likelihood.dispersion, 5).strip():<8}  n = {data.rows}"
    )
    yield from dropped_section(data.incomplete)


def _shown(smooths: pd.DataFrame) -> pd.DataFrame:
    """Each column has decimals of its own, and the statistics have three at most."""
    rounded = {"Ref.df": smooths["Ref.df"], smooths.columns[2]: smooths.iloc[:, 2].round(3)}
    return smooths.assign(**{name: format_numbers(v, 4) for name, v in rounded.items()})


def notes(likelihood: GamLikelihood) -> Iterator[str]:
    aliased, totals = likelihood.coefficients.aliased, likelihood.data.source.totals
    if shared := [s.label for s in smooths_of(likelihood.data.design) if aliased[s.span].any()]:
        yield (
            f"Earlier terms hold the unpenalised part of {listing(shared)}, such as a straight "
            "line. The fit is sound, but how it is split among those terms is arbitrary, and so "
            "are their estimates and tests. Drop one, or use ti() beside main effects."
        )
    theta = likelihood.known_dispersion and likelihood.family.parameter
    if likelihood.fits_shape and theta and theta > _POISSON * totals.y_range[1]:
        yield 'The counts show no overdispersion, so this is all but the fit of family="poisson".'


def _family_name(likelihood: GamLikelihood) -> str:
    if (shape := likelihood.family.parameter) is None:
        return likelihood.family.name
    if likelihood.known_dispersion:
        return f"Negative Binomial({round(shape, 3):.15g})"
    return f"Tweedie({'p=' * likelihood.fits_shape}{round(shape, 3):g})"
