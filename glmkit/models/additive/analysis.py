"""Tests of an additive model's terms, and of one such model against another."""

from collections.abc import Iterator, Sequence
from math import inf
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.formula.smooths.penalties import smooths_of
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.significance import Test, f_test, padded
from glmkit.models.additive.likelihood import GamLikelihood
from glmkit.report.comparisons import nested_table
from glmkit.report.table import Table
from glmkit.results.likelihood import Likelihood


def smooth_frame(likelihood: GamLikelihood) -> pd.DataFrame:
    """mgcv's table of the smooths."""
    df, chi_squares, p_values = likelihood.measures.tests.T
    is_known = likelihood.known_dispersion is not None
    statistics = {"Chi.sq": chi_squares} if is_known else {"F": chi_squares / np.maximum(df, 1)}
    columns = {"edf": likelihood.measures.edf, "Ref.df": df, **statistics, "p-value": p_values}
    return pd.DataFrame(columns, [smooth.label for smooth in smooths_of(likelihood.data.design)])


class GamAnalysis(Analysis):
    likelihood: GamLikelihood

    precedence = 10
    default_type = 3

    def within(self, test: Test, type: int) -> Table:
        """The parametric terms, and then the smooths."""
        if type == 1 or test not in (None, "Wald"):
            raise OptionError(
                "The terms of one gam have Wald tests of type 2 or 3 only, since a refit would "
                "choose its smoothness again. Give anova() two fits to compare their deviances."
            )
        smooths, design = smooth_frame(self.likelihood), self.data.design
        rows = dict(self._parametric_tests(type))
        frame = pd.DataFrame(np.reshape(list(rows.values()), (-1, 4)), list(rows), smooths.columns)
        is_crossed = any(len(term.pieces) > 1 for term in design.columns[: len(rows)])
        notes = ["The tests are approximate, since they take the smoothness as known."]
        if type == 3 and is_crossed:
            notes.append(
                "As in mgcv, a term within an interaction is tested under the fit's own contrasts. "
                "type=2 tests it without the interaction."
            )
        heading = ["Wald tests of an additive model's terms", "", *self.sequential_heading[:1]]
        frame = pd.concat([frame, smooths])
        return Table(frame, heading=heading, notes=notes, style="anova", digits=4)

    def _parametric_tests(self, type: int) -> Iterator[tuple[str, list[Any]]]:
        found, design = self.coefficients, self.data.design
        terms = design.terms.by_key
        for key, term in ((key, term) for key, term in terms.items() if not term.smoother):
            others = [other for other in terms if not (key <= other if type == 2 else key == other)]
            small, large = (found.wald_test(design.columns_of(t)) for t in (others, [*others, key]))
            rise, df = np.subtract(small, large)
            with np.errstate(all="ignore"):
                f, p_value = f_test(rise, df, 1.0, found.df)
            yield term.label, [df, df, f * df if found.df == inf else f, p_value]

    @property
    def default_test(self) -> Test:
        return "Chisq" if self.likelihood.fits_shape else super().default_test

    def between(self, analyses: Sequence[Analysis], test: Test) -> Table:
        if test in ("Rao", "Wald"):
            raise OptionError(f'Additive models are compared by "F" or "Chisq", not by "{test}".')
        fits = [analysis.likelihood for analysis in analyses]
        if any(analysis.robust for analysis in analyses):
            raise OptionError("A gam has no robust errors. Compare it with the plain fit.")
        residual_df = np.array([self.data.rows - _tested_df(fit) for fit in fits])
        largest = analyses[int(residual_df.argmin())]
        # Deviances under different thetas or powers cannot be compared, but likelihoods can.
        has_shape = self.likelihood.fits_shape
        deviances = np.array([-2 * fit.loglik if has_shape else fit.deviance for fit in fits])
        df, falls = padded(-np.diff(residual_df)), padded(-np.diff(deviances))
        table = dict(zip(self.nested_columns, (residual_df, deviances, df, falls), strict=True))
        scaled = falls * (largest.likelihood.dispersion if has_shape else 1)
        test = self.default_test if test is None else test
        table |= largest.deviance_tests(test, df, scaled, (residual_df, deviances))
        frame = pd.DataFrame(table, [str(number + 1) for number in range(len(fits))])
        formulas = [fit.data.recipe.terms.expanded for fit in fits]
        return nested_table(frame, formulas, self.measure, list(_cautions(fits, df)))


def _tested_df(fit: Likelihood) -> float:
    """The reference degrees of freedom, plus what the choice of smoothness adds."""
    if not isinstance(fit, GamLikelihood):
        return fit.rank
    return fit.measures.reference_df + fit.measures.corrected_df - fit.measures.effective_df


def _cautions(fits: Sequence[Likelihood], df: Floats) -> Iterator[str]:
    vanishing = {
        frozenset(s.label for s in smooths_of(fit.data.design) if s.shapes.any(axis=0).all())
        for fit in fits
    }
    if len(vanishing) > 1 or (np.abs(df) < 0.5).any():
        yield (
            "The models differ by a term that can be shrunk to nothing, such as a random effect, "
            "so a p-value here can be far too small. The summary's test of that term is sound."
        )
