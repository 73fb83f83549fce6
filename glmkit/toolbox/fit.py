"""What every fit has: its call, its rows, and labelled results."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.formula.frames import Data
from glmkit.immutable import cached
from glmkit.labelled import index_of, series_of
from glmkit.report.summary import Summary
from glmkit.sources.batches import as_batches
from glmkit.sources.learning import used_context
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.survey import columns_read
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.new_weights import own_weights, with_new_weights


class Fit(ABC):
    """A fit never changes, and each labelled result is the caller's own copy."""

    def __init__(self, call: ModelCall, data: ModelData) -> None:
        self._call, self._data = call, data

    @abstractmethod
    def summary(self) -> Summary:
        """The fit as R prints it, followed by any notes of glmkit's."""

    @property
    def formula(self) -> str:
        """The formula, with any `.` written out."""
        return self._data.recipe.terms.expanded

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._data.rows

    def model_matrix(self) -> pd.DataFrame:
        """R's model matrix for the rows used.

        >>> import glmkit as gk
        >>> gk.lm("len ~ supp", gk.dataset("ToothGrowth")).model_matrix().head(2)
           (Intercept)  suppVC
        0          1.0     1.0
        1          1.0     1.0
        """
        layout = self._data.layout
        columns = self._data.source.gather(lambda block: layout.spelled_out(block.x).T)
        return pd.DataFrame(columns.T, self._data.index.view(), self._names.view(), copy=False)

    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the fit to one file, which `glmkit.load` reads in this and every later release.

        The file holds no code, and no training rows but those that a kernel fit consists of.
        `path` may be a binary file object. A read-only file is not replaced.

        >>> import tempfile
        >>> import glmkit as gk
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gk.lda("Species ~ .", gk.dataset("iris")).save(f"{folder}/iris.glmkit")
        ...     gk.load(f"{folder}/iris.glmkit").classes
        ['setosa', 'versicolor', 'virginica']
        """
        from glmkit.toolbox.saving import save  # it imports every subclass

        save(self, path)

    def __repr__(self) -> str:
        return f"<{self._call_text}: {self.nobs:,} rows>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def _call_text(self) -> str:
        return self._call.text(self._data.recipe)

    @cached
    def _names(self) -> pd.Index:
        return index_of(self._data.design.names)

    def _by_column(self, values: Floats, name: str | None = None) -> pd.Series:
        return series_of(values.copy(), self._names, name)

    def _by_row(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        with np.errstate(all="ignore"):
            values = self._data.source.gather(function)
        return series_of(values, self._data.index, name)

    def _predicted(
        self,
        newdata: Any,
        function: Callable[[Block], Floats],
        columns: Sequence[Any] | str,
        weights: Any = None,
    ) -> Any:
        """The function's (columns, rows) on new data, or on the training rows if there is none.

        One name gives a Series, and a list of names a frame. `weights` go into the new blocks.
        """
        if newdata is None:
            with np.errstate(all="ignore"):
                return _labelled(self._data.source.gather(function), self._data.index, columns)
        batches, data = as_batches(newdata), self._data
        new = Data(batches.header() if batches else newdata)
        if weights is not None:
            data = with_new_weights(data, weights, new, is_lazy=bool(batches))
        if not batches:
            return _predict_rows(data, function, columns, new)
        data = data.without_rows()
        context = used_context(data.recipe.context, data.recipe.inputs, new)
        data = replace(data, recipe=replace(data.recipe, context=context))
        predict = partial(_predict_rows, data, function, columns)
        return batches.lazily(columns_read(data.recipe.inputs, new), predict, predict(new))

    def _new_weights(self, newdata: Any, interval: str | None, weights: Any) -> Any:
        """The weights that a prediction interval needs for new rows: those given, or the fit's."""
        if interval == "prediction" and newdata is not None:
            return own_weights(self._data) if weights is None else weights
        if weights is not None:
            raise OptionError('weights= is for interval="prediction" with newdata.')
        return None


def _predict_rows(
    data: ModelData, function: Callable[[Block], Floats], columns: Sequence[Any] | str, new: Data
) -> Any:
    with np.errstate(all="ignore"):
        return _labelled(*data.map_new(new, function), columns)


def _labelled(values: Floats, index: pd.Index, columns: Sequence[Any] | str) -> Any:
    if isinstance(columns, str):
        return series_of(values[0], index, columns)
    return pd.DataFrame(values.T, index.view(), columns, copy=False)
