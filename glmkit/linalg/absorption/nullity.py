"""The ways in which effects can change and leave every row's sum as it is."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.linalg.absorption.components import Components
from glmkit.linalg.elimination import reciprocal

if TYPE_CHECKING:
    from glmkit.linalg.absorption.absorption import Absorption

_MOST_WORK = 2e7  # rows times null vectors, in the search for the rank
_MOST_VECTORS = 512


class Rank(NamedTuple):
    value: int
    is_exact: bool


def rank_of(absorption: "Absorption") -> Rank:
    """Connected components explain most relations, and random null vectors span the rest."""
    factors, order = absorption.factors, absorption.order
    places = [place for place in order if factors[place].intercept]
    ties = []
    for position, place in enumerate(places[1:], 1):
        pairs = (
            (other, Components.of(factors[other], factors[place])) for other in places[:position]
        )
        ties.append((place, *max(pairs, key=lambda pair: len(pair[1].references))))
    if len(factors) == 2 and not any(len(factor.slopes) for factor in factors):
        components = ties[0][2]
        used = int((components.first >= 0).sum() + (components.second >= 0).sum())
        return Rank(used - len(components.references), True)
    projection = absorption.weighted(None)
    bases = projection.bases
    bound = sum(int(np.count_nonzero(basis.squares)) for basis in bases)
    bound -= sum(len(components.references) for *_, components in ties)
    if len(factors) == 1:
        return Rank(bound, True)

    sizes = np.concatenate([_sizes(absorption, place).ravel() for place in order])
    ends = np.cumsum([factors[place].width for place in order])
    starts = {place: end - factors[place].width for place, end in zip(order, ends, strict=True)}
    random, found = np.random.default_rng(0), np.empty((0, len(sizes) - ends[0]))
    while True:
        draws = random.normal(size=(3 * len(found) or 1, len(sizes))) * reciprocal(sizes)
        vectors = _null_part(absorption, draws)
        for vector in vectors:
            for place, other, components in reversed(ties):
                own, others = (vector[starts[p] :][: factors[p].count] for p in (place, other))
                components.shift(others, own)
        found = np.vstack([found, (vectors * sizes)[:, ends[0] :]])
        more = int(np.linalg.matrix_rank(found, tol=1e-5))
        if more < len(found) or 4 * len(found) > min(_MOST_WORK / absorption.rows, _MOST_VECTORS):
            return Rank(bound - more, more < len(found) and projection.converged)


def null_vectors(absorption: "Absorption", count: int) -> list[list[Floats]]:
    """Random effects that sum to zero in every row, and to about 1 where a sum is left open."""
    scales = []
    for place in absorption.order:
        sizes, terms = _sizes(absorption, place), absorption.factors[place].terms
        spreads = [1.0 if term is None else term.std() or abs(term[0]) or 1.0 for term in terms]
        scales.append(np.where(sizes > 0, sizes, np.array(spreads)[:, None]).ravel())
    draws = np.random.default_rng(0).normal(size=(count, absorption.width)) / np.concatenate(scales)
    return [absorption.weighted(None).to_effects(row) for row in _null_part(absorption, draws)]


def _sizes(absorption: "Absorption", place: int) -> Floats:
    """The root mean square of each of a factor's orthogonal columns, in its own level's rows."""
    counts = absorption.sizes[place]
    return np.sqrt(absorption.weighted(None).bases[place].squares * reciprocal(counts))


def _null_part(absorption: "Absorption", coefficients: Floats) -> Floats:
    projection = absorption.weighted(None)
    return coefficients - projection.coefficients(projection.fitted(coefficients))
