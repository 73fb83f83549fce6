"""The scores of an M-estimate. The bread weighs each row by psi's slope, not by psi(u) / u."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Floats, least
from glmkit.engine.fitting import working_model
from glmkit.engine.problem import Problem
from glmkit.errors import DataError
from glmkit.immutable import immutable
from glmkit.linalg.matrix import CrossProducts
from glmkit.linalg.root import Root, Rows
from glmkit.models.robust_linear.estimate import MEstimate
from glmkit.models.robust_linear.solve import reweighted
from glmkit.results.scores import Scores

# Where psi is flat at all of a level's rows, this leaves that level a huge error, and the other
# coefficients theirs.
_LEAST_SLOPE = 1e-8
_NO_MINIMUM = (
    "The fit has no sandwich: it is not at a clear minimum, because some coefficient rests on a "
    'few rows that disagree. Merge rare levels, or use psi="huber".'
)


def scores_of(found: MEstimate) -> Scores:
    """As in R's sandwich, the scale is taken as known, and leverages have the final weights."""
    if not found.sigma:
        raise DataError("The fit's scale is zero, so it has no errors, robust or not.")
    fitted, u = found.pseudo_fit, found.standardised
    problem = replace(fitted.problem, source=found.data.source)
    final = reweighted(problem, found.psi.weights(u))
    point = final.evaluate(fitted.coef)
    last = replace(fitted, problem=final, root=point.root(), deviance=point.deviance)
    working = working_model(
        replace(found.data, source=final.source), last, found.rank, last.dispersion
    )
    return Scores.of(replace(working, information=_bread(problem, found.psi.slopes(u))))


def _bread(problem: Problem, slopes: Floats) -> Root:
    """X'WX for weights of either sign, as a difference of two."""
    parts = np.maximum(slopes, _LEAST_SLOPE), np.maximum(-slopes, 0)
    plus, minus = (
        reweighted(problem, part).curvature_under(problem.rowwise.prior_weights) for part in parts
    )
    products = CrossProducts(*map(np.subtract, plus.products, minus.products))
    if min(least(products.diagonal), least(products.square.diagonal())) < 0:
        raise DataError(_NO_MINIMUM)
    rows = partial(_Difference, plus.rows(), minus.rows())
    return replace(plus, products=products, rows=rows).root(problem.free, problem.recoding)


@immutable
class _Difference:
    """The `Rows` of such a difference."""

    plus: Rows
    minus: Rows

    def triangle(self, combinations: Floats) -> Floats:
        whole, lost = self.plus.triangle(combinations), self.minus.triangle(combinations)
        try:
            share = np.linalg.solve(whole.T, lost.T)
            return np.linalg.cholesky(np.eye(len(whole)) - share @ share.T).T @ whole
        except np.linalg.LinAlgError:
            raise DataError(_NO_MINIMUM) from None

    def tolerances(self, norms: Floats) -> Floats:
        return self.plus.tolerances(norms)
