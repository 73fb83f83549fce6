"""The root of X'WX found in another basis, for a wide factor with slopes or with contrasts.

In the model's own columns such a factor costs the cube of its levels. Fitting, standard errors,
leverages and saving need only the cheap root.
"""

from collections.abc import Callable

import numpy as np

from glmkit.arrays import Floats, greatest
from glmkit.immutable import cached, immutable
from glmkit.linalg.basis import Basis
from glmkit.linalg.root import PlainRoot, Root


@immutable
class RebasedRoot(Root):
    """Solves through `inner`, the root for the columns of a `basis`."""

    inner: PlainRoot
    basis: Basis
    make_plain: Callable[[], PlainRoot]
    _variances: Floats

    @staticmethod
    def of(
        inner: PlainRoot, basis: Basis, squares: Floats, make_plain: Callable[[], PlainRoot]
    ) -> "RebasedRoot":
        """`squares` is the diagonal of X'WX."""
        whitener = basis.to_model(inner.whitener).T
        variances = np.vecdot(whitener, whitener) + basis.variances(inner.lead_variances)
        inflation = max(greatest(variances * squares), 1.0)
        relations = None if inner.relations is None else basis.to_model(inner.relations)
        left_out = inner.empty, inner.dependent, relations, np.sqrt(squares)
        return RebasedRoot(inner.size, inflation, *left_out, inner, basis, make_plain, variances)

    def plain(self) -> PlainRoot:
        return self._plain

    @cached
    def _plain(self) -> PlainRoot:
        with np.errstate(all="ignore"):
            return self.make_plain()

    def solve(self, vector: Floats) -> Floats:
        return self.basis.to_model(self.inner.solve(self.basis.to_new(vector)))

    @property
    def variances(self) -> Floats:
        return self._variances

    @property
    def log_determinant(self) -> float:
        return self.inner.log_determinant - 2 * self.basis.log_determinant
