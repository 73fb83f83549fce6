"""A sample of a fit's rows, with each smooth's variables in them, for pictures and checks."""

from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.smooths.penalties import Smooth
from glmkit.formula.values import Numeric
from glmkit.formula.variables import as_factor
from glmkit.inference.effects.inputs import Inputs
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block


class SmoothRows(NamedTuple):
    """Rows that a smooth acts on."""

    points: Floats  # (variables, rows)
    residuals: Floats  # the working ones, each scaled to the variance of a row of mean weight
    multipliers: Floats | None  # a numeric `by`


class Sampler:
    """It draws at random, with a fixed seed, so that the data's order does not show."""

    def __init__(self, model: WorkingModel, most: int) -> None:
        self.inputs, self._most = Inputs.of(model.data), most
        pearson, weights = model.data.source.gather(partial(_residuals, model.rows))
        self._residuals = pearson / np.sqrt(weights.mean())

    def __call__(self, smooth: Smooth) -> SmoothRows:
        inputs, rows, multipliers = self.inputs, np.arange(len(self._residuals)), None
        if smooth.by is not None:
            by = inputs.evaluate(smooth.by, {})
            if smooth.level is not None:
                factor = as_factor(by, smooth.label)
                rows = rows[inputs.used(factor.codes) == factor.levels.index(smooth.level)]
            else:
                multipliers = _numbers(inputs, by)
        rows = np.random.default_rng(0).choice(rows, min(len(rows), self._most), replace=False)
        points = [_numbers(inputs, inputs.evaluate(node, {}))[rows] for node in smooth.variables]
        multipliers = None if multipliers is None else multipliers[rows]
        return SmoothRows(np.array(points), self._residuals[rows], multipliers)


def _numbers(inputs: Inputs, value: object) -> Floats:
    assert isinstance(value, Numeric)
    return inputs.used(value.data.ravel())


def _residuals(working: WorkingRows, block: Block) -> Floats:
    signs = np.sign(working.family.link.derivative(working.eta(block)))
    return np.array([signs * working.residuals("pearson", block), working.weights(block)])
