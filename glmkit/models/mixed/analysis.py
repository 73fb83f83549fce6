"""lme4's likelihood ratio tests, and lmerTest's table of terms."""

from collections.abc import Sequence
from math import log

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.nested import is_wald
from glmkit.inference.hypotheses.significance import Columns, Test, chi_square_p, padded
from glmkit.models.mixed.likelihood import NO_SCORE_TEST, MixedLikelihood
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
        own, family = self.likelihood.family, getattr(other, "family", None)
        if family is None or family.link.name != own.link.name:
            return False
        kinds = {each.distribution.partition("(")[0] for each in (self.likelihood, other)}
        return super().is_comparable(other) or kinds == {"poisson", "negative binomial "}

    def between(self, analyses: Sequence[Analysis], test: Test) -> Table | None:
        fits = [analysis.likelihood for analysis in analyses]
        is_alike = len({(frozenset(f.data.recipe.terms.random), f.distribution) for f in fits}) == 1
        if test == "Wald" and is_alike:
            return None
        if is_wald(analyses, test):
            raise OptionError(
                "Fits with different random terms are compared by their likelihoods, so not by a "
                'Wald test. Give anova the plain fits of lm() or glm(), without test="Wald".'
            )
        self.check_test(test)
        if len({fit.method.nodes for fit in fits if isinstance(fit, MixedLikelihood)}) > 1:
            raise OptionError("The fits approximate the likelihood with different quadrature=.")
        notes = list(dict.fromkeys(note for a in analyses for note in _refit_notes(a.likelihood)))
        if not is_alike:
            notes.append(
                "A variance of zero is on the boundary, so a test of one is conservative. The "
                'larger fit\'s test("random-effects") allows for that.'
            )
        frame = _ratios(fits)
        formulas = [fit.data.recipe.terms.expanded for fit in fits]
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


def _refit_notes(fit: Likelihood) -> list[str]:
    return [_REFITTED] * (isinstance(fit, MixedLikelihood) and fit.method.is_reml)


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
