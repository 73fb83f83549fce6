"""Variances that no response could determine, found from the cross-products of the columns."""

from collections.abc import Callable, Sequence

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError, GlmkitWarning, SeparationWarning, listing, warn
from glmkit.models.mixed.design import Effects
from glmkit.models.mixed.rows import RandomRows
from glmkit.models.mixed.system import Structure


def check_identified(
    terms: Sequence[Effects],
    structure: Structure,
    square: Sequence[Floats],
    rank: int,
    products: Callable[[], tuple[Floats, Floats]],
) -> None:
    """`square` is the structure's Z'WZ. `products` gives X'WX and Z'WX, for X's `rank` columns."""
    if min(structure.shape.counts) <= rank:
        _check_beside_fixed(terms, structure, *products())
    if len(terms) > 1:
        _check_among_terms(terms, structure, square)


def warn_of_separated_levels(terms: Sequence[Effects], z: RandomRows, y: Floats) -> None:
    """For proportions. The approximation has a peak, but the likelihood itself rises for ever."""
    if (y * (1 - y)).any() or not np.ptp(y):
        return
    for term, codes in zip(terms, z.codes, strict=True):
        ones, counts = np.bincount(codes, y), np.bincount(codes)
        if term.design.terms.intercept and counts.max() > 1 and not (ones * (counts - ones)).any():
            warn(
                f"The response never varies within a level of {term.grouping.label}, so that "
                "variance is infinite and the estimates mean little. Fit one row to a level.",
                SeparationWarning,
            )


def _written(term: Effects) -> str:
    side = term.design.terms
    effects = side.labels if side.intercept else ["0", *side.labels]
    return f"({' + '.join(effects) or 1} | {term.grouping.label})"


def _check_beside_fixed(
    terms: Sequence[Effects], structure: Structure, fixed: Floats, cross: Floats
) -> None:
    """The fixed effects span an effect if they explain the whole of its columns' squares."""
    inverse = np.linalg.pinv(fixed, hermitian=True)
    parts = zip(terms, structure.standardisers, structure.shape.by_term(cross), strict=True)
    for term, standardiser, sums in parts:
        if (count := term.grouping.count) > len(fixed):
            continue
        solved = (sums.reshape(-1, len(fixed)) @ inverse).reshape(sums.shape)
        explained = standardiser.T @ sums @ solved.T @ standardiser / count
        if np.linalg.eigvalsh(explained)[-1] > 1 - 1e-10:
            raise DataError(
                f"The fixed effects already give each level of {term.grouping.label} its own "
                f"effect, which leaves nothing for {_written(term)} to explain. Keep the fixed "
                "effect or the random one, not both."
            )


def _check_among_terms(
    terms: Sequence[Effects], structure: Structure, square: Sequence[Floats]
) -> None:
    """Each packed number adds a matrix to the rows' covariance, and those must be independent."""
    packing = structure.packing
    units = [s @ each @ s.T for s, each in zip(structure.standardisers, packing.units, strict=True)]
    products = np.zeros((packing.size,) * 2)
    for (a, b), block in zip(structure.shape.pairs, square, strict=True):
        moments = (block @ block.T).reshape((terms[a].width, terms[b].width) * 2)
        partly = np.tensordot(units[a], moments, ((1, 2), (0, 2)))
        products[packing.spans[b], packing.spans[a]] = np.einsum("kij,lij->lk", partly, units[b])
    sizes = np.sqrt(products.diagonal()) + 1e-150
    values, vectors = np.linalg.eigh(products / sizes / sizes[:, None])
    # A covariance of effects that never share a level adds nothing, but harms no other term.
    free = vectors[:, values < 1e-12] * (products.diagonal() > 1e-12)[:, None]
    ranks = [np.linalg.matrix_rank(free[span], 1e-4) if free.size else 0 for span in packing.spans]
    tied = [at for at, rank in enumerate(ranks) if rank]
    if len(tied) < 2:
        return
    names = listing([_written(terms[at]) for at in tied])
    if all(ranks[at] == len(units[at]) for at in tied):
        raise DataError(
            f"The terms {names} describe the same variation in these rows, so their variances "
            "cannot be told apart. Drop one of them."
        )
    warn(
        f"The terms {names} overlap, so the split of the variance between them is arbitrary. The "
        "fixed effects do not depend on it.",
        GlmkitWarning,
    )
