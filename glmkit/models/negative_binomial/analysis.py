"""MASS's likelihood ratio tests, in which each model has its own theta."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special

from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.nested import check_nested, is_wald
from glmkit.inference.hypotheses.significance import Test, chi_square_p, padded
from glmkit.models.generalised.analysis import GlmAnalysis
from glmkit.models.generalised.likelihood import GlmLikelihood
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.report.numbers import format_numbers
from glmkit.report.table import Table
from glmkit.results.likelihood import Likelihood


class ThetaAnalysis(GlmAnalysis):
    precedence = 2

    def notes(self, frame: pd.DataFrame) -> list[str]:
        held = "Theta is held at its estimate; anova(small, large) estimates it in each model."
        return super().notes(frame) or [held]

    def is_comparable(self, other: Likelihood) -> bool:
        """The Poisson is the limit as theta grows."""
        if isinstance(other, GlmLikelihood) and other.family.name == "poisson":
            return other.family.link.name == self.likelihood.family.link.name
        return super().is_comparable(other)

    def between(self, analyses: Sequence[Analysis], test: Test) -> Table | None:
        fits = sorted((a.likelihood for a in analyses), key=lambda f: (not _is_poisson(f), f.rank))
        poissons = sum(map(_is_poisson, fits))
        if is_wald(analyses, test):
            if not poissons:
                return None
            raise OptionError(
                "Poisson and negative binomial fits are compared by their likelihoods, so not by "
                'a Wald test. Give anova the plain fits, without robust() or test="Wald".'
            )
        if test not in (None, "Chisq", "LRT"):
            raise OptionError(f'glm_nb fits are compared by test="Chisq" or "Wald", not {test!r}.')
        frame = _ratios(fits, poissons)
        notes = [_boundary_note(poissons, int(frame["   df"].iloc[poissons]))] if poissons else []
        return _table(frame, self.data.response_label, notes)


def _is_poisson(fit: Likelihood) -> bool:
    return not isinstance(fit, ThetaLikelihood)


def _ratios(fits: Sequence[Likelihood], first: int) -> pd.DataFrame:
    """For models from the smallest, of which the `first` so many are Poisson.

    A Poisson fit has theta at the end of its range. Against it, the ratio is an equal mixture of
    chi-squares with and without theta's degree of freedom (Self and Liang, 1987).
    """
    residual_df = np.array([fit.df_residual for fit in fits])
    twice = np.array([2 * fit.loglik for fit in fits])
    df, ratios = padded(np.diff([fit.parameters for fit in fits])), padded(np.diff(twice))
    p_values = chi_square_p(ratios, df)
    if first:
        check_nested(fits[first - 1], fits[first])
        ratios[first] = max(ratios[first], 0)
        without = special.chdtrc(df[first] - 1, ratios[first]) if df[first] > 1 else 0
        p_values[first] = (special.chdtrc(df[first], ratios[first]) + without) / 2
    table = {
        "Model": [fit.data.recipe.terms.expanded.partition(" ~ ")[2] for fit in fits],
        "theta": [getattr(fit, "theta", np.inf) for fit in fits],
        "Resid. df": residual_df,
        "   2 x log-lik.": twice,
        "Test": ["", *(f"{number} vs {number + 1}" for number in range(1, len(fits)))],
        "   df": df,
        "LR stat.": ratios,
        "Pr(Chi)": p_values,
    }
    return pd.DataFrame(table, [str(number + 1) for number in range(len(fits))])


def _boundary_note(poisson: int, df: int) -> str:
    p_value = "half the chi-square's"
    if df > 1:
        p_value = f"half the chi-square's on {df} df plus half that on {df - 1}"
    return (
        f"Model {poisson} is Poisson. Its infinite theta is on the boundary, so the p-value of "
        f"{poisson} vs {poisson + 1} is {p_value}."
    )


def _table(frame: pd.DataFrame, response: str, notes: Sequence[str]) -> Table:
    title = "Likelihood ratio tests of Negative Binomial Models"
    # MASS prints a plain data frame, in which the first row's tests are blank.
    shown = frame.copy()
    for name, column in frame.select_dtypes(float).items():
        present = column.dropna()
        shown[name] = pd.Series(format_numbers(present.tolist(), 7), present.index, object)
    heading = [title, "", f"Response: {response}"]
    return Table(frame, heading=heading, shown=shown.fillna(""), notes=notes)
