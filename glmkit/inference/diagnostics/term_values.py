"""Each term's share of the linear predictor, as R's `predict(type = "terms")` gives it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.pieces import Columns
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import moves
from glmkit.linalg.root import stack_triangles
from glmkit.linalg.variance import RowVariance
from glmkit.results.coefficients import Coefficients
from glmkit.results.combinations import quantile
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


@immutable
class TermValues:
    """It holds no rows, so it is cheap to send to a worker.

    A term is measured from its mean, which is taken away through the intercept's column of ones.
    """

    coefficients: Coefficients  # with no covariance
    means: Floats  # of the layout's columns over the rows used; zero without an intercept

    @staticmethod
    def of(data: ModelData, found: Coefficients, means: Floats | None = None) -> "TermValues":
        """A loaded fit has the `means` in place of its rows."""
        if not data.design.terms.intercept:
            means = np.zeros(data.design.size)
        elif any(term.smoother for term in data.design.columns):
            # As in mgcv, a model with smooths measures each term from where its columns are zero.
            means = np.zeros(data.design.size) if (at := found.layout.centre) is None else -at
            means[0] = 1
        elif means is None:
            means = data.source.reduce(partial(_column_sums, _bare(found))) / data.rows
        return TermValues(_bare(found), means)

    @property
    def constant(self) -> float:
        """What the terms and the offset lack of the linear predictor."""
        return float(self.means @ self.coefficients.centred)

    def _only(self, term: Columns, values: Floats) -> Floats:
        """Factors along the last axis for the term's columns, as factors for all, less the mean."""
        factors = np.zeros((*values.shape[:-1], len(self.means)))
        factors[..., term.span] = values
        factors[..., 0] -= values @ self.means[term.span]
        return factors

    def __call__(self, terms: Sequence[Columns], block: Block) -> Floats:
        """As (terms, rows). A new row that the fit cannot estimate is NaN."""
        found, layout = self.coefficients, self.coefficients.layout
        factors = np.array([self._only(term, found.centred[term.span]) for term in terms])
        x = layout.view(block.x)
        values = x.times(layout.expand(factors))
        if found.aliasing and block.y is None:
            directions = found.aliasing.generic_directions(layout.magnitudes)
            values[:, moves(directions, layout, x)] = np.nan
        return values

    def errors(self, terms: Sequence[Columns], found: Coefficients) -> list["TermError"]:
        """Under the covariance of `found`."""
        layout, errors = found.layout, []
        for term in terms:
            alone = found.covariance.only(term.span)
            factor, signs = _shortened(alone.factor[:, term.span], alone.row_signs)
            variance = replace(alone, factor=self._only(term, factor), signs=signs).by_row(layout)
            # The blocks' share is (x - m)' B (x - m), of which that has only x' B x.
            linear = -2 * (alone.blocks() @ self.means)
            linear[0] -= linear @ self.means / 2
            own = found.std_errors[term.span][~found.aliased[term.span]]
            undefined = own[~np.isfinite(own)].sum()
            errors.append(TermError(self, variance, layout.expand(linear), undefined))
        return errors


@immutable
class TermError:
    """Turns a block into the standard errors of one term."""

    values: TermValues
    variance: RowVariance
    linear: Floats
    undefined: float  # infinite or NaN if the error of one of its coefficients is; else zero

    def __call__(self, block: Block) -> Floats:
        x = self.values.coefficients.layout.view(block.x)
        return np.sqrt(self.variance(x) + x.times(self.linear)) + self.undefined


def _bare(found: Coefficients) -> Coefficients:
    return replace(found, find_covariance=None)


def _column_sums(found: Coefficients, block: Block) -> Floats:
    layout = found.layout
    return layout.contract(layout.view(block.x).transposed_times(np.ones(block.x.rows)))


def _shortened(factor: Floats, signs: Floats) -> tuple[Floats, Floats]:
    """The same covariance from few rows, so that all the terms together cost one leverage."""
    if len(factor) <= 2 * factor.shape[1]:
        return factor, signs
    present = np.unique(signs)
    triangles = [stack_triangles(factor[signs == sign]) for sign in present]
    return np.vstack(triangles), np.repeat(present, factor.shape[1])


def term_quantiles(found: Coefficients, terms: Sequence[Columns], level: float) -> Floats:
    """Of t, as a column. Where each coefficient has its own df, a term takes the least of its."""
    df = np.broadcast_to(found.each.df, len(found.centred))
    df = np.where(np.isfinite(found.std_errors) & (df > 0), df, found.df)
    return quantile(np.array([[min(df[term.span], default=found.df)] for term in terms]), level)


def term_columns(
    values: TermValues,
    terms: Sequence[Columns],
    errors: Sequence[TermError],
    quantiles: Floats | None,
    se_fit: bool,
    block: Block,
) -> Floats:
    """Every term's fit and then, as asked, the two ends of their intervals and their errors."""
    fit = values(terms, block)
    if not errors:
        return fit
    sizes = np.where(np.isnan(fit), np.nan, [error(block) for error in errors])
    ends = [] if quantiles is None else [fit - quantiles * sizes, fit + quantiles * sizes]
    return np.vstack([fit, *ends, *[sizes] * se_fit])
