"""The responses of a fit's own rows or of new ones, for judging predictions by."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import DataError
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node
from glmkit.formula.values import Factor, Numeric, array_of
from glmkit.formula.variables import as_factor
from glmkit.sources.model_data import ModelData
from glmkit.sources.model_frame import ModelFrame, training_frame
from glmkit.sources.response import Response, coded_response, settle_response
from glmkit.sources.source import Block, Source


def block_response(block: Block) -> Response:
    return Response(block.y, block.weights, block.offset, block.trials, block.shares)


def own_response(data: ModelData) -> Response:
    """Of the rows used."""
    fields = zip(*data.source.map(block_response), strict=True)
    return Response._make(None if f[0] is None else np.concatenate(f, axis=-1) for f in fields)


def response_rows(response: Response, rows: Indices | Mask) -> Response:
    return Response._make(None if field is None else field[..., rows] for field in response)


def _class_weights(count: int, block: Block) -> Floats:
    if block.shares is not None:
        return block.weighted(block.shares).sum(axis=1)
    return np.bincount(block.y.astype(np.intp), block.weights, count).astype(float)


def class_weights(source: Source, count: int) -> Floats:
    """The number of rows in each class, under the prior weights."""
    return source.reduce(partial(_class_weights, count))


def new_response(
    data: ModelData, new: Data, weights: Node | Numeric | None
) -> tuple[Response, ModelFrame]:
    """Of every new row, and the frame whose `used` marks those with a response and a weight."""
    terms = replace(data.recipe.terms, variables=(), labels=(), terms=())
    recipe, label = (
        replace(data.recipe, terms=terms, weights=weights, subset=None),
        data.response_label,
    )
    frame = training_frame(recipe, data.scope(new))
    # The fit knows the classes' order, so new rows need not give it.
    is_ordered = recipe.response == "ordered"
    settle_response(replace(recipe, response="classes") if is_ordered else recipe, frame, new)
    assert frame.response
    if data.classes and array_of(frame.response).ndim == 1:
        frame.response = as_factor(frame.response, label)
    elif isinstance(frame.response, Factor):
        raise DataError(f"{label} held numbers in the fit, but here holds text or categories.")
    return coded_response(recipe, frame, data.classes), frame


def counted_columns(data: ModelData, table: Data) -> list[str]:
    """The names in a response such as cbind(dead, alive). One that has none gets its number."""
    assert data.recipe.terms.response
    with np.errstate(all="ignore"):
        value = data.scope(table).evaluate(data.recipe.terms.response)
    if not isinstance(value, Numeric) or value.data.shape[1:] in ((), (1,)):
        return []
    given = value.names or [""] * value.data.shape[1]
    return [name or str(number) for number, name in enumerate(given, 1)]
