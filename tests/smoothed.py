"""A formula with smooths, encoded as gam() encodes it and solved by dense algebra."""

import numpy as np

import glmkit as gk
from glmkit.formula.frames import Data
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.sources.encoding import model_columns
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.smoothing import with_smooths


def encoded(formula, frame, knots=None, **options):
    request = request_of(gk.lm, formula, frame, **options)
    return with_smooths(request, "numbers", knots).encode("numbers")


def matrix(data, frame):
    return data.map_new(Data(frame), lambda block: model_columns(data.layout, block))[0].T


def penalty(data, strengths):
    diagonal, strengths = np.zeros(data.design.size), iter(strengths)
    for smooth in smooths_of(data.design):
        for shape in smooth.shapes:
            diagonal[smooth.span] += next(strengths) * shape
    return diagonal
