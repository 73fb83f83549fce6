"""How much each row sways the fit, by R's definitions."""

from math import nan

import numpy as np

from glmkit.arrays import Floats
from glmkit.immutable import immutable
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block

COLUMNS = ["hat", "cooks_distance", "rstandard", "rstudent", "dffits"]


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

    def __call__(self, block: Block) -> Floats:
        working, family = self.working, self.working.family
        hat = working.leverages(block, working.weights(block))
        rest = np.where(hat < 1, 1 - hat, nan)
        deviance = working.residuals("deviance", block)
        pearson = deviance if family.linear else working.residuals("pearson", block)
        others = np.maximum(self.deviance - deviance**2 / rest, 0)
        variance = others / (self.df_residual - 1 if self.df_residual > 1 else nan)
        sigma = np.sqrt(self.dispersion if self.is_given else variance)  # with the row left out
        studentized = np.copysign(np.sqrt(deviance**2 + hat * pearson**2 / rest), deviance)
        cooks_distance = (pearson / rest) ** 2 * hat / (self.dispersion * self.rank)
        rstandard = deviance / np.sqrt(self.dispersion * rest)
        rstudent = studentized if family.name in ("binomial", "poisson") else studentized / sigma
        dffits = deviance * np.sqrt(hat) / (sigma * rest)
        return np.array([hat, cooks_distance, rstandard, rstudent, dffits])
