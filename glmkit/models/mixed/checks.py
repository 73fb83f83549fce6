"""What the rows show to be wrong with a mixed model."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.families.family import Family
from glmkit.inference.diagnostics.checks import (
    CHANCE,
    MOST_DISPERSION,
    MOST_VARIATION,
    collinearity,
)
from glmkit.inference.diagnostics.verdicts import Verdict, chi_square
from glmkit.models.mixed.likelihood import MixedLikelihood
from glmkit.report.findings import Finding
from glmkit.results.residuals import residuals
from glmkit.sources.source import Block, Source

_FEW_LEVELS = 5

Eta = Callable[[Block], Floats]  # as (1, rows), given the random effects


def findings(found: MixedLikelihood, source: Source, eta: Eta) -> Iterator[Finding]:
    yield from collinearity(found.data, found.coefficients, found.search.plain.root)
    for grouping in dict.fromkeys(term.grouping for term in found.terms):
        if grouping.count < _FEW_LEVELS:
            yield Finding(
                "few groups",
                f"Few groups: {grouping.label} has only {grouping.count} levels, so its variance "
                "is barely known. See variance_intervals(), or make it a fixed effect.",
            )
    if not found.convergence.converged:
        return
    if found.has_dispersion:
        yield from _unequal_variance(found, source, eta)
    elif _can_be_overdispersed(found):
        test = dispersion_test(found, source, eta).frame.iloc[0]
        if test["dispersion"] > MOST_DISPERSION and test["p_value"] < CHANCE:
            other = "" if found.family.counts_trials else "use glmer_nb(), or "
            yield Finding(
                "overdispersion",
                f"Overdispersion: within groups, the response varies {test['dispersion']:,.1f} "
                f"times as much as the {found.family.name} family allows, so the standard errors "
                f"may be too small. If no term is missing, {other}add a random intercept with a "
                "level for each row.",
            )


def _can_be_overdispersed(found: MixedLikelihood) -> bool:
    totals = found.data.source.totals
    is_binary = found.family.counts_trials and not totals.fractions
    is_free = found.has_dispersion or found.method.has_theta
    return not (is_free or is_binary) and totals.rows > found.parameters


def dispersion_test(found: MixedLikelihood, source: Source, eta: Eta) -> Verdict:
    if not _can_be_overdispersed(found):
        raise OptionError(
            "The dispersion test is for counts, or for successes in several trials, under a "
            "family whose variance the mean decides."
        )
    squares = source.reduce(lambda block: _pearson(found.family, eta, block)[1].sum())
    df = found.data.rows - found.parameters
    columns = {"dispersion": squares / df, **chi_square(squares, df)}
    return Verdict.of("Pearson's test of overdispersion", "Chisq", columns).noting(
        "The random effects take up some of any excess, so the test is conservative."
    )


def _pearson(family: Family, eta: Eta, block: Block) -> tuple[Floats, Floats]:
    """The linear predictor, and the squared residuals."""
    (values,) = eta(block)
    return values, residuals(family, block, values, "pearson") ** 2


def _spread_sums(family: Family, eta: Eta, origin: float, noise: float, block: Block) -> Floats:
    values, squares = _pearson(family, eta, block)
    # The cap keeps a heavy tail from passing for a pattern.
    columns = np.array([np.ones(len(values)), values - origin, np.minimum(squares / noise, 5)])
    return columns @ columns.T


def _unequal_variance(found: MixedLikelihood, source: Source, eta: Eta) -> Iterator[Finding]:
    """The studentized Breusch-Pagan test against the fit."""
    origin, rows = (
        found.family.link.link(np.array([source.totals.mean])).item(),
        found.data.rows,
    )
    means = source.reduce(partial(_spread_sums, found.family, eta, origin, found.noise)) / rows
    (of_fit, tie), (_, of_squares) = means[1:, 1:] - np.outer(means[0, 1:], means[0, 1:])
    is_large = (
        of_fit > 1e-12 * means[1, 1] and tie**2 > of_fit * (MOST_VARIATION * means[0, 2]) ** 2
    )
    if is_large and special.chdtrc(1, rows * tie**2 / (of_fit * of_squares)) < CHANCE:
        yield Finding(
            "unequal variance",
            f"Unequal variance: the spread of the residuals {'grows' if tie > 0 else 'falls'} with "
            "the fitted values, so the standard errors and intervals are off. See plot(); "
            "weights=, another family or a transformed response may fit better.",
        )
