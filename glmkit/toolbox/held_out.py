"""Predictions for some of a fit's rows, from a fit that has learned nothing from them."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, GlmkitWarning, listing, warn
from glmkit.formula.values import Numeric
from glmkit.immutable import cached
from glmkit.inference.resampling.learning import learns_from_rows
from glmkit.results.distribution import Forecast
from glmkit.sources.observed import new_response, own_response, response_rows
from glmkit.sources.resampled import LostClassError, RowColumns, frame_places, split_rows
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.toolbox.row_refits import Refitter
from glmkit.toolbox.support import Part
from glmkit.toolbox.units import is_by_row, units_of

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


class HeldOut:
    """Its methods take positions among the rows used, in ascending order.

    Rows of the frame that have the same key in `frame_keys` are held out together, used or not.
    """

    def __init__(self, fit: Fit, unseen: Unseen = "nan", frame_keys: Any = None) -> None:
        data, self._unseen, self._frame_keys = fit._data, unseen, frame_keys
        self._fit, self._response, self._refitter = fit, own_response(data), Refitter(fit)
        # A subset may repeat a row, whose copies must then leave with it.
        has_copies = data.mask is not None and np.count_nonzero(data.mask) < data.rows
        self._keeps_columns = not (fit._refitted is None or has_copies or learns_from_rows(data))

    @property
    def has_closed_form(self) -> bool:
        """Whether `by_leverage` equals a refit without each row."""
        parts = {Part.LIKELIHOOD, Part.WORKING_MODEL}
        return (
            self._keeps_columns and parts <= self._fit._PARTS and self._fit._likelihood.is_quadratic
        )

    def by_leverage(self) -> Forecast:
        """In least squares, leaving a row out divides its residual by one less its leverage."""
        working = self._fit._working.rows

        def left_out(block: Block) -> Floats:
            hat = working.leverages(block, working.weights(block))
            return block.y - (block.y - working.eta(block)) / np.where(hat < 1, 1 - hat, np.nan)

        eta = self._fit._data.source.gather(left_out)
        return self._fit._distribution.forecast(eta[None], self._response)

    def forecast(self, rows: Indices) -> Forecast:
        if self._keeps_columns:
            with suppress(LostClassError):
                if self.is_final(found := self._from_encoded(rows)):
                    return found
        return self._from_formula(rows)

    def is_final(self, forecast: Forecast) -> bool:
        """Encoded rows have NaN for an unseen level, which only the formula can average over."""
        return self._unseen == "nan" or bool(forecast.known.all())

    def unpredicted(self, rows: Indices) -> Forecast:
        with np.errstate(all="ignore"):
            nothing = np.full((self._parameter_count, len(rows)), np.nan)
            return self._fit._distribution.forecast(nothing, response_rows(self._response, rows))

    @cached
    def _parameter_count(self) -> int:
        return len(self._fit._data.source.map(self._fit._distribution.parameters)[0])

    def _from_encoded(self, rows: Indices) -> Forecast:
        assert self._fit._refitted
        others, held = split_rows(self._fit._data, rows)
        distribution = self._fit._refitted(others)._distribution
        # Without its response a block is new, and has NaN where the fit cannot estimate it.
        unknown: Any = None
        parameters = held.gather(lambda block: distribution.parameters(replace(block, y=unknown)))
        return distribution.forecast(parameters, response_rows(self._response, rows))

    @cached
    def _columns(self) -> RowColumns:
        return RowColumns.of(self._fit._data)

    @cached
    def _inner_folds(self) -> Any:
        """Those of the frame's rows, if the model has folds of its own that were given by row."""
        folds = self._fit._call.options.get("folds")
        return units_of(self._fit, folds, "folds").in_frame if is_by_row(folds) else None

    def _from_formula(self, rows: Indices) -> Forecast:
        """As in R, the formula also learns from rows that are neither used nor held out."""
        places, is_kept = frame_places(self._fit._data), np.ones(self._fit._data.frame_rows, bool)
        is_kept[places[rows]] = False
        if self._frame_keys is not None:
            is_kept &= ~np.isin(self._frame_keys, self._frame_keys[places[rows]])
        training = places[is_kept[places]]
        subset = Numeric(is_kept.cumsum()[training] - 1.0)
        table = self._columns.at(np.flatnonzero(is_kept))
        own = {} if self._inner_folds is None else {"folds": self._inner_folds[is_kept]}
        trained = self._refitter.on_table(table, own, subset=subset, **self._columns.options)
        data, held = trained._scored, self._columns.at(places[rows])
        function = trained._for_new_levels(trained._distribution.parameters, self._unseen)
        parameters = data.map_new(held, function, self._unseen)[0]
        if self._fit._data.classes:
            parameters = self._for_every_class(trained, parameters)
            response = response_rows(self._response, rows)
        else:
            # The response too may be on a learned scale, as in scale(y).
            response = new_response(data, held, data.recipe.weights)[0]
        has_lost = len(data.classes or ()) < len(self._fit._data.classes or ())
        return (self._fit if has_lost else trained)._distribution.forecast(parameters, response)

    def _for_every_class(self, trained: Fit, scores: Floats) -> Floats:
        """A class that the fit never saw has no chance."""
        classes, known = self._fit._data.classes or (), trained._data.classes or ()
        if known == classes:
            return scores
        if [level for level in classes if level in known] != list(known):
            raise DataError("The response's classes depend on the rows. Make it a column.")
        lost = listing(level for level in classes if level not in known)
        warn(f"Only this fold has rows of {lost}, so they have no chance.", GlmkitWarning)
        widened = np.full(
            (len(classes), scores.shape[1]), np.where(np.isnan(scores[0]), np.nan, -np.inf)
        )
        widened[[level in known for level in classes]] = scores
        return widened
