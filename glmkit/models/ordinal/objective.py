"""The cumulative link likelihood, as an objective for the driver.

A vector of coefficients has the slopes, which are those of the design's columns after the
intercept, and then the thresholds.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from glmkit.arrays import Floats
from glmkit.classify.classes import class_weights
from glmkit.classify.objective import ClassObjective
from glmkit.engine.objective import Evaluation
from glmkit.immutable import immutable
from glmkit.linalg.elimination import Elimination
from glmkit.linalg.gram import Gram, gram_of
from glmkit.linalg.indefinite import refined_triangle
from glmkit.linalg.root import Root, stack_triangles
from glmkit.models.ordinal.rows import OrdinalRows, Products, Weigh, stack_each
from glmkit.models.ordinal.separation import Limits


@immutable
class Cumulative(ClassObjective):
    """Its curvature is the observed one, from which R takes its standard errors."""

    rowwise: OrdinalRows

    is_newton = False  # a step that is short can still be long beside a rare class's width

    @property
    def first_threshold(self) -> int:
        return self.layout.size - 1

    @property
    def origin(self) -> Floats:
        """No slopes, and the thresholds that give each class its share."""
        totals, latent = self.source.totals, self.rowwise.latent
        shares = class_weights(self.source, self.rowwise.classes).cumsum()[:-1] / totals.weight
        offset = min(totals.sum_offset / totals.weight, totals.offset_range[0] + latent.reach)
        thresholds = latent.link.link(shares) + offset
        return np.append(np.zeros(self.first_threshold), thresholds)

    @property
    def cases(self) -> Limits:
        return Limits(self.rowwise)

    def stored(self, coef: Floats) -> Floats:
        slopes, thresholds = coef[..., : self.first_threshold], coef[..., self.first_threshold :]
        zero = np.zeros((*coef.shape[:-1], 1))
        columns = self.layout.expand(np.concatenate([zero, slopes], axis=-1))
        return np.concatenate([columns, zero, thresholds, zero], axis=-1)

    def stored_map(self) -> sparse.sparray:
        count = self.rowwise.classes
        blocks = self.layout.to_sparse()[:, 1:], sparse.eye_array(count + 1, count - 1, k=-1)
        return sparse.csr_array(sparse.block_diag(blocks))

    def structure(self, in_any_order: bool = False) -> Root:
        products = self.source.reduce(self.rowwise.prior_products)
        return self._root((products,), self.rowwise.prior_weights)

    def evaluate(self, coef: Floats, curvature: bool = True) -> Evaluation:
        stored = self.stored(coef)
        sums = self.source.reduce(partial(self.rowwise.sums, stored, curvature))
        deviance, columns, thresholds, products = sums
        gradient = np.concatenate([self.layout.contract(columns)[1:], thresholds])
        root = partial(self._root, products, partial(self.rowwise.weights, stored))
        return self._penalised(coef, deviance, gradient, root if curvature else None)

    def _root(self, products: tuple[Products, ...], weigh: Weigh) -> Root:
        gram, *negative = map(self._gram, products)
        if negative:
            # Away from a peak, negative curvature counts as positive, so that steps go downhill.
            observed = _combined(gram, negative[0], -1)
            gram = observed if _is_definite(observed) else _combined(gram, negative[0], 1)
        return self._factorised(gram, partial(self._triangle, weigh))

    def _gram(self, products: Products) -> Gram:
        """The slopes' cross-products, bordered by the thresholds'."""
        first, mixed = self.first_threshold, self.layout.contract(products.mixed)
        count = self.free.searchsorted(first)
        slopes = gram_of(self.layout, products.columns, self.free[:count] + 1)
        # The intercept's column holds the weight of each threshold's own limits.
        corner = np.diag(mixed[:, 0] + products.gaps[:-1] + products.gaps[1:])
        later = np.arange(1, len(corner))
        corner[later, later - 1] = corner[later - 1, later] = -products.gaps[1:-1]
        kept, edge = self.free[count:] - first, len(slopes.rest)
        border, square = -mixed[kept], np.empty((edge + len(kept),) * 2)
        square[:edge, :edge], square[edge:, edge:] = slopes.square, corner[kept][:, kept]
        square[edge:, :edge] = border[:, slopes.rest]
        square[:edge, edge:] = square[edge:, :edge].T
        rest = np.concatenate([slopes.rest - 1, self.free[count:]])
        cross = np.concatenate([slopes.cross, border[:, slopes.lead].T], axis=1)
        return Gram(first + len(corner), rest, square, slopes.lead - 1, cross, slopes.diagonal)

    def _triangle(self, weigh: Weigh, directions: Floats) -> Floats:
        function = partial(self.rowwise.triangles, weigh, directions)
        triangle, *negative = self.source.reduce(function, stack_each)
        return _difference(triangle, negative[0]) if negative else triangle


def _combined(first: Gram, second: Gram, sign: int) -> Gram:
    names = "square", "cross", "diagonal"
    return first._replace(**{n: getattr(first, n) + sign * getattr(second, n) for n in names})


def _is_definite(gram: Gram) -> bool:
    remainder = gram.square - Elimination.of(gram.diagonal, gram.cross).taken()
    return bool((gram.diagonal > 0).all()) and not (len(remainder) and lapack.dpotrf(remainder)[1])


def _difference(positive: Floats, negative: Floats) -> Floats:
    """The root of P'P - N'N, with any negative eigenvalues made positive."""

    def square_along(mixes: Floats) -> Floats:
        plus, minus = mixes @ positive.T, mixes @ negative.T
        return plus @ plus.T - minus @ minus.T

    return refined_triangle(stack_triangles(positive, negative), square_along)
