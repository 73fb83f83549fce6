"""A fit's predictions, judged on its own rows or on new ones."""

from __future__ import annotations

import operator
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.errors import (
    DataError,
    FormulaError,
    GlmkitWarning,
    OptionError,
    as_typed,
    check_whole,
    warn,
)
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, names_in, parse
from glmkit.formula.values import Numeric
from glmkit.inference.scoring import ranking
from glmkit.inference.scoring.measures import binary_confusion, measures
from glmkit.report.confusion import confusion_table
from glmkit.report.plots import validation
from glmkit.report.table import Table
from glmkit.results.distribution import Distribution, Forecast, Scale
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import ModelData
from glmkit.sources.observed import block_response, new_response, response_rows
from glmkit.sources.source import Block
from glmkit.sources.survey import columns_read
from glmkit.toolbox.arguments import header

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.toolbox.fit import Fit


class Judged(NamedTuple):
    """The forecast of the rows that have both a response and a prediction."""

    forecast: Forecast
    scale: Scale
    response: str
    classes: list[Any]
    skipped: int  # the other rows

    @staticmethod
    def of(fit: Fit, forecast: Forecast, incomplete: int = 0) -> Judged:
        distribution, known = fit._distribution, forecast.known
        if not known.any():
            raise DataError("No row has both a response and a prediction.")
        classes = [0, 1] if distribution.classes is None else distribution.classes.tolist()
        skipped = incomplete + int(np.count_nonzero(~known))
        forecast = forecast if known.all() else forecast.take(known)
        return Judged(forecast, distribution.scale, fit._modelled, classes, skipped)

    def scores(self) -> pd.Series:
        return measures(self.forecast, self.scale)

    def plot_roc(self, ax: Axes | None) -> Axes:
        if self.scale in ("numbers", "amounts"):
            raise OptionError(
                f"A ROC curve is for classes, and {self.response} is not. Use plot_calibration()."
            )
        curves = {}
        for place in ranking.judged_classes(self.forecast):
            with np.errstate(invalid="ignore"):
                curve = ranking.roc(self.forecast, self.scale, place)
            if not np.isnan(area := ranking.area_under(curve)):
                curves[f"{level_label(self.classes[place])}: {area:.3f}"] = curve
        if not curves:
            raise DataError(f"A ROC curve needs rows of two classes of {self.response}.")
        area = sum(map(ranking.area_under, curves.values())) / len(curves)
        what = "AUC" if len(self.classes) == 2 else "each class against the rest, mean AUC"
        return validation.plot_roc(curves, f"{self.response}: {what} {area:.3f}", ax)

    def plot_calibration(self, groups: int, ax: Axes | None) -> Axes:
        forecast, count = self.forecast, check_whole("groups", groups, 2)
        if self.scale != "probabilities":
            means = ranking.calibration(forecast, 0, count)
            ylabel = self.response + " per unit of exposure" * bool((forecast.exposures != 1).any())
            title = f"Gini {self.scores()['gini']:.3f}" if self.scale == "amounts" else ""
            return validation.plot_lift(means.observed, means.predicted, ylabel, title, ax)
        curves = {}
        for place in ranking.judged_classes(forecast):
            means = ranking.calibration(forecast, place, count)
            curve = means.predicted, means.observed, *ranking.wilson_limits(means)
            curves[level_label(self.classes[place])] = np.array(curve)
        return validation.plot_calibration(curves, self.response, ax)


def judged(fit: Fit, newdata: Any, weights: Any) -> Judged:
    """It warns of rows that are left out, since figures on other rows cannot be compared."""
    found = _judged(fit, newdata, weights)
    if found.skipped:
        rows = found.skipped + len(found.forecast.weights)
        message = f"{found.skipped:,} of the {rows:,} rows have no response or no prediction"
        warn(f"{message}, and are left out.", GlmkitWarning)
    return found


def confusion(fit: Fit, newdata: Any, threshold: float, weights: Any) -> Table:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise OptionError(f"threshold must be a probability, not {as_typed(threshold)}.")
    if fit._distribution.scale != "probabilities":
        raise OptionError("A confusion table is for the binomial family. Use score().")
    found = _judged(fit, newdata, weights)
    return confusion_table(
        binary_confusion(found.forecast, threshold), found.classes, found.skipped
    )


def _judged(fit: Fit, newdata: Any, weights: Any) -> Judged:
    data, distribution = fit._data, fit._distribution
    if newdata is None:
        if weights is not None:
            raise OptionError("weights= is for newdata. The training rows have the fit's own.")
        return Judged.of(fit, own_forecast(fit))
    batches, new = as_batches(newdata), header(newdata)
    weights = _weights(data, new, weights)
    if batches and isinstance(weights, Numeric):
        raise OptionError("With lazy newdata, weights must be an R expression, or 1 for none.")
    function = partial(_new_forecast, data.without_rows(), distribution, weights)
    if batches:
        nodes = [*data.recipe.inputs, *filter(None, [data.recipe.terms.response, weights])]
        parts = batches.reduce(columns_read(nodes, new), function, operator.add)
    else:
        parts = function(new)
    forecasts, incomplete = zip(*parts, strict=True)
    return Judged.of(fit, Forecast.concatenate(forecasts), sum(incomplete))


def own_forecast(fit: Fit) -> Forecast:
    """Of the rows used, which may be read in batches."""
    function = partial(_block_forecast, fit._distribution)
    return Forecast.concatenate(fit._data.source.reduce(function, operator.add))


def _block_forecast(distribution: Distribution, block: Block) -> list[Forecast]:
    with np.errstate(all="ignore"):
        return [distribution.forecast(distribution.parameters(block), block_response(block))]


def _new_forecast(
    data: ModelData, distribution: Distribution, weights: Node | Numeric | None, new: Data
) -> list[tuple[Forecast, int]]:
    """With the count of rows that lack a response or a weight."""
    with np.errstate(all="ignore"):
        parameters = data.map_new(new, distribution.parameters)[0]
        response, frame = new_response(data, new, weights)
        if frame.used is not None:
            parameters, response = parameters[:, frame.used], response_rows(response, frame.used)
        return [(distribution.forecast(parameters, response), frame.incomplete)]


def _weights(data: ModelData, new: Data, given: Any) -> Node | Numeric | None:
    """Those given for the new rows, or else the fit's own expression."""
    remedy = "Give weights= as an array or an R expression, or weights=1 for none."
    if given is None:
        own, context = data.recipe.weights, data.recipe.context
        if own is None:
            return None
        if isinstance(own, Numeric) or any(np.ndim(context.get(n, 0)) for n in names_in(own)):
            raise OptionError(f"The fit's weights were an array, so newdata has none. {remedy}")
        try:
            data.scope(new).evaluate(own)
        except FormulaError:
            raise DataError(
                f"newdata lacks a column of weights = {deparse(own)}. {remedy}"
            ) from None
        return own
    if isinstance(given, str):
        return parse(given)
    if isinstance(given, Real) and float(given) == 1:
        return None
    if not isinstance(vector := new.vector(given, "weights"), Numeric):
        raise DataError("weights must be numbers, not text or categories.")
    return vector
