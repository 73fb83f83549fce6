"""Tests of a two-part model's terms, and of its Poisson against its negative binomial."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.nested import check_nested, is_wald
from glmkit.inference.hypotheses.significance import Test, boundary_p, chi_square_p, padded
from glmkit.models.negative_binomial.analysis import boundary_note
from glmkit.models.two_part.likelihood import TwoPartLikelihood
from glmkit.report.comparisons import nested_table
from glmkit.report.table import Table
from glmkit.results.likelihood import Likelihood


class TwoPartAnalysis(Analysis):
    """Its deviance is minus twice the log-likelihood, and so gives no dispersion."""

    likelihood: TwoPartLikelihood

    def warn_of_f(self) -> None:
        raise OptionError('This model has no dispersion for an F test. Use test="Chisq".')

    def is_comparable(self, other: Likelihood) -> bool:
        kind = self.likelihood.model.kind
        return isinstance(other, TwoPartLikelihood) and other.model.kind is kind

    def between(self, analyses: Sequence[Analysis], test: Test) -> Table | None:
        """Poisson fits come first, as the limits of the others."""
        fits = sorted(
            (a.likelihood for a in analyses), key=lambda f: (f.parameters - f.rank, f.rank)
        )
        poissons = sum(fit.parameters == fit.rank for fit in fits)
        if poissons in (0, len(fits)):
            return None
        if is_wald(analyses, test) or test not in (None, "Chisq", "LRT"):
            raise OptionError(
                "Poisson and negative binomial fits are compared by their likelihoods. Give anova "
                'the plain fits, and test="Chisq".'
            )
        check_nested(fits[poissons - 1], fits[poissons])
        residual_df, deviances = np.array([(fit.df_residual, fit.deviance) for fit in fits]).T
        df, falls = padded(-np.diff(residual_df)), padded(-np.diff(deviances))
        falls[poissons] = max(falls[poissons], 0)
        p_values, tested = chi_square_p(falls, df), int(df[poissons])
        p_values[poissons] = boundary_p(falls[poissons], tested)
        table = dict(zip(self.nested_columns, (residual_df, deviances, df, falls), strict=True))
        frame = pd.DataFrame(table | {"Pr(>Chi)": p_values}, [*map(str, range(1, len(fits) + 1))])
        formulas = [fit.data.recipe.terms.expanded for fit in fits]
        return nested_table(frame, formulas, self.measure, [boundary_note(poissons, tested)])
