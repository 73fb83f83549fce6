"""A model's predictions along one variable, with the data to set beside them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from scipy import sparse, special

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError
from glmkit.formula.evaluate import Scope
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, Number
from glmkit.formula.values import Numeric
from glmkit.immutable import immutable
from glmkit.inference.effects.binned_means import Responses, means_of
from glmkit.inference.effects.grid import Axis, Grid
from glmkit.report.plots.curves import BinnedMeans, Observations
from glmkit.results.combinations import quantile
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.text import TextData

MAX_CURVES = 20
_FEWEST_ON_A_CURVE, _MOST_IN_ALL = 4, 36  # bins, so that those of many curves can be told apart


@immutable
class EffectCurves:
    """One curve along `axis` for each outcome, and for each value of any second variable."""

    model: Predictive | LinearPredictive
    grid: Grid
    axis: Axis
    x: Floats
    by: Axis | None
    by_values: Floats  # one, which means nothing, if there is no `by`
    predicted: Floats  # (outcomes, the fit and any two ends of its interval, x for each by-value)

    @property
    def by_class(self) -> bool:
        """Of two classes only the second is drawn, as for a binomial fit: the first mirrors it."""
        return len(self.model.outcomes) > 2

    @property
    def heights(self) -> Floats:
        """As (curves, the fit and any two ends of its interval, x)."""
        parts = np.split(self.predicted[self._drawn], len(self.by_values), axis=-1)
        return np.concatenate(np.stack(parts, axis=1))

    @property
    def names(self) -> list[str]:
        """Of the curves."""
        outcomes = self.model.outcomes if self.by_class else [""]
        groups = self.by.labels(self.by_values) if self.by else [""]
        return [", ".join(filter(None, pair)) for pair in product(outcomes, groups)]

    @property
    def held(self) -> str:
        return self.grid.held(*(axis.name for axis in (self.axis, self.by) if axis))

    @property
    def is_adjusted(self) -> bool:
        """Whether rows differ from their curve in more than their place along it."""
        is_coarse = self.by is not None and len(self.by.distinct) > len(self.by_values)
        return bool(self.held or is_coarse or self.model.data.recipe.offsets)

    def rows(self, responses: Responses) -> tuple[Observations, bool]:
        """A point for each row, and whether those were moved to the curves' offset."""
        data, family, groups = self.model.data, self.model.family, self._groups
        x = self.axis.shown(self.axis.values)
        if self.by_class:
            # Each class's rows are a strip below the curves.
            codes = data.source.gather(lambda block: block.y).astype(np.intp)
            strips = -0.04 - 0.1 * codes / len(self.model.outcomes)
            return Observations(x, strips, codes * len(self.by_values) + groups), False
        y = responses.observed[-1]
        link, shift = family and family.link.name, np.zeros(1)
        if link in ("log", "identity"):
            shift = _offset_shift(data, self.grid, [a.name for a in (self.axis, self.by) if a])
        y = y * np.exp(shift) if link == "log" else y + shift
        return Observations(x, y, groups if self.by else None), bool(shift.any())

    def binned(self, responses: Responses, count: int | None, level: float) -> list[BinnedMeans]:
        """For each curve, the observed means of the rows nearest to it, moved to its held values.

        Each level of a factor is a bin, whatever the `count`.
        """
        axis, groups, held = self.axis, self._groups, None
        if self.is_adjusted:
            given = {self.by.name: self.by_values[groups]} if self.by else {}
            given[axis.name] = np.where(axis.is_present, axis.values, self.x[0])
            rows = Data(self.grid.filled(given))
            held = self.model.data.map_new(rows, partial(means_of, self.model))[0]
        along = axis.shown(axis.values) if axis.is_discrete else axis.values
        most = max(_FEWEST_ON_A_CURVE, _MOST_IN_ALL // len(self.names))
        by_group = []
        for group in range(len(self.by_values)):
            members = np.flatnonzero((groups == group) & axis.is_present)
            wanted = len(self.x) if axis.is_discrete else count
            wanted = wanted or min(responses.bin_count(members), most)
            by_group.append(responses.binned(along, members, wanted, level, held)[self._drawn])
        found = [means for outcome in zip(*by_group, strict=True) for means in outcome]
        return found if axis.is_discrete else [m._replace(x=axis.shown(m.x)) for m in found]

    @property
    def _drawn(self) -> slice:
        """Of the outcomes."""
        return slice(None if self.by_class else -1, None)

    @property
    def _groups(self) -> Indices:
        """The by-value nearest to each row."""
        if self.by is None:
            return np.zeros(self.model.data.rows, dtype=np.intp)
        return np.searchsorted((self.by_values[1:] + self.by_values[:-1]) / 2, self.by.values)


def with_constant_offset(data: ModelData) -> ModelData:
    """An offset given as an array has no value for new rows, so they get its mean."""
    given = data.recipe.offset
    if not (isinstance(given, Numeric) and given.data.size):
        return data
    values = given.data if data.used is None or not given.data.ndim else given.data[data.used]
    return replace(data, recipe=replace(data.recipe, offset=Number(float(values.mean()))))


def outcome_heights(
    model: Predictive | LinearPredictive, rows: Data, level: float | None
) -> Floats:
    """As (outcomes, the fit and the two ends of any interval, rows).

    An interval needs linear predictors. It is by the delta method on the logit of a probability,
    or on the log of a mean.
    """
    if isinstance(model, Predictive):
        return model.data.map_new(rows, model.means)[0][:, None]

    def heights(block: Block) -> Floats:
        found, eta = model.coefficients, model.eta(block)
        gradients = model.gradients(sparse.csr_array(found.layout.spelled_out(block.x)), eta)
        linear, errors = np.array([found.combine(row)[:2] for row in gradients]).transpose(1, 0, 2)
        p = np.where(np.isnan(linear), np.nan, model.inverse_link(eta))
        if level is None:
            return p[:, None]
        width = quantile(found.df, level) * errors
        if not model.outcomes:
            return np.stack([p, p * np.exp(-width / p), p * np.exp(width / p)], axis=1)
        inside = np.clip(p, 1e-300, 1 - 2**-53)
        half = width / (inside * (1 - inside))
        ends = (special.expit(special.logit(inside) + side * half) for side in (-1, 1))
        return np.stack([p, *ends], axis=1)

    return model.data.map_new(rows, heights)[0]


def effect_curves(
    model: Predictive | LinearPredictive,
    predict: Callable[[Any], Floats],
    variable: str | None,
    by: str | None,
) -> EffectCurves:
    """`predict` turns new rows into heights, as `outcome_heights` lays them out."""
    data = model.data
    if isinstance(data, TextData):
        raise OptionError("Text has no typical value to draw a curve at. Use plot().")
    grid = Grid(data)
    if not grid.axes:
        raise OptionError("The model has no predictor whose effect could be drawn.")
    axis = grid[next(iter(grid.axes)) if variable is None else variable]
    varied, values = {axis.name: axis.span()}, np.zeros(1)
    if by is not None:
        if grid[by] is axis:
            raise OptionError(f"by must name another variable than {by!r}.")
        varied[by] = values = grid[by].few()
        if len(values) > MAX_CURVES:
            raise LimitError(
                f"by={by!r} has {len(values):,} levels, and at most {MAX_CURVES} curves are drawn."
            )
    predicted = predict(grid.rows(varied))
    if np.isnan(predicted).all():
        raise DataError(
            f"The fit cannot estimate the effect of {axis.name} with the other variables held "
            "still, because some coefficients are aliased. Remove the terms that have them."
        )
    second = None if by is None else grid[by]
    return EffectCurves(model, grid, axis, varied[axis.name], second, values, predicted)


def _offset(scope: Scope, given: Node | Numeric) -> Any:
    value = given if isinstance(given, Numeric) else scope.evaluate(given)
    assert isinstance(value, Numeric)
    return np.ravel(value.data)


def _offset_shift(data: ModelData, grid: Grid, varied: list[str]) -> Floats:
    """How each row's offset changes when the variables that are not drawn become typical.

    Without this, counts over different exposures would lie nowhere near the curve.
    """
    if not data.recipe.offsets:
        return np.zeros(1)
    scope = data.scope(Data(grid.filled({name: grid[name].values for name in varied})))
    held = sum(_offset(scope, node) for node in data.recipe.offsets)
    shift = held - data.source.gather(lambda block: block.offset)
    return np.where(np.abs(shift) < 1e-12, 0, shift)
