"""Fitting a model again to some of its own rows, on any thread."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.arrays import Indices
from glmkit.formula.frames import Data
from glmkit.formula.values import Numeric
from glmkit.immutable import immutable
from glmkit.results.scores import row_counts
from glmkit.sources.model_data import ModelData
from glmkit.sources.recipe import ResponseKind
from glmkit.sources.resampled import encoded_rows, frame_places
from glmkit.toolbox.call import Request
from glmkit.toolbox.refitting import fitter

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


@immutable
class _RowsRequest(Request):
    """Whatever a model asks to have encoded is learned from all the rows, once, and then cut."""

    cut: Callable[[ModelData], ModelData]
    encoded: dict[Any, ModelData]

    def encode(
        self,
        response: ResponseKind,
        every_level: bool | frozenset[str] = False,
        passes: int | None = None,
        wide: bool = False,
    ) -> ModelData:
        if (key := (self.terms.text, response, every_level)) not in self.encoded:
            self.encoded[key] = super().encode(response, every_level, wide=wide)
        return self.cut(self.encoded[key])


def _recounted(data: ModelData, counts: Indices) -> ModelData:
    """The recipe gets the new weights too, so that `update` of a refit keeps them."""
    rows, places = np.flatnonzero(counts), frame_places(data)
    drawn = encoded_rows(data, rows, counts[rows] / data.source.gather(row_counts)[rows])
    # Copies of one row, which a subset can make, share their total.
    totals, copies = (np.bincount(places, n, data.frame_rows) for n in (counts, counts > 0))
    weights = Numeric(totals / np.maximum(copies, 1))
    return replace(drawn, recipe=replace(drawn.recipe, weights=weights))


class Refitter:
    def __init__(self, fit: Fit) -> None:
        self._fit, (self._model, self._request) = fit, fitter(fit)
        self._encoded: dict[Any, ModelData] = {}

    def on_table(self, table: Data, own: Mapping[str, Any], **options: Any) -> Fit:
        """The formula and the model both learn again, with new options: its own, and for rows."""
        return self._model(replace(self._request, table=table, **options), **own)

    def on_rows(self, rows: Indices) -> Fit:
        """The model learns again, but the columns stay. The rows ascend, and may repeat."""
        return self._on(partial(encoded_rows, rows=rows))

    def on_counts(self, counts: Indices) -> Fit:
        """For weights that count rows: as `on_rows`, with these counts in their place."""
        return self._on(partial(_recounted, counts=counts))

    def on_repeats(self, counts: Indices, as_weights: bool) -> Fit:
        """`as_weights` allows a quicker fit with the same estimates, but not the same errors."""
        if as_weights and self._fit._refitted:
            rows = np.flatnonzero(counts)
            return self._fit._refitted(encoded_rows(self._fit._data, rows, counts[rows] * 1.0))
        return self.on_rows(np.arange(len(counts)).repeat(counts))

    def _on(self, cut: Callable[[ModelData], ModelData]) -> Fit:
        if self._fit._refitted:
            return self._fit._refitted(cut(self._fit._data))
        given: dict[str, Any] = vars(self._request) | {"table": self._request.table.fork()}
        return self._model(_RowsRequest(**given, cut=cut, encoded=self._encoded))
