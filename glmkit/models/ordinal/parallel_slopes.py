"""The score test of proportional odds: whether the slopes are the same at every threshold.

Where some classes are all but ruled out for some rows, one such row can make the textbook statistic
huge. A tenth of the information is therefore taken from the scores that were observed. That lets
no row add more than ten, and makes no difference in large samples.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.linalg import lapack, solve_triangular

from glmkit.arrays import Floats, Indices, Mask
from glmkit.classify.classes import class_weights, positions
from glmkit.errors import DataError, LimitError
from glmkit.inference.diagnostics.checks import CHANCE
from glmkit.inference.diagnostics.verdicts import Verdict, chi_square
from glmkit.linalg.gram import whole_square
from glmkit.linalg.group_sums import transposed_times
from glmkit.linalg.matrix import CrossProducts
from glmkit.models.ordinal.likelihood import OrdinalLikelihood
from glmkit.models.ordinal.predictive import LogProbabilities
from glmkit.report.findings import Finding
from glmkit.sources.source import Block

_OBSERVED = 0.1
_MOST_THRESHOLDS, _MOST_COEFFICIENTS = 10, 3000
_MATTERS = 0.005  # chi-square for each row: about that of slopes a fifth of a logit apart


def parallel_slopes(likelihood: OrdinalLikelihood) -> Verdict:
    """Against slopes that differ between thresholds: all of them, then each term's alone."""
    found, totals = likelihood.coefficients, likelihood.data.source.totals
    assert found.loadings
    columns = np.unique(found.loadings.columns[found.free])
    kept = _tested_thresholds(likelihood, len(columns))
    scores, information = _wider_model(likelihood, kept, columns)
    rounding = max(1e-6 * min(1, totals.weight / totals.rows), 1e-13 * totals.weight)
    is_shared = (np.arange(len(kept))[:, None] == 0) | (columns == 0)

    def explained(freed: Mask) -> Floats:
        places = np.flatnonzero(is_shared | freed)
        return _explained(scores[places], information[np.ix_(places, places)], rounding)

    terms = {term.label: np.isin(columns, term.span) for term in found.design.columns}
    own, rows = explained(columns == 0), []
    for freed in (columns > 0, *terms.values()):
        statistic, df = explained(freed) - own
        rows.append(chi_square(max(statistic, 0) if df > 0 else np.nan, int(df)))
    name = "proportional odds" if likelihood.latent.link.name == "logit" else "parallel slopes"
    verdict = Verdict(f"Score test of {name}", pd.DataFrame(rows, ["Overall", *terms]))
    if len(kept) < len(found.predictors):
        return verdict.noting(f"Neighbouring classes were pooled into {len(kept) + 1} groups.")
    return verdict


def unequal_slopes(likelihood: OrdinalLikelihood) -> Iterator[Finding]:
    """For `check`, where the test can be made."""
    try:
        frame = parallel_slopes(likelihood).frame
    except (DataError, LimitError):
        return
    # The tests of all the terms together have the chance of one false alarm.
    is_clear = frame["p_value"] < CHANCE / np.where(np.arange(len(frame)), len(frame), 1)
    matters = frame["statistic"] - frame["df"] > _MATTERS * likelihood.sample_size
    if len(failed := frame[is_clear & matters]):
        terms = frame.iloc[1:].sort_values(["p_value", "statistic"], ascending=[True, False])
        statistic, df = failed.iloc[0][["statistic", "df"]]
        yield Finding(
            "non-proportional odds",
            f"The slopes differ between thresholds (chi-square {statistic:,.1f} on {df:,.0f} df), "
            f"most clearly for {terms.index[0]}, so one coefficient does not describe them all. "
            'See test("proportional-odds"); try another link, or multinom().',
        )


def _tested_thresholds(likelihood: OrdinalLikelihood, columns: int) -> Indices:
    """All, or if they are too many, some that make groups of about equal weight."""
    count = len(likelihood.coefficients.predictors)
    if count < 2 or columns < 2:
        raise DataError("Slopes can differ between thresholds only with three classes and a term.")
    if (most := min(_MOST_THRESHOLDS, _MOST_COEFFICIENTS // columns)) < 2:
        raise LimitError(
            f"The test is limited to {_MOST_COEFFICIENTS // 2:,} columns, and the fit has "
            f"{columns:,}."
        )
    if count <= most:
        return np.arange(count)
    below = class_weights(likelihood.data.source, count + 1).cumsum()
    wanted = below[:-1].searchsorted(below[-1] * np.arange(1, most + 1) / (most + 1))
    # A heavy class takes several of the quantiles, so each then moves on to the next threshold.
    steps = np.arange(most)
    return np.maximum.accumulate(wanted - steps).clip(0, count - most) + steps


def _wider_model(
    likelihood: OrdinalLikelihood, kept: Indices, columns: Indices
) -> tuple[Floats, Floats]:
    """The score and information of a coefficient for each column at each kept threshold.

    The first threshold's slopes are those that all share, and the others' are added to them.
    """
    own = LogProbabilities.of(likelihood.latent, likelihood.coefficients)
    pooled, layout = replace(own, thresholds=own.thresholds[kept]), own.layout
    sums, alone, paired = likelihood.data.source.reduce(partial(_sums, pooled, kept))
    scores = layout.contract(sums)[:, columns]
    information = np.zeros(scores.shape * 2)
    for at, products in enumerate(alone):
        information[at, :, at] = whole_square(layout, products, columns)
    for at, products in enumerate(paired):
        square = whole_square(layout, products, columns)
        information[at, :, at + 1] = information[at + 1, :, at] = -square
    for each in (scores, information, information.transpose(2, 3, 0, 1)):
        each[0, 1:] = each[:, 1:].sum(axis=0)
    sizes = np.tile(layout.magnitudes[columns], len(kept))
    return scores.ravel() / sizes, information.reshape(len(sizes), -1) / sizes / sizes[:, None]


def _sums(
    pooled: LogProbabilities, kept: Indices, block: Block
) -> tuple[Floats, tuple[CrossProducts, ...], tuple[CrossProducts, ...]]:
    """The scores at each threshold, and the information of each and of each with the next."""
    x, (log_p, (lower, upper)) = pooled.layout.view(block.x), pooled.intervals(block)
    counts = block.weighted(kept.searchsorted(positions(block)) == np.arange(len(log_p))[:, None])
    blend = _OBSERVED * counts + (1 - _OBSERVED) * block.weighted(np.exp(log_p))
    scores = (counts * upper)[:-1] - (counts * lower)[1:]
    alone = (blend * upper * upper)[:-1] + (blend * lower * lower)[1:]
    paired = (blend * lower * upper)[1:-1]
    products = x.cross_products
    return transposed_times(x, scores), tuple(map(products, alone)), tuple(map(products, paired))


def _explained(scores: Floats, information: Floats, rounding: float) -> Floats:
    """Rao's statistic and its df, without the directions that separation leaves uninformed."""
    triangle, order, rank, _ = lapack.dpstrf(information, tol=rounding)
    whitened = solve_triangular(triangle[:rank, :rank], scores[order[:rank] - 1], trans="T")
    return np.array([whitened @ whitened, rank])
