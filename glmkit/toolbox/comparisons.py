"""A fit's methods that refit it: intervals, single terms, and updates."""

from collections.abc import Sequence
from functools import partial
from math import inf
from numbers import Real
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from glmkit.engine.profile import intervals
from glmkit.errors import InputTypeError, OptionError, check_choice, check_level, suggestion
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Call, call, parse
from glmkit.formula.terms import terms_of, update_formula
from glmkit.inference.hypotheses import single_terms
from glmkit.inference.hypotheses.stepwise import Candidates, updated
from glmkit.inference.hypotheses.submodels import (
    Submodels,
    TermKey,
    check_plain_likelihood,
    is_firth,
    term_keys,
)
from glmkit.models.generalised.likelihood import NO_VARIANCE, Regression
from glmkit.models.generalised.regression import RegressionFit
from glmkit.report.comparisons import percent_labels, single_term_table
from glmkit.report.table import Table
from glmkit.toolbox.alignment import Alignment
from glmkit.toolbox.diagnostics import Diagnostics
from glmkit.toolbox.fit import Fit
from glmkit.toolbox.refitting import call_again, encode, header

TermTest = Literal["F", "Chisq", "LRT", "Rao", "none"] | None
TermScope = str | Sequence[str] | Fit


class Comparisons(Diagnostics):
    """Intervals, tests of single terms, and changed fits."""

    def confint(
        self,
        level: float = 0.95,
        method: Literal["profile", "wald"] = "profile",
        parm: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals for all coefficients, or for the coefficients or terms in `parm`.

        A glm's are by profile likelihood, or with `method="wald"` those of R's `confint.default`.
        An lm's are exact t intervals, and a robust fit's are Wald intervals, by either method.

        >>> import glmkit as gk
        >>> gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial").confint().round(2)
                     2.5 %  97.5 %
        (Intercept)   5.21   23.63
        wt           -7.70   -1.83
        """
        level = check_level(level)
        check_choice("method", method, ("profile", "wald"))
        design = self._data.design
        columns = np.arange(design.size)
        if parm is not None:
            known = {term.label: term.span for term in design.columns}
            known |= {name: range(at, at + 1) for at, name in enumerate(design.names)}
            names = _texts(parm, "parm")
            for name in names:
                if name not in known:
                    raise OptionError(f"The fit has no {name!r}.{suggestion(name, known)}")
            columns = np.array([at for name in names for at in known[name]], dtype=np.intp)
        limits = intervals(self._regression, columns, level, method == "wald")
        return pd.DataFrame(limits, self._names[columns], percent_labels(level))

    def drop1(self, test: TermTest = None, scope: TermScope | None = None, k: float = 2) -> Table:
        """The fit without each term that no interaction contains, or each term in `scope`.

        `scope` is a formula or a list of terms, and `k` is the AIC's cost of a coefficient.

        >>> import glmkit as gk
        >>> gk.lm("mpg ~ wt + drat", gk.dataset("mtcars")).drop1()
        Single term deletions
        <BLANKLINE>
        Model:
        mpg ~ wt + drat
               Df Sum of Sq    RSS    AIC
        <none>              269.24 74.156
        wt      1    334.33 603.57 97.988
        drat    1      9.08 278.32 73.217
        """
        self._check_test(test, k)
        terms = term_keys(self._data.design.terms)
        dropped = single_terms.droppable(terms) if scope is None else own_terms(self, scope)
        models = Submodels(self._regression)
        changes = single_terms.deletions(models, terms, dropped, test == "Rao")
        frame = single_terms.change_table(self._regression, changes, test, k)
        notes = table_notes(self._regression, frame)
        return single_term_table(frame, "deletions", self.formula, notes)

    def add1(self, scope: TermScope, test: TermTest = None, k: float = 2) -> Table:
        """The fit with each further term of `scope`, on the same rows.

        `scope` is a formula, a fit or a list of terms. From the first two, an interaction is tried
        only once its lower terms are in the model.

        >>> import glmkit as gk
        >>> gk.lm("mpg ~ wt", gk.dataset("mtcars")).add1("~ . + hp * qsec")
        Single term additions
        <BLANKLINE>
        Model:
        mpg ~ wt
               Df Sum of Sq    RSS    AIC
        <none>              278.32 73.217
        hp      1    83.274 195.05 63.840
        qsec    1    82.858 195.46 63.908
        """
        self._check_test(test, k)
        regression, terms = self._regression, self._data.design.terms
        check_plain_likelihood(regression, "add1")
        present, offered = term_keys(terms), offered_terms(self, scope)
        added = [key for key in offered if key not in present]
        if isinstance(scope, Fit) or (isinstance(scope, str) and "~" in scope):
            added = single_terms.addable(present, offered)
        if not added:
            raise OptionError(f"The scope has no term to add to {self.formula}.")
        models = Candidates(regression, {key: offered[key] for key in added}, partial(encode, self))
        changes = models.additions(regression, terms, added, test == "Rao")
        frame = single_terms.change_table(regression, changes, test, k, adding=True)
        return single_term_table(frame, "additions", self.formula, table_notes(regression, frame))

    def _check_test(self, test: TermTest, k: float) -> None:
        check_choice("test", test, (None, "none", "F", "Chisq", "LRT", "Rao"))
        check_cost(k)
        single_terms.check_test(self._regression, test)

    def update(self, formula: str | None = None, data: Any = None, **options: Any) -> Self:
        """The same call with another formula, other data or other options.

        In the formula, `.` stands for that side of the old one. None removes an option. A robust
        fit stays robust in the same way. An array, such as of weights, follows its rows into new
        data that can be shown to hold them, and must otherwise be given again.

        >>> import glmkit as gk
        >>> fit = gk.glm("carb ~ wt + hp", gk.dataset("mtcars"), family="poisson")
        >>> fit.update(". ~ . - hp + am", subset="cyl > 4").formula
        'carb ~ wt + am'
        """
        terms = self._data.recipe.terms
        text = terms.text if formula is None else update_formula(terms, formula)
        robust, asked = self._regression.robust, self._sandwich
        # A loaded fit has its robust covariance, but not how that was made.
        if robust and not asked:
            raise OptionError(
                f"This fit's robust errors, {robust.label}, cannot be carried to other rows. "
                "Fit the new data, then call robust()."
            )
        alignment = None if data is None else Alignment(self._data, header(data))
        if asked and alignment:
            remedy = "Update the plain fit, then call robust()"
            alignment.check_context(way for _, way in asked.clusterings)
            ways = [(n, alignment.carried(way, "cluster", remedy)) for n, way in asked.clusterings]
            asked = asked._replace(clusterings=ways)
        new = call_again(self, text, data, options, alignment)
        return new._with_sandwich(asked) if asked else new


def _texts(given: Any, option: str) -> list[str]:
    texts = list(given) if np.iterable(given) and not isinstance(given, str) else [given]
    if not all(isinstance(text, str) for text in texts):
        raise InputTypeError(f"{option} must be a string or a list of strings, not {given!r}.")
    return texts


def check_cost(k: object) -> None:
    if not (isinstance(k, Real) and 0 <= float(k) < inf):
        raise OptionError(f"k must be a number from 0 up, such as 2 or log(rows), not {k!r}.")


def _scope_formula(scope: TermScope) -> str:
    if isinstance(scope, Fit):
        return scope.formula
    text = " + ".join(_texts(scope, "scope")) or "1"
    return text if "~" in text else f"~ {text}"


def scope_terms(fit: RegressionFit, scope: TermScope) -> dict[TermKey, str]:
    """The terms of a formula, in which `.` is the fit's own, of a fit, or of a list of labels."""
    return term_keys(updated(fit._data.design.terms, _scope_formula(scope)))


def offered_terms(fit: RegressionFit, scope: TermScope) -> dict[TermKey, str]:
    """As `scope_terms`, but a `.` that would leave an empty model nothing to add is all columns."""
    terms, offered = fit._data.design.terms, scope_terms(fit, scope)
    if offered or terms.terms or fit._call.data_name is None:
        return offered
    tree = parse(_scope_formula(scope))
    assert isinstance(tree, Call) and terms.response
    formula = deparse(call("~", terms.response, tree.args[-1]))
    return term_keys(terms_of(formula, lambda: header(fit._data.origin).names))


def own_terms(fit: RegressionFit, scope: TermScope) -> list[TermKey]:
    """As `scope_terms`, for a scope that must lie within the model."""
    present, named = term_keys(fit._data.design.terms), scope_terms(fit, scope)
    for key, label in named.items():
        if key not in present:
            hint = suggestion(label, present.values())
            raise OptionError(f"{label} is not a term of {fit.formula}.{hint}")
    return list(named)


def table_notes(regression: Regression, frame: pd.DataFrame) -> list[str]:
    """What a table's reader must know of how its tests were made."""
    if regression.robust:
        notes = [f"Wald tests with the robust covariance: {regression.robust.description}."]
        terms = frame[frame["Df"].abs() > 0].drop("Residuals", errors="ignore")
        if terms.iloc[:, -1].isna().any():
            notes.append(
                "A test is blank where a coefficient is infinite, where it has more coefficients "
                f"than the clusters can test, or where {NO_VARIANCE}."
            )
        return notes
    if is_firth(regression):
        return ["The deviances of smaller models include the change in Firth's penalty."]
    if regression.theta_error is not None:
        return ["Theta is held at its estimate; anova(small, large) estimates it in each model."]
    return []
