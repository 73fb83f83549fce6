"""The coefficients with the log of theta after them, and as users see them, without it."""

from dataclasses import replace

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.formula.design import Design
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.loadings import Loadings
from glmkit.results.coefficients import Coefficients
from glmkit.sources.model_data import ModelData

LOG_THETA = "Log(theta)"


def _loadings(design: Design) -> Loadings:
    return Loadings.side_by_side({part.name: part.span for part in design.sections}, design.names)


def bare_joint(data: ModelData, coef: Floats) -> Coefficients:
    """The log of theta is a third linear predictor, whose column is any intercept."""
    design, own = data.design, _loadings(data.design)
    column = sparse.eye_array(design.size, 1, k=-max(design.intercepts, default=0))
    loadings = Loadings(
        (*own.predictors, LOG_THETA),
        [*own.names, LOG_THETA],
        sparse.block_diag([own.matrix, column], format="csc"),
        sparse.block_diag([own.intercepts, sparse.eye_array(1)], format="csc"),
    )
    return Coefficients(design, data.layout, coef, np.arange(len(coef)), None, loadings=loadings)


def marginal(joint: Coefficients) -> Coefficients:
    """Their covariance still allows for theta's being estimated."""
    size = joint.design.size
    return replace(
        joint,
        centred=joint.centred[:size],
        free=joint.free[joint.free < size],
        find_covariance=joint.covariance.leading(size).itself,
        aliasing=_leading(joint.aliasing, size),
        recession=_leading(joint.recession, size),
        loadings=_loadings(joint.design),
    )


def with_theta_held(joint: Coefficients, given: Coefficients) -> Coefficients:
    """With a covariance of the coefficients alone, which the user has given."""
    covariance = given.covariance
    factor, diagonal = np.pad(covariance.factor, ((0, 0), (0, 1))), np.zeros(len(joint.centred))
    return joint.with_covariance(
        replace(covariance, factor=factor, diagonal=diagonal), given.robust
    )


def _leading(space: NullSpace | None, size: int) -> NullSpace | None:
    if space is None or not len(kept := np.flatnonzero(space.columns < size)):
        return None
    return NullSpace(space.columns[kept], space.basis[kept][:, :size])
