"""Whether each smooth has a large enough basis, and can be told from the other terms."""

from collections.abc import Iterator
from math import nan

import numpy as np
import pandas as pd
from scipy import special
from scipy.linalg import pinvh

from glmkit.arrays import Floats, Indices
from glmkit.errors import listing
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.inference.diagnostics.checks import CHANCE, check_residuals
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.models.additive.measures import Products
from glmkit.models.additive.rows import Sampler, SmoothRows
from glmkit.models.additive.terms import parametric_columns
from glmkit.report.findings import Finding
from glmkit.results.working_model import WorkingModel

_TESTED_ROWS = 20_000
_NEIGHBOURS = 3  # of each row, for a smooth of several variables
_LEAST_INDEX = 0.95
_MOST_CONCURVITY = 0.8
# In place of those for a glm, which name methods and models that do not take smooths.
_REMEDIES = {
    "collinearity": "Predictions near the data are unharmed. Drop a term with update().",
    "overdispersion": 'If no term is missing, refit with family="nb" or a quasi family.',
    "lack of fit": "Add an interaction, or refit with a quasi family.",
    "excess zeros": "zeroinfl() and hurdle() allow for them, with ns() in place of s().",
    "unequal variance": "weights=, another family or a transformed response may fit better.",
    "autocorrelation": "If the rows are in order of time or of groups, the standard errors are off "
    'and the smooths may follow the noise. Look for a missing trend, or add s(group, bs = "re").',
}


def findings(model: WorkingModel, likelihood: GamLikelihood) -> Iterator[Finding]:
    if model.data.source.in_memory and not model.is_exact:
        yield from _small_bases(basis_frame(model, likelihood))
    yield from _concurve(likelihood)
    for kind, message in check_residuals(model, likelihood, None):
        if kind in _REMEDIES:
            message = f"{message.partition('. ')[0]}. {_REMEDIES[kind]}"
        yield Finding(kind, message)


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


def _small_bases(frame: pd.DataFrame) -> Iterator[Finding]:
    frame = frame[(frame["p_value"] < CHANCE) & (frame["k-index"] < _LEAST_INDEX)]
    if len(frame):
        yield Finding(
            "basis",
            f"Basis too small: the residuals still follow a pattern along {listing(frame.index)}, "
            f"with a k-index as low as {frame['k-index'].min():.2f}. Double k and refit. If the "
            'edf then hardly rises, look for a missing term instead. See test("basis").',
        )


def concurvity_frame(likelihood: GamLikelihood) -> pd.DataFrame:
    """The share of each smooth that the other terms could stand in for: at worst, and as fitted.

    Random effects are left out, since their penalty is what tells them from the other terms.
    """
    found, problem = likelihood.coefficients, likelihood.estimate.problem
    smooths, is_used = smooths_of(found.design), np.zeros(found.design.size, bool)
    is_used[found.free] = True
    for smooth in smooths:
        is_used[smooth.span] &= not smooth.is_random
    gram = Products(problem, problem.rowwise.prior_weights).among(np.flatnonzero(is_used))
    if len(gram.lead):
        gram = gram.demoted(gram.lead >= len(parametric_columns(found.design)), gram.lead_block())
    sizes = np.sqrt(gram.square.diagonal()) + 1e-300
    whole = left = gram.square / np.outer(sizes, sizes)
    if len(gram.lead):
        left = whole - (gram.cross / sizes).T / gram.diagonal @ (gram.cross / sizes)
    shares = {}
    for smooth in smooths:
        if (own := np.isin(gram.rest, smooth.span)).any():
            square, cross = whole[own][:, own], left[~own][:, own]
            shared = square - left[own][:, own] + cross.T @ _inverse(left[~own][:, ~own]) @ cross
            coef = (found.centred[gram.rest] * sizes)[own]
            worst = np.linalg.eigvals(_inverse(square) @ shared).real.max()
            shares[smooth.label] = worst, coef @ shared @ coef / (coef @ square @ coef)
    return pd.DataFrame(shares, ["worst", "observed"], dtype=float).T.clip(0, 1)


def _inverse(square: Floats) -> Floats:
    return pinvh(square, atol=1e-11) if len(square) else square


def _concurve(likelihood: GamLikelihood) -> Iterator[Finding]:
    if len(likelihood.data.design.columns) < 2 or not len(likelihood.measures.edf):
        return
    shares, rows = concurvity_frame(likelihood)["observed"], likelihood.data.rows
    # Unrelated columns explain a share by chance, when they are nearly as many as the rows.
    others = likelihood.rank - sum(
        len(smooth.span) for smooth in smooths_of(likelihood.data.design) if smooth.is_random
    )
    shares = shares[1 - shares < (1 - _MOST_CONCURVITY) * (1 - others / rows)]
    if len(shares):
        yield Finding(
            "concurvity",
            f"Concurvity: the other terms could stand in for up to {shares.max():.0%} of "
            f"{listing(shares.index)}, so the shape and test of each are unsteady. Predictions "
            "near the data are unharmed. See concurvity(); drop a term, or give select=True.",
        )
