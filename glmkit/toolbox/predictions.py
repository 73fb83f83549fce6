"""A function of rows, applied to the training rows or to any new data, and labelled."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError, check_choice
from glmkit.formula.frames import Data
from glmkit.labelled import series_of
from glmkit.sources.batches import as_batches
from glmkit.sources.encoding import model_columns
from glmkit.sources.learning import used_context
from glmkit.sources.model_data import ModelData
from glmkit.sources.new_weights import with_new_rows
from glmkit.sources.source import Block
from glmkit.sources.survey import columns_read
from glmkit.sources.unseen import UNSEEN_CHOICES, Unseen


def predicted(
    data: ModelData,
    newdata: Any,
    function: Callable[[Block], Floats],
    columns: Sequence[Any] | str,
    weights: Any = None,
    offset: Any = None,
    unseen: Unseen = "error",
) -> Any:
    """The function's (columns, rows) on new data, or on the training rows if there is none.

    One name gives a Series, and a list of names a frame. `weights` and `offset` go into the new
    blocks, and `unseen` is `map_new`'s.
    """
    check_choice("unseen", unseen, UNSEEN_CHOICES)
    if newdata is None:
        if offset is not None:
            raise OptionError("offset= is for newdata. Give the training data as that, if need be.")
        with np.errstate(all="ignore"):
            return _labelled(data.source.gather(function), data.index, columns)
    batches = as_batches(newdata)
    new = Data(batches.header() if batches else newdata)
    if weights is not None or offset is not None:
        data = with_new_rows(data, weights, offset, new, is_lazy=bool(batches))
    if not batches:
        return _predict_rows(data, function, columns, unseen, new)
    data = data.without_rows()
    context = used_context(data.recipe.context, data.recipe.inputs, new)
    data = replace(data, recipe=replace(data.recipe, context=context))
    predict = partial(_predict_rows, data, function, columns, unseen)
    return batches.lazily(columns_read(data.recipe.inputs, new), predict, predict(new))


def model_rows(data: ModelData, newdata: Any, names: Any, unseen: Unseen) -> Any:
    """The model matrix, for which new rows need not bring an offset."""
    function = partial(model_columns, data.layout)
    return predicted(data, newdata, function, names, None, None if newdata is None else 0, unseen)


def _predict_rows(
    data: ModelData,
    function: Callable[[Block], Floats],
    columns: Sequence[Any] | str,
    unseen: Unseen,
    new: Data,
) -> Any:
    with np.errstate(all="ignore"):
        return _labelled(*data.map_new(new, function, unseen), columns)


def _labelled(values: Floats, index: pd.Index, columns: Sequence[Any] | str) -> Any:
    if isinstance(columns, str):
        return series_of(values[0], index, columns)
    return pd.DataFrame(values.T, index.view(), columns, copy=False)
