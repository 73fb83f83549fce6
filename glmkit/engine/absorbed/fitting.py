"""The whole fit: rows that would make an effect infinite are dropped, and the rest are fitted."""

from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.engine.absorbed.likelihood import Likelihood, Observations
from glmkit.engine.absorbed.peaks import highest_peak
from glmkit.engine.absorbed.rectifier import separated_rows
from glmkit.engine.absorbed.search import descend, is_settled, valid_start
from glmkit.engine.irls import Optimum
from glmkit.errors import DataError
from glmkit.families.family import Family
from glmkit.linalg.absorption import Within, prune
from glmkit.linalg.absorption.projection import TOLERANCE

# Falls in deviance that end a search whose steps do not shrink, before and after separation has
# been ruled out.
_EARLY, _LATE = 1e-3, 1e-14
_FITTED = 1e-7  # a score this small, beside the typical row's, may hide a row from the steps


class AbsorbedEstimate(NamedTuple):
    """The three masks are over the rows that were given, and all else is over those left."""

    singletons: Mask
    constant: Mask  # in a level whose responses are all zero, or all one
    separated: Mask  # by any other combination of columns and effects
    rows: Observations
    columns: Indices  # those of x that are not aliased
    coefficients: Floats  # of those columns
    within: Within  # their residuals and root, under the expected weights at the optimum
    eta: Floats  # with the offset
    scores: Floats  # each row's slope of -deviance / 2 in eta, with its prior weight
    deviance: float
    iterations: int
    converged: bool
    on_boundary: bool  # some mean lies against an end of its range
    many_peaks: bool

    def effects(self) -> list[Floats]:
        """Each factor's coefficients, as `Projection.effects` gives them."""
        sums = self.eta - self.coefficients @ self.rows.x[self.columns]
        offset = self.rows.offset
        return self.rows.absorption.weighted(None).effects(
            sums if offset is None else sums - offset
        )


@np.errstate(all="ignore")
def fit_absorbed(family: Family, rows: Observations, singletons: bool = True) -> AbsorbedEstimate:
    """Maximise the likelihood. Levels with one row are dropped if `singletons`."""
    single, constant, separated = np.zeros((3, len(rows.y)), dtype=bool)
    places = np.arange(len(rows.y))
    while True:
        pruned = prune(rows.absorption.factors, rows.edges(family), singletons)
        single[places], constant[places] = pruned
        rows, places = rows.take(pruned.kept), places[pruned.kept]
        _check_some_left(single, constant, separated)
        likelihood = Likelihood(family, rows)
        optimum, found = _optimum_or_separated(likelihood)
        if not found.any():
            break
        separated[places] = found
        _check_some_left(single, constant, separated)
        rows, places = rows.take(~found), places[~found]

    if not family.concave:
        optimum = highest_peak(likelihood, optimum)
    eta = optimum.coef
    (deviance, *_), scores, weights = likelihood.terms(eta, observed=False)
    within = likelihood.reweigh(weights, TOLERANCE)
    coefficients = within.regress(eta if rows.offset is None else eta - rows.offset)[0]
    converged = optimum.converged and likelihood.converged and within.projection.converged
    fit = likelihood.kept, coefficients, within, eta, scores, float(deviance), optimum.iterations
    is_sound = converged and not within.root.singular
    flags = is_sound, optimum.on_boundary, optimum.many_peaks
    return AbsorbedEstimate(single, constant, separated, rows, *fit, *flags)


def _optimum_or_separated(likelihood: Likelihood) -> tuple[Optimum, Mask]:
    """Separation is looked for only among rows that still drift or are all but fitted."""
    rows, scales = likelihood.rows, likelihood.scales
    signs, none = rows.edges(likelihood.family), np.zeros(len(rows.y), dtype=bool)
    optimum = descend(likelihood, valid_start(likelihood), _EARLY if signs.any() else _LATE)
    if not signs.any():
        return optimum._replace(converged=is_settled(likelihood, optimum)), none
    for is_late in (False, True):
        scores = np.abs(likelihood.evaluate(optimum.coef).gradient)
        is_suspect = scores < _FITTED * scales.information / scales.eta_unit / len(scores)
        is_suspect |= signs * optimum.step > 1e-3 * scales.eta_unit
        # A search that has stalled can leave separated rows anywhere.
        suspects = signs if is_late and not is_settled(likelihood, optimum) else signs * is_suspect
        found = separated_rows(rows.absorption, rows.x, suspects) if suspects.any() else none
        if is_late or is_settled(likelihood, optimum) or (found is not None and found.any()):
            break
        later = descend(likelihood, likelihood.evaluate(optimum.coef), _LATE)
        optimum = later._replace(iterations=optimum.iterations + later.iterations)
    if found is None:
        return optimum._replace(converged=False), none
    return optimum, found


def _check_some_left(single: Mask, constant: Mask, separated: Mask) -> None:
    if (single | constant | separated).all():
        raise DataError(
            f"No rows are left to fit: {single.sum():,} are alone in their level, "
            f"{constant.sum():,} are in levels whose response never varies, and "
            f"{separated.sum():,} are otherwise separated."
        )
