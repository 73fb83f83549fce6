"""A sample of a fit's rows, with each smooth's variables in them, for pictures and checks."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.smooths.penalties import Smooth
from glmkit.formula.syntax import Node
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
    kind: Any  # of the first variable, so that dates can be shown as dates


class Sampler:
    """It draws at random, with a fixed seed, so that the data's order does not show."""

    def __init__(self, model: WorkingModel, most: int) -> None:
        self._inputs, self._most = Inputs.of(model.data), most
        pearson, weights = model.data.source.gather(partial(_residuals, model.rows))
        self._residuals = pearson / np.sqrt(weights.mean())

    def __call__(self, smooth: Smooth) -> SmoothRows:
        inputs, rows = self._inputs, np.arange(len(self._residuals))
        if smooth.by is not None and smooth.level is not None:
            factor = as_factor(inputs.evaluate(smooth.by, {}), smooth.label)
            rows = rows[inputs.used(factor.codes) == factor.levels.index(smooth.level)]
        rows = np.random.default_rng(0).choice(rows, min(len(rows), self._most), replace=False)
        values = [self._numbers(node) for node in smooth.variables]
        points = np.array([value.data[rows] for value in values])
        multipliers = None
        if smooth.by is not None and smooth.level is None:
            multipliers = self._numbers(smooth.by).data[rows]
        return SmoothRows(points, self._residuals[rows], multipliers, values[0].kind)

    def _numbers(self, node: Node) -> Numeric:
        value = self._inputs.evaluate(node, {})
        assert isinstance(value, Numeric)
        return Numeric(self._inputs.used(value.data.ravel()), value.kind)


def _residuals(working: WorkingRows, block: Block) -> Floats:
    signs = np.sign(working.family.link.derivative(working.eta(block)))
    return np.array([signs * working.residuals("pearson", block), working.weights(block)])
