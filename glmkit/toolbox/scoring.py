"""A fit's predictions, judged on its own rows or on new ones."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import (
    DataError,
    GlmkitWarning,
    OptionError,
    as_typed,
    check_choice,
    check_whole,
    warn,
)
from glmkit.formula.collation import level_label
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node
from glmkit.formula.values import Numeric
from glmkit.inference.bins import wilson_limits
from glmkit.inference.scoring import ranking
from glmkit.inference.scoring.measures import binary_confusion, measures
from glmkit.report.confusion import confusion_table
from glmkit.report.plots import validation
from glmkit.report.table import Table
from glmkit.results.distribution import Distribution, Forecast, Scale
from glmkit.sources.batches import as_batches
from glmkit.sources.model_data import ModelData
from glmkit.sources.new_weights import own_weights, read_option
from glmkit.sources.observed import block_response, new_response, response_rows
from glmkit.sources.response import Response
from glmkit.sources.source import Block
from glmkit.sources.survey import columns_read
from glmkit.sources.unseen import UNSEEN_CHOICES, Unseen
from glmkit.toolbox.arguments import header

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.toolbox.fit import Fit

Judgement = TypeVar("Judgement")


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
                "A ROC curve is for classes: of a classifier or the binomial family. Use "
                "plot_calibration()."
            )
        curves = {}
        for place in ranking.judged_classes(self.forecast):
            with np.errstate(invalid="ignore"):
                curve = ranking.roc(self.forecast, self.scale, place)
            if not np.isnan(area := ranking.area_under(curve)):
                curves[f"{level_label(self.classes[place])}: {area:.3f}"] = curve
        if not curves:
            raise DataError("A ROC curve needs rows of two classes, and these have one.")
        area = sum(map(ranking.area_under, curves.values())) / len(curves)
        what = "AUC" if len(self.classes) == 2 else "each class against the rest, mean AUC"
        return validation.plot_roc(curves, f"{self.response}: {what} {area:.3f}", ax)

    def plot_calibration(self, groups: int, ax: Axes | None) -> Axes:
        forecast, count = self.forecast, check_whole("groups", groups, 2)
        if self.scale != "probabilities":
            observed, predicted, _ = ranking.calibration(forecast, 0, count)
            ylabel = self.response + " per unit of exposure" * bool((forecast.exposures != 1).any())
            title = f"Gini {self.scores()['gini']:.3f}" if self.scale == "amounts" else ""
            return validation.plot_lift(observed, predicted, ylabel, title, ax)
        curves = {}
        for place in ranking.judged_classes(forecast):
            observed, predicted, trials = ranking.calibration(forecast, place, count)
            limits = wilson_limits(observed.clip(0, 1), 1.96**2 / trials)
            curves[level_label(self.classes[place])] = np.array([predicted, observed, *limits])
        return validation.plot_calibration(curves, self.response, ax)


def judged(fit: Fit, newdata: Any, weights: Any, unseen: Unseen) -> Judged:
    """It warns of rows that are left out, since figures on other rows cannot be compared."""
    found = _judged(fit, newdata, weights, unseen)
    if found.skipped:
        rows = found.skipped + len(found.forecast.weights)
        message = f"{found.skipped:,} of the {rows:,} rows have no response or no prediction"
        warn(f"{message}, and are left out.", GlmkitWarning)
    return found


def confusion(fit: Fit, newdata: Any, threshold: float, weights: Any, unseen: Unseen) -> Table:
    if not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
        raise OptionError(f"threshold must be a probability, not {as_typed(threshold)}.")
    if fit._distribution.scale != "probabilities":
        raise OptionError("A confusion table is for the binomial family. Use score().")
    found = _judged(fit, newdata, weights, unseen)
    return confusion_table(
        binary_confusion(found.forecast, threshold), found.classes, found.skipped
    )


def _judged(fit: Fit, newdata: Any, weights: Any, unseen: Unseen) -> Judged:
    if is_own_rows(newdata, weights, unseen):
        return Judged.of(fit, own_forecast(fit))
    distribution = fit._distribution
    parameters = fit._for_new_levels(distribution.parameters, unseen)
    parts = over_new_rows(fit._scored, newdata, weights, unseen, parameters, distribution.forecast)
    forecasts, incomplete = zip(*parts, strict=True)
    return Judged.of(fit, Forecast.concatenate(forecasts), sum(incomplete))


def is_own_rows(newdata: Any, weights: Any, unseen: Unseen) -> bool:
    """Whether the training rows are to be judged. It checks the options too."""
    check_choice("unseen", unseen, UNSEEN_CHOICES)
    if newdata is None and weights is not None:
        raise OptionError("weights= is for newdata. The training rows have the fit's own.")
    return newdata is None


def over_new_rows(
    data: ModelData,
    newdata: Any,
    weights: Any,
    unseen: Unseen,
    predict: Callable[[Block], Floats],
    judge: Callable[[Floats, Response], Judgement],
) -> list[tuple[Judgement, int]]:
    """For each batch, the judgement of its rows, and how many lack a response or a weight."""
    batches, new = as_batches(newdata), header(newdata)
    if weights is None:
        weights = own_weights(data, new)
    weights = read_option(data, weights, "weights", new, is_lazy=bool(batches))
    function = partial(_of_batch, data.without_rows(), weights, unseen, predict, judge)
    if not batches:
        return function(new)
    others = data.recipe.terms.response, weights
    nodes = [*data.recipe.inputs, *(node for node in others if isinstance(node, Node))]
    return batches.reduce(columns_read(nodes, new), function, operator.add)


def own_forecast(fit: Fit) -> Forecast:
    """Of the rows used, which may be read in batches."""
    function = partial(_block_forecast, fit._distribution)
    return Forecast.concatenate(fit._scored.source.reduce(function, operator.add))


def _block_forecast(distribution: Distribution, block: Block) -> list[Forecast]:
    with np.errstate(all="ignore"):
        return [distribution.forecast(distribution.parameters(block), block_response(block))]


def _of_batch(
    data: ModelData,
    weights: Node | Numeric | None,
    unseen: Unseen,
    predict: Callable[[Block], Floats],
    judge: Callable[[Floats, Response], Judgement],
    new: Data,
) -> list[tuple[Judgement, int]]:
    with np.errstate(all="ignore"):
        predicted = data.map_new(new, predict, unseen)[0]
        if isinstance(weights, Numeric) and not weights.data.ndim:
            weights = Numeric(np.full(predicted.shape[1], weights.data))
        response, frame = new_response(data, new, weights)
        if frame.used is not None:
            predicted, response = predicted[:, frame.used], response_rows(response, frame.used)
        return [(judge(predicted, response), frame.incomplete)]
