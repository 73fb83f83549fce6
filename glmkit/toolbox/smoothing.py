"""A request for a model that takes smooth terms."""

from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.sources.recipe import Recipe, ResponseKind
from glmkit.sources.smoothing import learn_smooths
from glmkit.toolbox.call import Request


def with_smooths(request: Request, response: ResponseKind, knots: Any = None) -> Request:
    """The request with its s(), te() and ti() learned from its rows, and so ready to encode."""
    rows = request.weights, request.offset, request.subset
    recipe = Recipe(request.terms, response, *rows, request.contrasts, request.context)
    with np.errstate(all="ignore"):
        recipe = learn_smooths(recipe, request.table, request.batches, knots)
    return replace(request, terms=recipe.terms, context=recipe.context)
