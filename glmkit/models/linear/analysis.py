"""R's analysis of variance."""

from collections.abc import Sequence

import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import OptionError
from glmkit.inference.hypotheses.analysis import Analysis, Submodels
from glmkit.inference.hypotheses.anova import squares_frame
from glmkit.inference.hypotheses.significance import Columns, Denominator, Test


class LinearAnalysis(Analysis):
    precedence = 0
    measure = "Variance"
    nested_columns = ("Res.Df", "RSS", "Df", "Sum of Sq")

    @property
    def sequential_heading(self) -> list[str]:
        return super().sequential_heading[:1]

    def check_test(self, test: Test) -> None:
        super().check_test(test)
        if test == "Rao":
            raise OptionError('test="Rao" is for a glm. An lm takes "F" or "Chisq".')

    def marginal_test(self, test: Test) -> Test:
        return test or "F"

    def tests_intercept(self, test: Test) -> bool:
        return test == "F"

    def residual_squares(self) -> float:
        return self.likelihood.deviance

    def wald_tests(
        self, rises: Floats, df: Floats, test: Test, denominators: Sequence[Denominator]
    ) -> Columns:
        return super().wald_tests(rises, df, "F" if test in (None, "Wald") else test, denominators)

    def sequential_frame(
        self, models: Submodels, nested: list[Indices], test: Test
    ) -> pd.DataFrame:
        _, _, df, falls = models.chain(nested)
        terms = zip(self.data.design.columns, df, strict=True)
        labels = [term.label for term, count in terms if count]
        frame = squares_frame(self, labels, df[df > 0], falls[df > 0])
        frame["Mean Sq"] = frame["Sum Sq"] / frame["Df"]
        return frame[["Df", "Sum Sq", "Mean Sq", "F value", "Pr(>F)"]]

    def change_columns(self, gaps: Floats, deviances: Floats, aic: Floats) -> Columns:
        return {"Sum of Sq": gaps, "RSS": deviances, "AIC": aic}

    def ratio_columns(self, ratios: Floats) -> Columns:
        return {}
