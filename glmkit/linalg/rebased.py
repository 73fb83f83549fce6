"""The root of X'WX found in another basis, for a wide factor with slopes or with contrasts.

In the model's own columns such a factor costs the cube of its levels. Fitting, standard errors and
leverages need only the cheap root; the costly one is made if anything else asks for it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, greatest
from glmkit.immutable import cached, immutable
from glmkit.linalg.basis import Basis, Recoding, orthogonalised
from glmkit.linalg.gram import Gram, gram_of
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import MOST_INFLATION, Root, Rows, factorise


@immutable
class Information:
    """What X'WX is made of: summed cross-products, and the rows if those are not enough."""

    layout: Layout
    products: CrossProducts
    penalty: Floats | None
    rows: Callable[[], Rows]

    def gram(self, columns: Indices) -> Gram:
        gram = gram_of(self.layout, self.products, columns)
        return gram if self.penalty is None else gram.plus_diagonal(self.penalty)

    def root(self, columns: Indices, recoding: Recoding | None) -> Root:
        """The root for some model columns. A `recoding` must be of columns among them."""
        is_centred = self.layout.centre is not None
        if self.layout.cells and (rebased := self._rebased(columns, recoding, is_centred)):
            return rebased
        return self.plain_root(columns, is_centred)

    def plain_root(self, columns: Indices, is_centred: bool = False) -> Root:
        gram = self.gram(columns).untied(self.layout.nested - 1)
        return factorise(gram, self.rows, is_centred)

    def _rebased(
        self, columns: Indices, recoding: Recoding | None, is_centred: bool
    ) -> Root | None:
        layout = self.layout
        if layout.nested > 1:
            gram = self.gram(columns)
            squares, (gram, basis) = gram.squares(), orthogonalised(gram)
            mix = layout.to_sparse() @ basis.matrix
        elif recoding:
            recoded, treatment, basis = recoding
            gram, mix = gram_of(treatment, self.products, columns), treatment.to_sparse()
            contrasts, squares = layout.to_sparse()[layout.others :, recoded], gram.squares()
            squares[recoded] = self.products.diagonal @ contrasts.power(2)
        else:
            return None
        inner = factorise(gram, lambda: _RebasedRows(self.rows(), basis), is_centred)
        plain = partial(self.plain_root, np.setdiff1d(columns, inner.dropped))
        root = RebasedRoot(inner, basis, mix, squares, plain)
        return root if basis.holds(inner.dropped) and root.inflation < MOST_INFLATION else None


@immutable
class _RebasedRows:
    rows: Rows
    basis: Basis

    def triangle(self, combinations: Floats) -> Floats:
        return self.rows.triangle(self.basis.to_model(combinations))

    def tolerances(self, norms: Floats) -> Floats:
        return self.rows.tolerances(norms)


def _of_the_plain_root(name: str) -> property:
    return property(lambda root: getattr(root.plain, name))


class RebasedRoot(Root):
    """A Root that solves through `inner`, the root for the columns of a `basis`.

    `mix` is the basis as stored x model columns, and `squares` is the diagonal of X'WX.
    """

    def __init__(
        self,
        inner: Root,
        basis: Basis,
        mix: sparse.sparray,
        squares: Floats,
        make_plain: Callable[[], Root],
    ) -> None:
        self.inner, self.basis, self.mix, self._make_plain = inner, basis, mix, make_plain
        relations = None if inner.relations is None else basis.to_model(inner.relations)
        vars(self).update(
            size=inner.size,
            inflation=greatest(self.variances * squares, 1.0),
            empty=inner.empty,
            dependent=inner.dependent,
            relations=relations,
        )

    @cached
    def plain(self) -> Root:
        return self._make_plain()

    kept = _of_the_plain_root("kept")
    inverse = _of_the_plain_root("inverse")
    lead = _of_the_plain_root("lead")
    diagonal = _of_the_plain_root("diagonal")
    slopes = _of_the_plain_root("slopes")

    @property
    def rank(self) -> int:
        return self.inner.rank

    @property
    def is_in_order(self) -> bool:
        return False

    @property
    def log_determinant(self) -> float:
        return self.inner.log_determinant - 2 * self.basis.log_determinant

    def solve(self, vector: Floats) -> Floats:
        return self.basis.to_model(self.inner.solve(self.basis.to_new(vector)))

    @property
    def variances(self) -> Floats:
        whitener = self.basis.to_model(self.inner.whitener).T
        return np.vecdot(whitener, whitener) + self.basis.variances(self.inner.lead_variances)
