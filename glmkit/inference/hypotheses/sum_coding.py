"""A fit as if its factors had sum-to-zero contrasts, on which type 3 tests are defined."""

from dataclasses import replace
from functools import reduce
from itertools import product

import numpy as np
from scipy import sparse

from glmkit.errors import DataError, listing
from glmkit.formula.design import Design
from glmkit.formula.pieces import Piece
from glmkit.formula.variables import FactorVariable
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.results.coefficients import Coefficients


def off_centre(design: Design, tests_intercept: bool) -> dict[int, str]:
    """The factors whose contrasts a type 3 table must change: their positions and labels.

    Beside an intercept, a factor outside any interaction changes only the intercept's test.
    """
    all_count = tests_intercept or not design.terms.intercept
    pieces = (
        p for term in design.columns if all_count or len(term.pieces) > 1 for p in term.pieces
    )
    return {piece.position: piece.variable.label for piece in pieces if _is_off_centre(piece)}


def sum_coding(own: Coefficients) -> sparse.csc_array | None:
    """The change of columns that type 3 tests of the terms need, if they need one."""
    factors = set(off_centre(own.design, tests_intercept=False))
    if own.aliasing and (factors or _has_aliased_interaction(own)):
        raise DataError(
            "Type 3 tests are not defined with aliased coefficients "
            f"({listing(np.array(own.names)[own.aliased])}), as from an empty cell. Use type=2."
        )
    return _change_of_basis(own.design, factors) if factors else None


def sum_coded(analysis: Analysis) -> Analysis:
    """The same model in other columns."""
    data, own = analysis.data, analysis.coefficients
    if (change := sum_coding(own)) is None:
        return analysis
    recoded = analysis.of(analysis.likelihood.on(data.mixed(change), range(data.design.size)))
    if not own.robust:
        return recoded
    return replace(recoded, coefficients=recoded.coefficients.with_covariance_of(own, change))


def grand_mean_test(coefficients: Coefficients) -> tuple[float, float]:
    """Wald's chi-square for the sum-coded intercept, which averages over levels; and t's df."""
    contrast = np.eye(1, coefficients.design.size)
    for term in coefficients.design.columns:
        if all(isinstance(piece.variable, FactorVariable) for piece in term.pieces):
            means = (piece.sparse_map().mean(axis=0) for piece in term.pieces[::-1])
            contrast[0, term.span] = reduce(np.kron, means)
    found = coefficients.combine(sparse.csr_array(contrast))
    return found.tests()[0].item() ** 2, np.asarray(found.df).item()


def _has_aliased_interaction(own: Coefficients) -> bool:
    """Of a factor's contrasts, which then no longer average over all its levels."""
    return any(
        own.aliased[own.places(term.span)].any()
        for term in own.design.columns
        if len(term.pieces) > 1 and any(piece.contrasted for piece in term.pieces)
    )


def _is_off_centre(piece: Piece) -> bool:
    return piece.contrasted and np.abs(piece.sparse_map().sum(axis=0)).max() > 1e-10


def _change_of_basis(design: Design, factors: set[int]) -> sparse.csc_array:
    """The matrix that takes the design's columns to the sum-coded ones."""
    from scipy.sparse.linalg import spsolve

    places: dict[tuple, int] = {(part.name,): at for at, part in enumerate(design.sections)}
    entries = [_in_common_basis(design, recoded, places) for recoded in (set[int](), factors)]
    old, new = (sparse.csc_array(e, shape=(len(places), design.size)) for e in entries)
    if design.terms.has_constant and not design.terms.intercept:
        old, new = old[1:], new[1:]  # Absorbed effects take up any constant.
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
    rows = [places[(part.name,)] for part in design.sections if part.intercept]
    columns, values = list(design.intercepts), [1.0] * len(rows)
    for part, term in zip((term.part for term in design.terms.terms), design.columns, strict=True):
        pieces = term.pieces[::-1]
        maps = [_piece_map(piece, piece.position in recoded) for piece in pieces]
        block = sparse.coo_array(reduce(lambda a, b: sparse.kron(a, b, format="coo"), maps))
        keys = (
            (part, *((piece.position, at) for piece, at in zip(pieces, cell, strict=True) if at))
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
