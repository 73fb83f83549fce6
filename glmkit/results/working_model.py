"""The weighted least-squares problem that gave an estimate, from which diagnostics follow."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.families.family import Family
from glmkit.immutable import immutable
from glmkit.linalg.inflation import log_inflations
from glmkit.linalg.layout import Layout
from glmkit.linalg.root import Root
from glmkit.linalg.variance import RowVariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.residuals import residuals
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


@immutable
class WorkingRows:
    """The values for a block's rows. It holds no rows, so it is cheap to send to a worker."""

    family: Family
    layout: Layout
    stored: Floats
    weights_at: Floats
    variance: RowVariance
    rounding: float  # a leverage this near to one is one

    def eta(self, block: Block) -> Floats:
        return block.linear_predictor(self.layout, self.stored)

    def weights(self, block: Block) -> Floats:
        if self.family.linear:
            return block.prior_weights()
        weight = self.family.terms(block.y, block.linear_predictor(self.layout, self.weights_at))[2]
        assert weight is not None
        return block.weighted(weight)

    def scores(self, block: Block, weights: Floats) -> Floats:
        """Each row's share of the gradient is its score times its row of X."""
        return weights * self.family.working_residuals(block.y, self.eta(block))

    def leverages(self, block: Block, weights: Floats) -> Floats:
        hat = weights * self.variance(self.layout.view(block.x))
        hat[hat > 1 - self.rounding] = 1
        return hat

    def residuals(self, kind: str, block: Block) -> Floats:
        return residuals(self.family, block, self.eta(block), kind)

    def sums(self, block: Block, row_values: Floats) -> Floats:
        """X' times a vector, as `WorkingModel.explained` takes it."""
        return self.layout.contract(self.layout.view(block.x).transposed_times(row_values))

    def times(self, block: Block, coefficients: Floats) -> Floats:
        """X times a vector, or times each row of a matrix, such as `information` solves for."""
        return self.layout.view(block.x).times(self.layout.expand(coefficients))

    def inverse_factors(self) -> tuple[Floats, sparse.csr_array]:
        """F and L, with a row for each stored column, such that H^-1 = F F' + L L'."""
        variance, width = self.variance, self.layout.width
        if variance.diagonal is None:
            return variance.factor.T, sparse.csr_array((width, 0))
        lead = sparse.diags_array(np.sqrt(variance.diagonal), format="csr")
        if (basis := variance.basis) is not None:
            lead = sparse.eye_array(width, basis.shape[0], k=basis.shape[0] - width) @ basis @ lead
        return variance.factor.T, sparse.csr_array(lead)


@immutable
class WorkingModel:
    """For a model of one linear predictor and a family."""

    data: ModelData
    coefficients: Coefficients
    rows: WorkingRows
    information: Root
    rank: float  # under a penalty, the trace of the hat matrix
    deviance: float
    dispersion: float
    size: float  # the deviance's terms are about this large before they cancel
    is_given: bool = False  # the dispersion, which then does not come from the residuals

    @property
    def family(self) -> Family:
        return self.rows.family

    @property
    def df_residual(self) -> float:
        return self.data.rows - self.rank

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are only rounding error."""
        return self.deviance < 1e-24 * self.size

    def explained(self, sums: Floats) -> float:
        """The sum of squares that the columns explain, of a vector that has these `sums`."""
        return float(sums @ self.information.solve(sums))

    def log_inflations(self, groups: Sequence[Sequence[int]]) -> tuple[Floats, Floats]:
        """Each group's log GVIF in the model of just these groups, and its free columns."""
        return log_inflations(self.information, self.data.design.intercepts, groups)
