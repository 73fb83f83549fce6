"""Which columns R would report as NA, and which new rows can still be estimated."""

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.immutable import immutable
from glmkit.linalg.layout import COLLINEAR, Layout
from glmkit.linalg.loadings import Centring
from glmkit.linalg.matrix import Matrix
from glmkit.linalg.root import Root, generic_weights

# An entry of a relation this far below its largest, on the columns' own scales, is rounding.
NEGLIGIBLE = 1e-7
_GENERIC = 4


@immutable
class NullSpace:
    """The directions that move no fitted value."""

    columns: Indices
    basis: sparse.csr_array  # one row for each of `columns`: 1 there, and 0 at the others

    @staticmethod
    def of(root: Root, magnitudes: Floats) -> "NullSpace":
        """From a root, with the latest column of each relation as its own: R drops that one."""
        if root.relations is None:
            return NullSpace(root.empty, root.null_space())
        relations, columns = root.relations * magnitudes, root.dependent.copy()
        if not root.is_in_order:
            lengths = _own_lengths(root, magnitudes)
            relations *= lengths / magnitudes
            _move_to_latest(relations, columns)
            relations *= magnitudes / lengths
        relations[np.abs(relations) < 1e-12 * np.abs(relations).max(axis=1, keepdims=True)] = 0
        relations /= magnitudes
        relations /= relations[np.arange(len(columns)), columns][:, None]
        units = root.null_space()[: len(root.empty)]
        basis = sparse.vstack([units, sparse.csr_array(relations)], format="csr")
        return NullSpace(np.concatenate([root.empty, columns]), basis)

    def cleared(self, coef: Floats) -> Floats:
        """The coefficients with the same fit that are zero at `columns`."""
        coef = coef - coef[self.columns] @ self.basis
        coef[self.columns] = 0
        return coef

    def added_to(self, root: Root) -> Root:
        """A root that was made without `columns`, as if it had dropped them itself."""
        lone = np.diff(self.basis.indptr) == 1
        relations = self.basis[np.flatnonzero(~lone)].toarray()
        if root.relations is not None:
            relations = np.vstack([relations, root.relations])
        return root.dropping(
            np.append(self.columns[lone], root.empty),
            np.append(self.columns[~lone], root.dependent),
            relations if len(relations) else None,
        )

    def involved(self, centring: Centring) -> Mask:
        """The user's coefficients that some direction changes."""
        magnitudes = centring.magnitudes
        direction = self.generic_direction(magnitudes)
        direction[np.abs(direction * magnitudes) < NEGLIGIBLE] = 0
        return np.abs(centring.to_user(direction) * magnitudes) >= NEGLIGIBLE

    def generic_direction(self, magnitudes: Floats) -> Floats:
        """One direction that moves each coefficient which any of them moves."""
        return self.generic_directions(magnitudes)[0]

    def generic_directions(self, magnitudes: Floats) -> Floats:
        """A few directions that, between them, move each row which any of them moves.

        One alone can miss a row on which two directions nearly cancel, as slopes on years do.
        """
        mixtures = generic_weights(_GENERIC * len(self.columns)).reshape(_GENERIC, -1)
        return (mixtures / magnitudes[self.columns]) @ self.basis


def _own_lengths(root: Root, magnitudes: Floats) -> Floats:
    """Midway between each column's length and that of what it adds to the others.

    The first alone would count rounding as part of a relation; the second would miss true parts.
    """
    if root.norms is None:
        return magnitudes
    lengths, variances = np.where(root.norms > 0, root.norms, magnitudes), root.variances
    return np.sqrt(lengths * np.power(variances, -0.5, out=lengths.copy(), where=variances > 0))


def _latest(relations: Floats) -> tuple[Indices, Floats]:
    """The last column that each relation involves, and its size beside the largest."""
    sizes = np.abs(relations)
    sizes /= sizes.max(axis=1, keepdims=True)
    latest = sizes.shape[1] - 1 - (sizes > NEGLIGIBLE)[:, ::-1].argmax(axis=1)
    return latest, sizes[np.arange(len(sizes)), latest]


def _move_to_latest(relations: Floats, columns: Indices) -> None:
    """Eliminate in place until each relation's own column is its last, and is in no other."""
    latest, sizes = _latest(relations)
    is_waiting = latest != columns
    while is_waiting.any():
        column = latest[is_waiting].max()
        row = np.where(is_waiting & (latest == column), sizes, -1).argmax()
        multiples = relations[:, column] / relations[row, column]
        multiples[row] = 0
        others = np.flatnonzero(np.abs(multiples) > 1e-14)
        relations[others] -= np.outer(multiples[others], relations[row])
        latest[others], sizes[others] = _latest(relations[others])
        columns[row], is_waiting[row] = column, False


def moves(generic_directions: Floats, layout: Layout, x: Matrix) -> Mask:
    """The rows of a viewed block whose linear predictor a direction moves beyond rounding."""
    stored = layout.expand(generic_directions)
    rounding = 10 * NEGLIGIBLE * (1 + x.absolute().times(np.abs(stored)))
    if layout.centre is not None:
        level = np.abs(layout.centre)
        slack = 4e-15 * level + 2 * np.minimum(NEGLIGIBLE * level, COLLINEAR * layout.magnitudes)
        rounding += (np.abs(generic_directions) @ slack)[:, None]
    return np.asarray((np.abs(x.times(stored)) > rounding).any(axis=0))
