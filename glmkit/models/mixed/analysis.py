"""lme4's likelihood ratio tests, and lmerTest's table of terms."""

from collections.abc import Sequence
from math import inf, log

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.nested import is_wald
from glmkit.inference.hypotheses.significance import Columns, Test, chi_square_p, padded
from glmkit.models.mixed.likelihood import NO_SCORE_TEST, MixedLikelihood, theta_distribution
from glmkit.models.negative_binomial.theta import ThetaLikelihood
from glmkit.report import comparisons
from glmkit.report.table import Table
from glmkit.results.likelihood import Likelihood

_REFITTED = "The models were fitted by maximum likelihood, in place of REML."


class MixedAnalysis(Analysis):
    likelihood: MixedLikelihood
    precedence = 3

    def check_test(self, test: Test) -> None:
        if test == "Rao":
            raise OptionError(NO_SCORE_TEST)
        if test in ("F", "Cp"):
            others = ' F tests are in anova(fit), and anova(small, large, test="Wald").'
            raise OptionError(
                f'Mixed models are compared by their likelihoods, with test="Chisq" and not '
                f'"{test}".{others * self.likelihood.family.linear}'
            )

    def notes(self, frame: pd.DataFrame) -> list[str]:
        return [_REFITTED] * (self.likelihood.method.is_reml and "Den Df" not in frame)

    @property
    def sequential_heading(self) -> list[str]:
        return [f"Model: {self.likelihood.distribution}", "", *super().sequential_heading]

    def change_columns(self, gaps: Floats, deviances: Floats, aic: Floats) -> Columns:
        return {"AIC": aic}

    def within(self, test: Test, type: int) -> Table | None:
        self.check_test(test)
        return None

    def is_comparable(self, other: Likelihood) -> bool:
        """The Poisson is a negative binomial whose theta is infinite."""
        link = self.likelihood.family.link
        counts = {
            ThetaLikelihood.family_at(inf, link).r_call,
            theta_distribution(link),
        }
        return (
            super().is_comparable(other)
            or {self.likelihood.distribution, other.distribution} == counts
        )

    def between(self, analyses: Sequence[Analysis], test: Test) -> Table | None:
        fits = [analysis.likelihood for analysis in analyses]
        structures = {frozenset(fit.data.recipe.terms.random) for fit in fits}
        distributions = {fit.distribution for fit in fits}
        if test == "Wald" and len(structures) == len(distributions) == 1:
            return None
        if is_wald(analyses, test):
            raise OptionError(
                "Fits with different random terms or families are compared by their likelihoods. "
                'Give anova the plain fits of lm() or glm(), without test="Wald".'
            )
        self.check_test(test)
        if len({fit.method.nodes for fit in fits if isinstance(fit, MixedLikelihood)}) > 1:
            raise OptionError("The fits approximate the likelihood with different quadrature=.")
        notes = [_REFITTED] * any(isinstance(f, MixedLikelihood) and f.method.is_reml for f in fits)
        if len(distributions) > 1:
            notes.append("An infinite theta is on the boundary, so a test of it is conservative.")
        if len(structures) > 1:
            notes.append(
                "A variance of zero is on the boundary, so a test of one is conservative. The "
                'larger fit\'s test("random-effects") allows for that.'
            )
        frame = _ratios(fits)
        formulas = [fit.data.recipe.terms.expanded for fit in fits]
        if len(distributions) > 1:
            formulas = [f"{text}, {f.distribution}" for text, f in zip(formulas, fits, strict=True)]
        heading = ["Likelihood ratio tests", "", *comparisons.model_lines(formulas)]
        shown = frame.iloc[:, :-1] if test is False else frame
        return Table(shown, heading=heading, notes=notes, style="anova")


class LinearMixedAnalysis(MixedAnalysis):
    default_type = 3

    def within(self, test: Test, type: int) -> Table | None:
        from glmkit.models.mixed.f_tests import f_table

        if test in (None, "F", "Wald"):
            return f_table(self.likelihood, type)
        return super().within(test, type)


def _ratios(fits: Sequence[Likelihood]) -> pd.DataFrame:
    """As in lme4, from the fewest parameters to the most."""
    order = sorted(range(len(fits)), key=lambda at: fits[at].parameters)
    sizes = np.array([fits[at].parameters for at in order], dtype=float)
    misfits = np.array(
        [fit.deviance if isinstance(fit, MixedLikelihood) else -2 * fit.loglik for fit in fits]
    )[order]
    ratios, df = padded(np.maximum(-np.diff(misfits), 0)), padded(np.diff(sizes))
    columns = {
        "npar": sizes,
        "AIC": misfits + 2 * sizes,
        "BIC": misfits + log(fits[0].sample_size) * sizes,
        "logLik": -misfits / 2,
        "-2*log(L)": misfits,
        "Chisq": ratios,
        "Df": df,
        "Pr(>Chisq)": chi_square_p(ratios, df),
    }
    return pd.DataFrame(columns, [str(at + 1) for at in order])
