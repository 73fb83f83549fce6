"""Whether each smooth's basis is large enough (Wood 2017, section 5.9)."""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats, Indices
from glmkit.errors import listing
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.inference.diagnostics.checks import CHANCE
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.models.additive.rows import Sampler, SmoothRows
from glmkit.report.findings import Finding
from glmkit.results.working_model import WorkingModel

_TESTED_ROWS = 20_000
_NEIGHBOURS = 3  # of each row, for a smooth of several variables
_LEAST_INDEX = 0.95


def basis_frame(model: WorkingModel, likelihood: GamLikelihood) -> pd.DataFrame:
    """For each smooth, whether rows that are neighbours in its variables have like residuals."""
    sampler, smooths = Sampler(model, _TESTED_ROWS), smooths_of(model.data.design)
    rows = [
        (len(smooth.span), edf, *([nan] * 3 if smooth.is_random else _likeness(sampler(smooth))))
        for smooth, edf in zip(smooths, likelihood.measures.edf, strict=True)
    ]
    columns = ["k'", "edf", "k-index", "statistic", "p_value"]
    return pd.DataFrame(rows, [smooth.label for smooth in smooths], columns)


def _likeness(rows: SmoothRows) -> tuple[float, float, float]:
    """The variance of neighbours' differences over that of the residuals, and a test of it.

    The statistic is scaled by its own terms, so skewed or unequal variances do not inflate it.
    """
    residuals = rows.residuals * (1 if rows.multipliers is None else np.sign(rows.multipliers))
    first, second = residuals[_neighbours(rows.points)]
    index = ((first - second) ** 2).sum() / len(first) / (2 * residuals.var())
    statistic = first @ second / np.linalg.norm(first * second)
    return index, statistic, special.ndtr(-statistic)


def _neighbours(points: Floats) -> Indices:
    """Distinct pairs of rows, as (2, pairs)."""
    if len(points) == 1 or points.shape[1] <= _NEIGHBOURS:
        order = points[0].argsort()
        return np.array([order[:-1], order[1:]])
    from scipy.spatial import KDTree

    # A slight jitter parts tied rows, which would otherwise all choose the same neighbours.
    scaled = points.T / (points.std(axis=1) + 1e-300)
    scaled += 1e-6 * np.random.default_rng(0).random(scaled.shape)
    nearest = KDTree(scaled).query(scaled, _NEIGHBOURS + 1)[1]
    pairs = np.array([nearest[:, 0].repeat(_NEIGHBOURS), nearest[:, 1:].ravel()])
    return np.unique(np.sort(pairs, axis=0), axis=1)


def small_bases(frame: pd.DataFrame) -> Iterator[Finding]:
    frame = frame[(frame["p_value"] < CHANCE) & (frame["k-index"] < _LEAST_INDEX)]
    if len(frame):
        yield Finding(
            "basis",
            f"Basis too small: the residuals still follow a pattern along {listing(frame.index)}, "
            f"with a k-index as low as {frame['k-index'].min():.2f}. Double k and refit. If the "
            'edf then hardly rises, look for a missing term instead. See test("basis").',
        )
