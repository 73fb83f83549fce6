"""A fit as if its factors had sum-to-zero contrasts, on which type 3 tests are defined."""

from dataclasses import replace
from functools import reduce
from itertools import product
from math import nan

import numpy as np
from scipy import sparse

from glmkit.arrays import Mask
from glmkit.engine.estimate import estimate
from glmkit.engine.firth import firth
from glmkit.engine.problem import Problem
from glmkit.errors import DataError, listing
from glmkit.formula.design import Design
from glmkit.formula.pieces import Piece
from glmkit.formula.variables import FactorVariable
from glmkit.inference.hypotheses.submodels import is_firth
from glmkit.linalg.aliasing import NEGLIGIBLE
from glmkit.linalg.variance import Covariance
from glmkit.models.generalised.likelihood import Regression


def off_centre(design: Design, tests_intercept: bool) -> dict[int, str]:
    """The factors whose contrasts a type 3 table must change: their positions and labels.

    Beside an intercept, a factor outside any interaction changes only the intercept's test.
    """
    all_count = tests_intercept or not design.terms.intercept
    pieces = (
        p for term in design.columns if all_count or len(term.pieces) > 1 for p in term.pieces
    )
    return {piece.position: piece.variable.label for piece in pieces if _is_off_centre(piece)}


def sum_coded(regression: Regression) -> Regression:
    """The same model in other columns, each a mixture of the stored ones: no row is read again."""
    data, fitted = regression.data, regression.estimate
    factors = set(off_centre(data.design, tests_intercept=False))
    if not factors:
        return regression
    if fitted.aliasing:
        names = [data.design.names[column] for column in np.flatnonzero(fitted.aliased)]
        raise DataError(
            f"Type 3 tests are not defined with aliased coefficients ({listing(names)}), as from "
            "an empty cell. Use type=2."
        )
    change, old = _change_of_basis(data.design, factors), data.layout
    is_same = abs(change - sparse.eye_array(old.size)).sum(axis=0) == 0
    layout = replace(
        old,
        picks=np.where(is_same, old.picks, -1),
        mix=sparse.csc_array(old.to_sparse() @ change),
        centre=None if old.centre is None else old.centre @ change,
        parts=tuple(range(len(old.cells))),
    )
    was = fitted.problem
    problem = Problem.of(data.source, layout, was.family, was.intercept, was.tolerance)
    refit = firth(problem, None) if is_firth(regression) else estimate(problem)
    if robust := regression.robust:
        robust = replace(robust, covariance=_recoded(robust.covariance, change, is_same))
    return replace(regression, data=replace(data, layout=layout), estimate=refit, robust=robust)


def _recoded(covariance: Covariance, change: sparse.csc_array, is_same: Mask) -> Covariance:
    """The covariance of the new coefficients. It stays diagonal at the columns that stay."""
    from scipy.sparse.linalg import splu

    solve = splu(change).solve
    return covariance.mapped(lambda rows: solve(rows.T).T, is_same)


def grand_mean_test(regression: Regression) -> float:
    """Wald's chi-square for the sum-coded intercept, which averages over each factor's levels."""
    fitted, layout = regression.estimate, regression.problem.layout
    contrast = np.zeros(layout.size) if layout.centre is None else -layout.centre
    contrast[0] = 1
    for term in regression.data.design.columns:
        if all(isinstance(piece.variable, FactorVariable) for piece in term.pieces):
            means = (piece.sparse_map().mean(axis=0) for piece in term.pieces[::-1])
            contrast[term.span] += reduce(np.kron, means)
    for null in filter(None, (fitted.aliasing, fitted.recession)):
        if abs(null.generic_direction(layout.magnitudes) @ contrast) > NEGLIGIBLE:
            return nan
    return float((contrast @ fitted.coef) ** 2 / regression.covariance.along(contrast[None])[0])


def _is_off_centre(piece: Piece) -> bool:
    return piece.contrasted and np.abs(piece.sparse_map().sum(axis=0)).max() > 1e-10


def _change_of_basis(design: Design, factors: set[int]) -> sparse.csc_array:
    """The matrix that takes the design's columns to the sum-coded ones."""
    from scipy.sparse.linalg import spsolve

    places: dict[tuple, int] = {(): 0}
    entries = [_in_common_basis(design, recoded, places) for recoded in (set[int](), factors)]
    old, new = (sparse.csc_array(e, shape=(len(places), design.size)) for e in entries)
    change = sparse.csc_array(spsolve(sparse.csc_array(old.T @ old), sparse.csc_array(old.T @ new)))
    change.data = change.data.round(13)
    change.eliminate_zeros()
    if abs(old @ change - new).max() > 1e-8:
        raise DataError(
            "Type 3 tests need each interaction's lower terms in the model: without them the "
            "model itself depends on the contrasts. Add them, or use type=2."
        )
    return change


def _in_common_basis(design: Design, recoded: set[int], places: dict[tuple, int]) -> tuple:
    """Each column as a sum of products of numeric columns and indicators of later levels."""
    rows, columns, values = ([v] * design.terms.intercept for v in (0, 0, 1.0))
    for term in design.columns:
        pieces = term.pieces[::-1]
        maps = [_piece_map(piece, piece.position in recoded) for piece in pieces]
        block = sparse.coo_array(reduce(lambda a, b: sparse.kron(a, b, format="coo"), maps))
        keys = (
            tuple((piece.position, at) for piece, at in zip(pieces, cell, strict=True) if at)
            for cell in product(*(range(piece_map.shape[0]) for piece_map in maps))
        )
        found = np.array([places.setdefault(key, len(places)) for key in keys])
        rows += found[block.row].tolist()
        columns += (block.col + term.span.start).tolist()
        values += block.data.tolist()
    return values, (rows, columns)


def _piece_map(piece: Piece, recoded: bool) -> sparse.csr_array:
    """A variable's columns in terms of a constant, which is row 0, and its own basis."""
    coding, count = sparse.csr_array(piece.sparse_map()), piece.stored
    if not isinstance(piece.variable, FactorVariable):
        return sparse.eye_array(count + 1, count, k=-1, format="csr")
    if recoded and piece.contrasted:
        if coding.shape[1] == count - 1:
            coding = sparse.vstack([sparse.eye_array(count - 1), -np.ones((1, count - 1))], "csr")
        else:
            coding = sparse.csr_array(coding.toarray() - coding.mean(axis=0))
    first = coding[[0]]
    later = coding[1:] - sparse.csr_array(np.ones((count - 1, 1))) @ first
    return sparse.csr_array(sparse.vstack([first, later]))
