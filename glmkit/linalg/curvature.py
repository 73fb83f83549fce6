"""From summed cross-products to their root, by the cheapest way that is accurate."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats, Indices, greatest
from glmkit.immutable import immutable
from glmkit.linalg.basis import Basis, Recoding, orthogonalised
from glmkit.linalg.gram import Gram, gram_of
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import MOST_INFLATION, Root, Rows, factorise

# Rounding in a rebased root is 1e-16 times the square root of this product: the variance inflation
# within the lead columns, times that of the whole model.
_MOST_PRODUCT = 1e18
_SLIGHT_INFLATION = 1e3  # within the lead columns: too little to be worth a second try
_EXACT = 1e-11  # a column with less than this share of its own is aliased in any order


@immutable
class Curvature:
    """What X'WX is made of: summed cross-products, and the rows if those are not enough."""

    layout: Layout
    products: CrossProducts
    penalty: Floats | None
    rows: Callable[[], Rows]

    def root(self, columns: Indices, recoding: Recoding | None) -> Root:
        """The root for some model columns. A `recoding` must be of columns among them."""
        root = None
        if recoding:
            root = self._recoded(columns, recoding)
        elif self.layout.nested > 1:
            root = self._orthogonalised(columns)
        return root if root and self._is_clear_cut(root) else self.plain_root(columns)

    def plain_root(self, columns: Indices, pivoted: bool = False) -> Root:
        """In the model's own columns."""
        gram = self._gram(columns).untied(self.layout.nested - 1)
        return factorise(gram, self.rows, self.layout.centre is not None, pivoted)

    def ordered_root(self, columns: Indices) -> Root:
        """Strictly in R's order of columns, at the cost of their cube."""
        gram = self._gram(columns).untied(self.layout.nested - 1).written_out()
        return factorise(gram, self.rows, self.layout.centre is not None)

    def _is_clear_cut(self, root: Root) -> bool:
        """Whether no column is nearly aliased. If one is, R's order decides which goes."""
        assert root.norms is not None
        tolerances = self.rows().tolerances(root.norms)
        return greatest(root.variances * tolerances**2) < 0.5

    def _gram(self, columns: Indices) -> Gram:
        gram = gram_of(self.layout, self.products, columns)
        return gram if self.penalty is None else gram.plus_diagonal(self.penalty)

    def _orthogonalised(self, columns: Indices) -> Root:
        gram = self._gram(columns)
        squares = gram.squares()

        def attempt(most_inflation: float) -> Root:
            return self._through(*orthogonalised(gram, most_inflation), squares)

        root = attempt(MOST_INFLATION)
        within = squares[root.lead] / root.elimination.pivots
        # With fewer lead columns, more are judged on the rows themselves.
        fewer = max(_MOST_PRODUCT / 100 / root.inflation, _SLIGHT_INFLATION)
        is_sound = greatest(within) <= fewer or within.mean() * root.inflation < _MOST_PRODUCT
        return root if is_sound else attempt(fewer)

    def _recoded(self, columns: Indices, recoding: Recoding) -> Root | None:
        gram = replace(self, layout=recoding.layout)._gram(columns)
        contrasts = self.layout.to_sparse()[self.layout.others :, recoding.columns]
        squares = gram.squares()
        squares[recoding.columns] = self.products.diagonal @ contrasts.power(2)
        root = self._through(gram, recoding.basis, squares)
        # A relation among indicators says little of which of the contrasts R would drop.
        return None if root.singular else root

    def _through(self, gram: Gram, basis: Basis, squares: Floats) -> Root:
        return factorise(gram, lambda: _RebasedRows(self.rows(), basis)).rebased(basis, squares)


@immutable
class _RebasedRows:
    """The rows in another basis. Its order is not R's, so only exact aliasing counts."""

    rows: Rows
    basis: Basis

    def triangle(self, combinations: Floats) -> Floats:
        return self.rows.triangle(self.basis.to_model(combinations))

    def tolerances(self, norms: Floats) -> Floats:
        return np.minimum(self.rows.tolerances(norms), _EXACT * norms)
