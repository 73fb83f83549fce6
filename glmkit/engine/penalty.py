"""What a penalty holds back: which coefficients, and how hard beside one another."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.formula.terms import TermKey
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

_ROUNDING = 1e-13  # a column that varies by less than this share of its size is constant


@immutable
class Penalty:
    """The sum over j of strength[j] * shapes[j] @ coefficients ** 2. Shapes may overlap."""

    shapes: Floats  # strengths x coefficients, none negative

    @staticmethod
    def even(size: int, free_intercept: bool) -> "Penalty":
        """One strength, alike on every coefficient but a free intercept."""
        return Penalty(1.0 * (np.arange(size) >= free_intercept)[None])

    @staticmethod
    def of(
        data: ModelData,
        scale: bool = False,
        free: Iterable[TermKey] = (),
        penalize_intercept: bool = False,
    ) -> "Penalty":
        """One strength. With `scale` it is as if each column had a standard deviation of one."""
        design, shape = data.design, np.ones(data.design.size)
        if scale:
            moments = data.source.reduce(partial(Moments.of, data.layout), Moments.merge)
            shape = np.where(moments.variances > 0, moments.variances, 1.0)
        shape[design.columns_of(free)] = 0
        shape[design.intercepts] = penalize_intercept
        return Penalty(shape[None])

    @cached
    def held(self) -> Mask:
        """The coefficients that some strength acts on."""
        return np.asarray(self.shapes.any(axis=0))

    def at(self, strengths: Floats | float) -> Floats:
        """The factor on each coefficient's square, as `Problem.penalised` takes it."""
        return np.atleast_1d(strengths) @ self.shapes


class Moments(NamedTuple):
    """Of the model's columns, as they are stored, under the prior weights."""

    weight: float
    means: Floats
    squares: Floats  # summed, about the means

    @staticmethod
    def of(layout: Layout, block: Block) -> "Moments":
        x = layout.view(block.x)
        weights = block.weighted(np.ones(x.rows))
        weight = float(weights.sum())
        stored = x.transposed_times(weights) / (weight or 1.0)
        centred = x.dense - stored[: len(x.dense), None]
        dense = np.square(centred, out=centred).dot(weights)
        squares = np.concatenate([dense, *(part.totals(part.scaled(weights)) for part in x.coded)])
        # A row lies in one cell of a coded part, so a mixture of cells has no cross terms.
        squares = layout.contract(squares) if layout.mix is None else squares @ layout.mix.power(2)
        means = layout.contract(stored)
        coded = layout.contract(np.where(np.arange(len(stored)) < len(x.dense), 0, stored))
        return Moments(weight, means, squares - weight * coded**2)

    def merge(self, other: "Moments") -> "Moments":
        weight, gap = self.weight + other.weight, other.means - self.means
        share = other.weight / (weight or 1.0)
        squares = self.squares + other.squares + self.weight * share * gap**2
        return Moments(weight, self.means + share * gap, squares)

    @property
    def variances(self) -> Floats:
        """Over the total weight, as in glmnet. A constant column's is exactly zero."""
        variances = self.squares / self.weight
        return np.where(variances > (_ROUNDING * self.means) ** 2, variances, 0.0)
