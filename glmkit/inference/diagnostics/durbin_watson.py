"""Durbin and Watson's test (1950, 1971) of each residual against the next.

The statistic is e'Ae / e'e, where A = D'D and D takes the differences of neighbours.
"""

from functools import partial
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from glmkit.arrays import Floats
from glmkit.errors import DataError, LimitError, UnsupportedError, check_choice
from glmkit.inference.diagnostics.chi_squares import chance_above
from glmkit.inference.diagnostics.rows import Sums, series_sums
from glmkit.inference.diagnostics.verdicts import ALTERNATIVES, Verdict, sided
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block

MAX_EXACT_ROWS = 2_000
_FEW_ROWS = 100  # below this the p-value is exact by default, as in lmtest
_SIGNS = {"greater": "positive", "two.sided": "not zero", "less": "negative"}


class Neighbours(NamedTuple):
    """Sums over the Pearson residuals, and over each one with the next."""

    rows: int
    total: float
    squares: float
    products: float
    squared_products: float
    squared_steps: float

    @staticmethod
    def of(model: WorkingModel) -> "Neighbours":
        return Neighbours(*series_sums(model.data.source, partial(_neighbours, model.rows), 1))

    @property
    def correlation(self) -> float:
        level = self.total**2 / self.rows
        return (self.products - level) / (self.squares - level)

    @property
    def durbin_watson(self) -> float:
        return self.squared_steps / self.squares


def _neighbours(working: WorkingRows, block: Block) -> Sums:
    residuals = working.residuals("pearson", block)
    products, steps = residuals[1:] * residuals[:-1], np.diff(residuals)
    own = len(residuals), residuals.sum(), residuals @ residuals
    return *own, products.sum(), products @ products, steps @ steps


def durbin_watson(model: WorkingModel, alternative: str, exact: bool | None) -> Verdict:
    check_choice("alternative", alternative, ALTERNATIVES)
    check_choice("exact", exact, (None, False, True))
    if not model.family.linear:
        raise UnsupportedError(
            f"The Durbin-Watson test is for least squares, not a {model.family.name} fit with the "
            f'{model.family.link.name} link. Use test("breusch-godfrey").'
        )
    if model.df_residual < 2:
        raise DataError("The Durbin-Watson test needs two residual degrees of freedom.")
    if exact and model.data.rows > MAX_EXACT_ROWS:
        raise LimitError(
            f"exact=True is limited to {MAX_EXACT_ROWS:,} rows, and the fit has "
            f"{model.data.rows:,}. With so many, the normal approximation is close."
        )
    exact = model.data.rows < _FEW_ROWS if exact is None else exact
    neighbours = Neighbours.of(model)
    statistic = neighbours.durbin_watson
    if exact:
        weights = _eigenvalues(model) - statistic
        tails = chance_above(-weights), chance_above(weights)
    else:
        mean, deviation = null_moments(model)
        tails = tuple(special.ndtr(np.array([1, -1]) * (statistic - mean) / deviation))
    columns = {"correlation": neighbours.correlation, "statistic": statistic}
    columns["p_value"] = sided(alternative, *tails)
    return Verdict.of("Durbin-Watson test", "DW", columns).noting(
        f"Alternative: the autocorrelation is {_SIGNS[alternative]}. "
        f"The p-value is {'exact' if exact else 'from the normal approximation'}."
    )


def _differences(rows: int) -> sparse.csr_array:
    identity = sparse.eye_array(rows, format="csr")
    return identity[1:] - identity[:-1]


def null_moments(model: WorkingModel) -> tuple[float, float]:
    """The statistic's mean and standard deviation, if the errors are independent.

    They take the traces of MA and its square, where M = I - X H^-1 X'. Those come from X'AX and
    X'AAX, in which a factor's block is sparse.
    """
    sums = series_sums(model.data.source, partial(_differenced_products, model.rows), 2)
    dense, lead = model.rows.inverse_factors()
    once, twice = (
        sparse.block_array([[sparse.csr_array(square), cross.T], [cross, coded]], format="csr")
        for square, cross, coded in (sums[:3], sums[3:])
    )
    rows, df, product = model.data.rows, model.df_residual, once @ dense
    corners = dense.T @ product, lead.T @ once @ lead
    trace = 2 * (rows - 1) - sum(corner.trace() for corner in corners)
    removed = np.vdot(dense, twice @ dense) + (lead * (twice @ lead)).sum()
    restored = sum((corner**2).sum() for corner in corners) + 2 * ((lead.T @ product) ** 2).sum()
    spread = 6 * rows - 8 - 2 * removed + restored - trace**2 / df
    return trace / df, sqrt(2 * max(spread, 0) / (df * (df + 2)))


def _differenced_products(working: WorkingRows, block: Block) -> Sums:
    """For DX and then AX: the dense columns' cross-products, the coded with them, and the coded."""
    x, rooted = working.layout.view(block.x), np.sqrt(working.weights(block))
    once = np.diff(x.dense * rooted)
    twice = -np.diff(once, prepend=0, append=0)
    coded: list[Any] = [np.empty((len(dense.T), 0)) for dense in (once, twice)]
    if x.coded:
        steps, columns = _differences(x.rows), sparse.vstack([p.transposed for p in x.coded]).T
        coded[0] = steps @ sparse.csr_array(columns * rooted[:, None])
        coded[1] = steps.T @ coded[0]
    pairs = zip((once, twice), coded, strict=True)
    return tuple(each for d, c in pairs for each in (d @ d.T, c.T @ d.T, c.T @ c))


def _eigenvalues(model: WorkingModel) -> Floats:
    """Those of A among the residuals."""
    block, working = model.data.source.whole(), model.rows
    x = working.layout.view(block.x).to_sparse() * np.sqrt(working.weights(block))[:, None]
    dense, lead = working.inverse_factors()
    basis = np.hstack([x @ dense, (x @ lead).toarray()])
    residuals = np.linalg.svd(basis)[0][:, int(model.rank) :]
    return np.linalg.svd(np.diff(residuals, axis=0, append=residuals[-1:]), compute_uv=False) ** 2
