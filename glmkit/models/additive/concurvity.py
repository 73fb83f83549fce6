"""Whether each smooth can be told from the other terms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.linalg import pinvh

from glmkit.arrays import Floats
from glmkit.errors import listing
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.linalg.elimination import Elimination
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.models.additive.measures import Products
from glmkit.models.additive.terms import parametric_columns
from glmkit.report.findings import Finding

_MOST_CONCURVITY = 0.8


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
        left = whole - Elimination.of(gram.diagonal, gram.cross / sizes).taken()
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


def concurve(likelihood: GamLikelihood) -> Iterator[Finding]:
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
