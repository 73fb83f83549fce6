"""Likelihood ratio tests in MASS's layout, for fits that each have their own shape."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.nested import check_nested, is_wald
from glmkit.inference.hypotheses.significance import Test, chi_square_p, padded
from glmkit.models.generalised.analysis import GlmAnalysis
from glmkit.models.generalised.likelihood import GlmLikelihood
from glmkit.models.generalised.shape import ShapeLikelihood
from glmkit.report.numbers import format_numbers
from glmkit.report.table import Table


class ShapeAnalysis(GlmAnalysis):
    likelihood: ShapeLikelihood
    precedence = 2

    def notes(self, frame: pd.DataFrame) -> list[str]:
        name = self.likelihood.shape_name.capitalize()
        held = f"{name} is held at its estimate; anova(small, large) estimates it in each model."
        return super().notes(frame) or [held]

    def between(self, analyses: Sequence[Analysis], test: Test) -> Table | None:
        """Fits whose shape is given come first, as special cases of the others."""
        own = self.likelihood
        fits = [a.likelihood for a in analyses if isinstance(a.likelihood, GlmLikelihood)]
        given = [fit for fit in fits if not isinstance(fit, ShapeLikelihood)]
        if is_wald(analyses, test):
            if not given:
                return None
            raise OptionError(
                f"Fits of {given[0].distribution} and {own.family_name} are compared by their "
                "likelihoods, so not by a Wald test. Give anova the plain fits, without robust() "
                'or test="Wald".'
            )
        if test not in (None, "Chisq", "LRT"):
            raise OptionError(
                f'Fits that estimate their {own.shape_name} are compared by test="Chisq" or '
                f'"Wald", not {test!r}.'
            )
        fits.sort(key=lambda fit: (isinstance(fit, ShapeLikelihood), fit.rank))
        frame, notes = self.ratios(fits, len(given))
        title = f"Likelihood ratio tests of {own.family_name.title()} Models"
        heading = [title, "", f"Response: {self.data.response_label}"]
        return Table(frame, heading=heading, shown=_shown(frame), notes=notes)

    def ratios(self, fits: Sequence[GlmLikelihood], given: int) -> tuple[pd.DataFrame, list[str]]:
        """The table and its notes, for models of which the first so many have a `given` shape."""
        if given:
            check_nested(fits[given - 1], fits[given])
        twice = np.array([2 * fit.loglik for fit in fits])
        df, ratios = padded(np.diff([fit.parameters for fit in fits])), padded(np.diff(twice))
        table = {
            "Model": [fit.data.recipe.terms.expanded.partition(" ~ ")[2] for fit in fits],
            self.likelihood.shape_name: [fit.family.parameter or np.inf for fit in fits],
            "Resid. df": [fit.df_residual for fit in fits],
            "   2 x log-lik.": twice,
            "Test": ["", *(f"{number} vs {number + 1}" for number in range(1, len(fits)))],
            "   df": df,
            "LR stat.": ratios,
            "Pr(Chi)": chi_square_p(ratios, df),
        }
        return pd.DataFrame(table, [str(number + 1) for number in range(len(fits))]), []


def _shown(frame: pd.DataFrame) -> pd.DataFrame:
    """MASS prints a plain data frame, in which the first row's tests are blank."""
    shown = frame.copy()
    for name, column in frame.select_dtypes(float).items():
        present = column.dropna()
        shown[name] = pd.Series(format_numbers(present.tolist(), 7), present.index, object)
    return shown.fillna("")
