"""The root of X'WX found in another basis, for a wide factor with slopes or with contrasts.

In the model's own columns such a factor costs the cube of its levels. Fitting, standard errors and
leverages need only the cheap root; the costly one is made if anything else asks for it.
"""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, greatest
from glmkit.immutable import cached
from glmkit.linalg.basis import Basis
from glmkit.linalg.root import Root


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
            inflation=max(greatest(self.variances * squares), 1.0),
            empty=inner.empty,
            dependent=inner.dependent,
            relations=relations,
            norms=np.sqrt(squares),
        )

    @cached
    def plain(self) -> Root:
        with np.errstate(all="ignore"):
            return self._make_plain()

    # Reading any of these costs the cube of the levels, once.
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

    @cached
    def _variances(self) -> Floats:
        whitener = self.basis.to_model(self.inner.whitener).T
        return np.vecdot(whitener, whitener) + self.basis.variances(self.inner.lead_variances)

    @property
    def variances(self) -> Floats:
        return self._variances.copy()
