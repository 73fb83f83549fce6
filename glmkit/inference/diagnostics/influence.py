"""How much each row sways the fit, by R's definitions."""

from collections.abc import Callable
from functools import partial
from math import nan

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import LimitError
from glmkit.immutable import immutable
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block

COLUMNS = ["hat", "cooks_distance", "rstandard", "rstudent", "dffits"]
MAX_DFBETAS = 250_000_000


@immutable
class Influence:
    """Turns a block into the rows of COLUMNS, which are NaN where the leverage is one."""

    working: WorkingRows
    dispersion: float
    deviance: float
    rank: float
    df_residual: float
    is_given: bool  # the dispersion

    @staticmethod
    def of(model: WorkingModel) -> "Influence":
        return Influence(
            model.rows,
            model.dispersion,
            model.deviance,
            model.rank,
            model.df_residual,
            model.is_given,
        )

    def _left_out(self, block: Block) -> tuple[Floats, Floats, Floats, Floats]:
        """The leverage, one less it, the deviance residual, and sigma without the row."""
        working = self.working
        hat = working.leverages(block, working.weights(block))
        rest = np.where(hat < 1, 1 - hat, nan)
        deviance = working.residuals("deviance", block)
        others = np.maximum(self.deviance - deviance**2 / rest, 0)
        variance = others / (self.df_residual - 1 if self.df_residual > 1 else nan)
        return hat, rest, deviance, np.sqrt(self.dispersion if self.is_given else variance)

    def __call__(self, block: Block) -> Floats:
        family, (hat, rest, deviance, sigma) = self.working.family, self._left_out(block)
        pearson = deviance if family.linear else self.working.residuals("pearson", block)
        studentized = np.copysign(np.sqrt(deviance**2 + hat * pearson**2 / rest), deviance)
        cooks_distance = (pearson / rest) ** 2 * hat / (self.dispersion * self.rank)
        rstandard = deviance / np.sqrt(self.dispersion * rest)
        # As in R, a family with a parameter of its own is scaled though its dispersion is one.
        is_scaled = family.dispersion != 1 or family.parameter is not None
        rstudent = studentized / sigma if is_scaled else studentized
        dffits = deviance * np.sqrt(hat) / (sigma * rest)
        return np.array([hat, cooks_distance, rstandard, rstudent, dffits])

    def changes(self, directions: Floats, block: Block) -> Floats:
        """What each row adds to some coefficients, given their `directions`, over sigma."""
        working, (_, rest, deviance, sigma) = self.working, self._left_out(block)
        # Under a falling link, a response above its mean pulls the linear predictor down.
        pull = np.copysign(deviance, working.scores(block, np.ones(len(rest))))
        pull *= np.sqrt(working.weights(block)) / (rest * sigma)
        return working.times(block, directions) * pull


def dfbetas(model: WorkingModel, places: Indices) -> Callable[[Block], Floats]:
    """Turns a block into a row for each of these coefficients; NaN for an infinite one."""
    if model.data.rows * len(places) > MAX_DFBETAS:
        raise LimitError(
            f"dfbetas is limited to {MAX_DFBETAS:,} values, and this is {model.data.rows:,} rows "
            f"by {len(places):,} coefficients. Name the coefficients or terms in parm."
        )
    layout = model.rows.layout
    units = sparse.eye_array(layout.size, format="csr")[places]
    picks = layout.centred_rows(units).toarray()
    directions = np.array([model.information.solve(pick) for pick in picks]).reshape(picks.shape)
    variances = np.where(model.coefficients.infinite[places], nan, np.vecdot(directions, picks))
    return partial(Influence.of(model).changes, directions / np.sqrt(variances)[:, None])
