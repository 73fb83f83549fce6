"""How the coefficients enter several linear predictors, which may share them."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.immutable import cached, immutable
from glmkit.linalg.layout import Layout


@immutable
class Loadings:
    """Each coefficient multiplies one model column, in one linear predictor or in many."""

    predictors: tuple[str, ...]
    names: list[str]  # of the coefficients
    matrix: sparse.csc_array  # (each predictor's columns in turn, coefficients)
    # For each predictor, the change of the coefficients that adds one to it alone. It is read only
    # where the predictor has a centred column, and so an intercept.
    intercepts: sparse.csc_array

    @staticmethod
    def separate(predictors: Sequence[str], columns: Sequence[str]) -> "Loadings":
        """Each predictor has a coefficient of its own for each column."""
        names = [f"{predictor}:{column}" for predictor in predictors for column in columns]
        each = sparse.eye_array(len(names), format="csc")
        firsts = sparse.kron(sparse.eye_array(len(predictors)), np.eye(1, len(columns)), "csc")
        return Loadings(tuple(predictors), names, each, firsts)

    @staticmethod
    def side_by_side(spans: Mapping[str, range], columns: list[str]) -> "Loadings":
        """Each predictor has its own run of the columns, which starts with any intercept."""
        count, size = len(spans), len(columns)
        owners = np.repeat(np.arange(count), [len(span) for span in spans.values()])
        ends = np.arange(size + 1)
        matrix = np.ones(size), owners * size + ends[:-1], ends
        firsts = 1.0 * np.isin(ends[:-1], [span.start for span in spans.values()]), owners, ends
        return Loadings(
            tuple(spans),
            columns,
            sparse.csc_array(matrix, (count * size, size)),
            sparse.csc_array(firsts, (count, size)),
        )

    @property
    def _width(self) -> int:
        return self.matrix.shape[0] // len(self.predictors)

    @cached
    def columns(self) -> Indices:
        """The model column of each coefficient."""
        return self.matrix.indices[self.matrix.indptr[:-1]].astype(np.intp) % self._width

    def places(self, columns: Indices) -> Indices:
        """The coefficients of some columns, in the order in which the predictors first use them."""
        rows = (self._width * np.arange(len(self.predictors))[:, None] + columns).ravel()
        found = self.matrix.tocsr()[rows].indices.astype(np.intp)
        return found[np.sort(np.unique(found, return_index=True)[1])]

    def by_predictor(self, coef: Floats) -> Floats:
        """As (predictors, columns)."""
        return (self.matrix @ coef).reshape(len(self.predictors), -1)

    def centring(self, layout: Layout) -> "JointCentring":
        magnitudes = layout.magnitudes[self.columns]
        if layout.centre is None:
            return JointCentring(magnitudes, None)
        centres = sparse.kron(sparse.eye_array(len(self.predictors)), layout.centre[None])
        shifts = self.intercepts.T @ centres @ self.matrix
        return JointCentring(magnitudes, sparse.csr_array(shifts))


@immutable
class JointCentring:
    """What a layout does for one linear predictor: centred columns move only the intercepts."""

    magnitudes: Floats
    centre: sparse.csr_array | None  # (coefficients, coefficients): how far each moves another

    def to_user(self, coef: Floats) -> Floats:
        return coef - self._shifts(coef)

    def from_user(self, coefficients: Floats) -> Floats:
        return coefficients + self._shifts(coefficients)

    def _shifts(self, values: Floats) -> Floats | float:
        return 0.0 if self.centre is None else (self.centre @ values.T).T

    def centred_rows(self, rows: sparse.csr_array) -> sparse.csr_array:
        return rows if self.centre is None else sparse.csr_array(rows - rows @ self.centre)


Centring = Layout | JointCentring  # between the engine's coefficients and the user's
