"""Fitting a model again to some of its own rows, on any thread."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Indices
from glmkit.formula.frames import Data
from glmkit.immutable import immutable
from glmkit.sources.model_data import ModelData
from glmkit.sources.model_frame import ResponseKind
from glmkit.sources.resampled import encoded_rows
from glmkit.toolbox.call import Request
from glmkit.toolbox.refitting import fitter

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


@immutable
class _RowsRequest(Request):
    """Whatever a model asks to have encoded is learned from all the rows, once, and then cut."""

    rows: Indices
    encoded: dict[Any, ModelData]

    def encode(self, response: ResponseKind, every_level: bool = False) -> ModelData:
        if (key := (self.terms.text, response, every_level)) not in self.encoded:
            self.encoded[key] = super().encode(response, every_level)
        return encoded_rows(self.encoded[key], self.rows)


class Refitter:
    def __init__(self, fit: Fit) -> None:
        self._fit, (self._model, self._request) = fit, fitter(fit)
        self._encoded: dict[Any, ModelData] = {}

    def on_table(self, table: Data, **options: Any) -> Fit:
        """The formula and the model both learn again. `options` are those that choose rows."""
        return self._model(replace(self._request, table=table, **options))

    def on_rows(self, rows: Indices) -> Fit:
        """The model learns again, but the columns stay. The rows ascend, and may repeat."""
        if self._fit._refitted:
            return self._fit._refitted(encoded_rows(self._fit._data, rows))
        given: dict[str, Any] = vars(self._request) | {"table": self._request.table.fork()}
        return self._model(_RowsRequest(**given, rows=rows, encoded=self._encoded))

    def on_repeats(self, counts: Indices, as_weights: bool) -> Fit:
        """`as_weights` allows a quicker fit with the same estimates, but not the same errors."""
        if as_weights and self._fit._refitted:
            rows = np.flatnonzero(counts)
            return self._fit._refitted(encoded_rows(self._fit._data, rows, counts[rows] * 1.0))
        return self.on_rows(np.arange(len(counts)).repeat(counts))
