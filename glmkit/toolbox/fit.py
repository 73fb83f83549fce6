"""The toolbox that every fit has, written once against the parts that a model supplies."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from typing import IO, TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import Concerns, DataError, OptionError, check_choice, check_level, warn
from glmkit.formula.containers import in_memory
from glmkit.formula.frames import Data
from glmkit.formula.terms import Terms, terms_of, updated
from glmkit.immutable import cached
from glmkit.inference.diagnostics import collinearity, influence
from glmkit.inference.effects import effect_curves
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.labelled import index_of, series_of
from glmkit.report.comparisons import percent_labels
from glmkit.report.findings import Finding, Findings
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.finite_averages import finite_averages
from glmkit.results.likelihood import Likelihood
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.results.scores import Scores
from glmkit.results.working_model import WorkingModel
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.toolbox import effects, hypotheses, pictures, reporting, scopes
from glmkit.toolbox.alignment import Alignment
from glmkit.toolbox.arguments import header
from glmkit.toolbox.call import ModelCall
from glmkit.toolbox.coefficient_labels import Entries, Renaming, coefficient_places
from glmkit.toolbox.covariances import CovarianceRequest
from glmkit.toolbox.other_names import OtherNames
from glmkit.toolbox.predictions import model_rows, predicted
from glmkit.toolbox.refitting import refit
from glmkit.toolbox.scopes import TermScope, TermTest
from glmkit.toolbox.support import Part, needs

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from glmkit.inference.diagnostics.verdicts import Verdict
    from glmkit.inference.resampling.bootstrap_table import Bootstrap
    from glmkit.results.distribution import Distribution
    from glmkit.storage.record import Codec, Facts, Record


class Fit(OtherNames, ABC):
    """What every model returns. It never changes, and each result is the caller's own copy.

    A method that is not valid for the model raises `UnsupportedError`, with the reason.

    >>> import glmkit as gk
    >>> isinstance(gk.lda("Species ~ .", gk.dataset("iris")), gk.Fit)
    True
    """

    # What a model's class supplies. It has the attribute for each of its `_PARTS`.

    _PARTS: ClassVar[frozenset[Part]] = frozenset()
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {}  # its own reasons, by part, method or call
    _GLANCE: ClassVar[tuple[str, ...]] = ()  # the attributes that describe the whole fit
    _ANALYSIS: ClassVar[type[Analysis]] = Analysis
    _SANDWICHES: ClassVar[tuple[str, str]] = "HC3", "HC0"  # the defaults; the second for clusters
    _TESTS: ClassVar[Mapping[str, Callable[..., Verdict]]] = {}  # its own, for `test`, by name
    _STREAMS: ClassVar[bool] = True  # whether it can read its rows in batches
    _CURVE_NOTE: ClassVar[str] = ""  # for the title of `plot_effect`, of what its curves show
    _SIDES: ClassVar[tuple[str, ...]] = ("",)  # the names of the parts that | splits a formula into
    _ALERTS: ClassVar[type[Warning]] = Warning  # the concerns that stand above a summary
    _CODEC: ClassVar[Codec]  # of `_state`
    _fit: ClassVar[Callable[..., Any]]  # from a Request and the model's own options
    _coefficients: Coefficients
    _likelihood: Likelihood
    _sandwich: CovarianceRequest | None = None
    _saved_means: Floats | None = None  # of a loaded fit's columns, from which terms are measured
    # A quick fit to other rows of the same design. Only for a model whose predictions depend on
    # the columns through their span alone, and whose weights can stand for copies of a row.
    _refitted: Callable[[ModelData], Fit] | None = None

    @classmethod
    def _terms_of(cls, formula: str, columns: Callable[[], Sequence[str]]) -> Terms:
        return terms_of(formula, columns, cls._SIDES)

    def __init__(self, call: ModelCall, data: ModelData, state: Any) -> None:
        self._call, self._data, self._state = call, data, state  # what the model has learned

    @abstractmethod
    def summary(self) -> Summary:
        """The fit as R prints it, followed by any notes of glmkit's."""

    @abstractmethod
    def predict(self, newdata: Any = None, *, unseen: Unseen = "error") -> pd.Series | pd.DataFrame:
        """A row for each row of `newdata`, or for each row used."""

    def _facts(self) -> Facts:
        """What a saved file holds, beside the call and the design."""
        return {"estimate": self._CODEC.write(self._state)}

    @classmethod
    def _read(cls, record: Record, call: ModelCall, data: ModelData) -> Self:
        return cls(call, data, cls._CODEC.read(record["estimate"], data))

    @abstractmethod
    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        """The columns that `augment` adds."""

    @property
    def _predictive(self) -> Predictive | LinearPredictive:
        raise AttributeError(Part.PREDICTIONS.value)

    @property
    def _distribution(self) -> Distribution:
        raise AttributeError("It has no response.")

    @property
    def _working(self) -> WorkingModel:
        raise AttributeError(Part.WORKING_MODEL.value)

    @property
    def _scores(self) -> Scores:
        return Scores.of(self._working)

    def _concerns(self) -> Concerns:
        """What went wrong in fitting: told as warnings, and again wherever numbers are shown."""
        return []

    def _ratio_name(self) -> str:
        """Of an exponentiated coefficient."""
        raise self._lacks("coefficients whose exponential is a ratio.")

    def _lacks(self, what: str) -> OptionError:
        return OptionError(f"A fit of {self._call.function.__name__} has no {what}")

    @property
    def _method_notes(self) -> Sequence[str]:
        """For a report, of how the estimates were made."""
        return ()

    @property
    def _effect_notes(self) -> Sequence[str]:
        """For `margins` and `emmeans`, of what their predictions mean."""
        return ()

    @property
    def _scored(self) -> ModelData:
        """The rows, with all that `_distribution` needs of them."""
        return self._data

    @property
    def _figures(self) -> dict[str, float]:
        """Those of the whole fit that `compare` shows."""
        return {name.replace("_", " ").capitalize(): getattr(self, name) for name in self._GLANCE}

    @property
    def _main_places(self) -> Indices:
        """Of the estimates that `coefficients` holds. Any others are like a threshold."""
        return np.arange(len(self._coefficients.names))

    @property
    def _kind(self) -> str:
        """The model, as `compare` names it."""
        return self._call.function.__name__

    @property
    def _modelled(self) -> str:
        return self._data.response_label

    @property
    def _terms(self) -> Terms:
        """As the user wrote them."""
        return self._data.recipe.terms

    # The toolbox.

    @property
    def formula(self) -> str:
        """The formula, with any `.` written out."""
        return self._terms.expanded

    @property
    def nobs(self) -> int:
        """The number of rows used."""
        return self._data.rows

    def model_matrix(self, newdata: Any = None, *, unseen: Unseen = "error") -> pd.DataFrame:
        """R's model matrix for the rows used, or for each row of `newdata` as `predict` reads it.

        >>> import glmkit as gk
        >>> gk.lm("len ~ supp", gk.dataset("ToothGrowth")).model_matrix().head(2)
           (Intercept)  suppVC
        0          1.0     1.0
        1          1.0     1.0
        """
        return model_rows(self._data, newdata, self._names.view(), unseen)

    @needs()
    def save(self, path: str | os.PathLike[str] | IO[bytes]) -> None:
        """Write the fit to one file, which `glmkit.load` reads in this and every later release.

        The file holds no code, and no training rows but those that a kernel fit consists of.
        `path` may be a binary file object. A read-only file is not replaced.

        >>> import tempfile
        >>> import glmkit as gk
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     gk.lda("Species ~ .", gk.dataset("iris")).save(f"{folder}/iris.glmkit")
        ...     gk.load(f"{folder}/iris.glmkit").classes
        ['setosa', 'versicolor', 'virginica']
        """
        from glmkit.toolbox.saving import save

        save(self, path)

    @needs()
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
        terms = self._terms
        alignment = None if data is None else Alignment(self._data, header(data))
        if formula is not None:
            terms = updated(terms, formula)
        elif alignment and terms.text != terms.expanded:
            terms = terms_of(terms.text, lambda: alignment.new.names, terms.parts)
        asked = self._sandwich
        # A loaded fit has its robust covariance, but not how that was made.
        if self._robust and not asked:
            raise OptionError(
                f"This fit's robust errors, {self._robust.label}, cannot be carried to other rows. "
                "Fit the new data, then call robust()."
            )
        asked = asked.carried(alignment) if asked else None
        new = refit(self, terms, options, data, alignment)
        return new._with_sandwich(asked) if asked else new

    @needs()
    def glance(self) -> pd.DataFrame:
        """One row of the figures that describe the whole fit.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).glance()[["r_squared", "nobs"]].round(3)
           r_squared  nobs
        0      0.651    50
        """
        return pd.DataFrame([{name: getattr(self, name) for name in (*self._GLANCE, "nobs")}])

    @needs()
    def augment(self, newdata: Any = None, *, unseen: Unseen = "error") -> pd.DataFrame:
        """The rows used, with `.fitted`, `.resid` and any columns of `influence` after a dot.

        `.fitted` is on the response scale. With `newdata`, it is those rows with `.fitted` and
        its standard error, `.se_fit`. A classifier adds `.class`, and any probability of each.
        `unseen` is as in `predict`.

        >>> import glmkit as gk
        >>> fit = gk.lm("dist ~ speed", gk.dataset("cars"))
        >>> fit.augment().head(1).round(2).iloc[:, :6]
           speed  dist  .fitted  .resid  .hat  .cooks_distance
        0      4     2    -1.85    3.85  0.11              0.0
        >>> fit.augment({"speed": [21]}).round(2)
           speed  .fitted  .se_fit
        0     21     65.0     3.19
        """
        # A query need not give its rows in one order twice.
        newdata = None if newdata is None else in_memory(newdata)
        frame = self._data.frame() if newdata is None else Data(newdata).to_pandas()
        added = self._augmented(newdata, unseen)
        return frame.assign(**{f".{name}": values.array for name, values in added.items()})

    @needs(Part.COEFFICIENTS)
    def tidy(self, level: float = 0.95, exponentiate: bool = False) -> pd.DataFrame:
        """One row for each coefficient, with its Wald interval.

        `exponentiate` turns the estimate and its interval into odds or rate ratios. A posterior
        gives credible intervals and no tests; a fit with no covariance gives neither.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial")
        >>> fit.tidy(exponentiate=True).round(3).tail(1)
          term  estimate  std_error  statistic  p_value  conf_low  conf_high
        1   wt     0.018      1.436     -2.801    0.005     0.001      0.299
        """
        check_choice("exponentiate", exponentiate, (False, True))
        table = self._coefficients.each.table(check_level(level))
        if exponentiate:
            with np.errstate(over="ignore"):
                scaled = ["estimate", "conf_low", "conf_high"]
                table[scaled] = np.exp(table[scaled])
        return table.assign(term=self._coefficient_names)[reporting.TIDY]

    @needs(Part.COVARIANCE)
    def coef_table(self) -> pd.DataFrame:
        """The four columns of R's coefficient table, with `df` between them if each has its own.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).coef_table().round(3)
                     Estimate  Std. Error  t value  Pr(>|t|)
        (Intercept)   -17.579       6.758   -2.601     0.012
        speed           3.932       0.416    9.464     0.000
        """
        found = self._coefficients
        letter = "z" if found.df == np.inf else "t"
        values = np.array([found.values, found.std_errors, *found.each.tests()])
        columns = ["Estimate", "Std. Error", f"{letter} value", f"Pr(>|{letter}|)"]
        table = pd.DataFrame(values.T, self._coefficient_names.view(), columns, copy=False)
        if found.small_sample:
            table.insert(2, "df", found.each.df)
        return table

    @property
    @needs(Part.COVARIANCE)
    def p_values(self) -> pd.Series:
        """The last column of `coef_table`: NaN where aliased or infinite, and for a posterior."""
        return series_of(self._coefficients.each.tests()[1], self._coefficient_names, None)

    @needs(Part.COVARIANCE)
    def hypothesis(
        self, equations: str | Sequence[str], level: float = 0.95
    ) -> hypotheses.HypothesisTable:
        """Wald tests of R expressions or equations in the coefficients, each and all at once.

        Names are as the summary prints them, with or without backticks. A row is an equation's left
        side minus its right. A nonlinear one has its error by the delta method. The result's
        `joint` has `statistic`, `df` and `p_value`: F where the summary has t, else chi-square.

        >>> import glmkit as gk
        >>> fit = gk.lm("mpg ~ wt + qsec", gk.dataset("mtcars"))
        >>> round(fit.hypothesis(["wt = -5", "qsec = 1"]).joint.p_value, 3)
        0.964
        >>> fit.hypothesis("-wt / qsec").to_frame().round(2).iloc[:, :2]
                    estimate  std_error
        hypothesis
        -wt / qsec      5.43       1.72
        """
        return hypotheses.hypothesis(self, equations, level)

    @property
    @needs(Part.COVARIANCE)
    def vcov(self) -> pd.DataFrame:
        """The covariance of the estimates, or of the posterior."""
        names = self._coefficient_names
        return pd.DataFrame(self._coefficients.vcov(), names.view(), names.view(), copy=False)

    @needs(Part.COVARIANCE)
    def confint(
        self,
        level: float = 0.95,
        method: Literal["profile", "wald"] | None = None,
        parm: str | Sequence[str] | None = None,
    ) -> pd.DataFrame:
        """Confidence intervals for the `coefficients`, or for the coefficients or terms in `parm`.

        A glm's are by profile likelihood, or with `method="wald"` those of R's `confint.default`.
        An lm's are exact t intervals, and a robust fit's are Wald intervals, by either method.
        A posterior's are credible intervals.

        >>> import glmkit as gk
        >>> gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial").confint().round(2)
                     2.5 %  97.5 %
        (Intercept)   5.21   23.63
        wt           -7.70   -1.83
        """
        level, found = check_level(level), self._coefficients
        check_choice("method", method, (None, "profile", "wald"))
        places = self._main_places if parm is None else self._places(parm)
        limits = None
        if Part.LIKELIHOOD in self._PARTS and not found.robust:
            search = self._likelihood.wald_limits if method == "wald" else self._likelihood.profile
            limits = search(places, level)
        if limits is None and method == "profile" and not found.robust:
            raise self._lacks('profile. Leave out method="profile".')
        limits = found.each.intervals(level)[places] if limits is None else limits
        return pd.DataFrame(limits, self._coefficient_names[places], percent_labels(level))

    def _places(self, parm: str | Sequence[str]) -> Indices:
        return coefficient_places(self._coefficients, scopes.texts(parm, "parm"))

    @needs(Part.COEFFICIENTS, Part.PREDICTIONS)
    def ratios(
        self, level: float = 0.95, method: Literal["wald", "profile"] = "wald", digits: int = 3
    ) -> Table:
        """exp(coefficient) with its interval, and a row for each factor's reference level.

        These are odds ratios under the logit link; rate, risk or mean ratios under the log link;
        and hazard ratios under cloglog. Other links are refused.

        >>> import glmkit as gk
        >>> gk.glm("breaks ~ tension", gk.dataset("warpbreaks"), family="poisson").ratios()
        Rate ratios for breaks
                 Rate ratio   95% interval p-value
        tensionL      1.000      reference
        tensionM      0.725 [0.644, 0.816]  <0.001
        tensionH      0.595 [0.525, 0.675]  <0.001
        Wald intervals.
        """
        return reporting.ratios(self, level, method, digits)

    @needs(Part.COEFFICIENTS)
    def plot_coefficients(
        self,
        level: float = 0.95,
        exponentiate: bool = False,
        *,
        intercept: bool = False,
        keep: Entries | None = None,
        drop: Entries | None = None,
        rename: Renaming | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The estimates with their Wald intervals; with `exponentiate`, as odds or rate ratios.

        The intercept is left out, unless it is asked for or is all there is. `keep`, `drop` and
        `rename` choose, order and label the coefficients, as in `compare`. Keeping one `i()` term
        draws an event study: along its levels, with a ring at the reference.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ wt + hp", gk.dataset("mtcars"), family="binomial")
        >>> fit.plot_coefficients(exponentiate=True).get_xlabel()
        'Odds ratio, with 95% interval'
        """
        return pictures.plot_coefficients(
            self, level, exponentiate, intercept, keep, drop, rename, ax
        )

    @needs(Part.LIKELIHOOD)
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
        return scopes.deletions(self, test, scope, k)

    @needs(Part.LIKELIHOOD)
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
        return scopes.additions(self, test, scope, k)

    @needs(Part.SCORES)
    def robust(
        self,
        type: Literal["HC0", "HC1", "HC2", "HC3", "HAC", "CR2", "CR3"] | None = None,
        *,
        cluster: Any = None,
        lags: int | None = None,
        order: Any = None,
        vcov: Any = None,
        df: float | None = None,
        frequencies: bool = False,
    ) -> Self:
        """The same fit with another covariance behind every table, interval and plot.

        - `type`: as in R's sandwich package, by default "HC3". With clusters it is "HC1" for an
          lm and "HC0" for a glm; "CR2" and "CR3" are for few clusters. "HAC" is Newey-West's.
        - `cluster`: a column's name, an R expression, an array or a Series; or, to cluster
          several ways, a list or a DataFrame of them. Tests and intervals then use t and F with
          one degree of freedom less than there are clusters, in the way that has fewest. Under
          "CR2", each test has Satterthwaite's.
        - `lags`, `order`: for "HAC". By default the data chooses the lags, and the rows are in
          order of time. Rows with the same `order`, of one column or a list, are one period.
        - `vcov`: your own matrix, as an array or a labelled frame.
        - `df`: your own degrees of freedom for t and F; `math.inf` gives z and chi-square.
        - `frequencies`: whether the weights count rows, so that results are those of a fit to the
          repeated rows. Without other options, this and `df` keep the fit's kind of covariance.

        >>> import glmkit as gk
        >>> fit = gk.lm("mpg ~ wt", gk.dataset("mtcars"))
        >>> fit.robust().std_errors.round(3).tolist()
        [2.427, 0.738]
        >>> fit.robust(cluster="carb").std_errors.round(3).tolist()
        [3.136, 0.848]
        """
        asked = CovarianceRequest.of(self, type, cluster, lags, order, vcov, df, frequencies)
        return self._with_sandwich(asked)

    def _with_sandwich(self, asked: CovarianceRequest) -> Self:
        fit = copy(self)
        fit._coefficients = asked.applied(self)
        # A loaded fit's robust covariance may live on, and how that was made is not known.
        fit._sandwich = None if self._likelihood.coefficients.robust else asked
        return fit

    @needs(Part.WORKING_MODEL)
    def influence(self) -> pd.DataFrame:
        """R's `hat`, `cooks_distance`, `rstandard`, `rstudent` and `dffits` for each row used.

        All but `hat` are NaN for a row of leverage 1. A robust covariance does not change them.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).influence().round(3).loc[[48]]
              hat  cooks_distance  rstandard  rstudent  dffits
        48  0.074            0.34      2.919     3.185     0.9
        """
        return self._predicted(None, influence.Influence.of(self._working), influence.COLUMNS)

    @needs(Part.WORKING_MODEL)
    def dfbetas(self, parm: str | Sequence[str] | None = None) -> pd.DataFrame:
        """How many standard errors each row adds to each coefficient, or to those in `parm`.

        As in R, a glm's are one-step approximations, and aliased coefficients are left out.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).dfbetas().round(3).loc[[48]]
            (Intercept)  speed
        48       -0.577  0.769
        """
        from glmkit.toolbox import each_term

        return each_term.dfbetas(self, parm)

    @needs(Part.WORKING_MODEL)
    def plot_terms(
        self, terms: TermScope | None = None, *, residuals: bool = True, level: float = 0.95
    ) -> Figure:
        """R's `termplot`: each main effect against its variable, with its interval.

        The partial `residuals` come with a dashed smooth, which leaves a term of the wrong shape.

        >>> import glmkit as gk
        >>> figure = gk.lm("mpg ~ log(wt) + factor(cyl)", gk.dataset("mtcars")).plot_terms()
        >>> [ax.get_xlabel() for ax in figure.axes]
        ['wt', 'factor(cyl)']
        """
        from glmkit.toolbox import each_term

        return each_term.plot_terms(self, terms, residuals, level)

    @needs(Part.LIKELIHOOD, Part.WORKING_MODEL)
    def plot_added(self, term: str, *, ax: Axes | None = None) -> Axes:
        """The response against a term or a coefficient's column, with the others taken out of both.

        The line's slope is the coefficient. A term of several columns is drawn as its fitted
        share, so that the slope is one.

        >>> import glmkit as gk
        >>> gk.lm("mpg ~ wt + hp", gk.dataset("mtcars")).plot_added("wt").get_title()
        'Added variable: slope -3.878'
        """
        from glmkit.toolbox import each_term

        return each_term.plot_added(self, term, ax)

    @needs(Part.WORKING_MODEL)
    def vif(self) -> Table:
        """Each term's generalised variance inflation factor, as R's `car::vif` gives it.

        The last column is how many times wider collinearity makes an interval. It describes the
        design, so a robust covariance does not change it.

        >>> import glmkit as gk
        >>> gk.lm("mpg ~ wt + factor(cyl) + hp", gk.dataset("mtcars")).vif()
                        GVIF Df GVIF^(1/(2*Df))
        wt          2.580877  1        1.606511
        factor(cyl) 5.105811  2        1.503198
        hp          3.496014  1        1.869763
        """
        if not self._data.design.columns:
            raise DataError("The model has no terms, and so no variance inflation.")
        return collinearity.vif(self._working)

    @needs(Part.LIKELIHOOD)
    def check(self) -> Findings:
        """What is wrong with this fit, in plain words, and which call mends it.

        The result is false for a sound model. Each of its `findings` has a `kind` and a `message`.

        >>> import glmkit as gk
        >>> fit = gk.glm("breaks ~ wool + tension", gk.dataset("warpbreaks"), family="poisson")
        >>> [finding.kind for finding in fit.check()]
        ['overdispersion']
        >>> fit.robust().check()
        No problems found.
        """
        from glmkit.inference.diagnostics import checks

        found = checks.check_estimates(self._coefficients, self._concerns())
        with np.errstate(all="ignore"):
            return Findings(found + self._findings())

    @needs(Part.LIKELIHOOD)
    def test(self, name: str, **options: Any) -> Table:
        """A test of one assumption, with its `statistic` and `p_value`. The options are R's.

        - "breusch-pagan": equal variance. `varformula`, `studentize`.
        - "durbin-watson": no autocorrelation. `order_by`, `alternative`, `exact`.
        - "breusch-godfrey": the same, to any `order`. `order_by`, `type`.
        - "reset": no curvature is left. `power`, `type`.
        - "outlier": no row is an outlier, by Bonferroni's bound. `cutoff`, `n_max`.
        - "dispersion": counts vary as their family says. `method`, `trafo`, `alternative`.
        - "zero-inflation": counts have as many zeros as their family says. `alternative`.
        - "lack-of-fit": rows with the same predictors have the fitted mean.
        - "hosmer-lemeshow": fitted probabilities are calibrated. `groups`.
        - "proportional-odds": the slopes of `polr` are the same at every threshold.
        - "basis": the `k` of each smooth of `gam` is large enough.
        - "random-effects": each random effect of a mixed model has no variance.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).test("breusch-pagan")
        Studentized Breusch-Pagan test
        <BLANKLINE>
              statistic df p_value
        Chisq    3.2149  1 0.07297
        """
        from glmkit.toolbox import assumptions

        return assumptions.run_test(self, name, options)

    def _findings(self) -> list[Finding]:
        """What the rows show to be wrong with the model."""
        from glmkit.inference.diagnostics import checks

        sandwich = self._robust if self._robust and self._robust.is_sandwich else None
        return checks.check_residuals(self._working, self._likelihood, sandwich)

    @needs(Part.PREDICTIONS)
    def margins(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        newdata: Any = None,
        comparison: Literal["difference", "ratio"] = "difference",
        level: float = 0.95,
    ) -> Table:
        """Average marginal effects on the response scale, for all or some of the data's variables.

        A number's effect is its slope through every term and offset that uses it. A factor's is
        the difference from its first level. Both are averaged over the rows, with their weights.
        A step, such as `floor(age / 10)`, gets a row of its own, whose name says what is compared.
        A classifier has a row for each class's probability. A fit with no covariance has no errors.

        - `by`: columns or R expressions, in the model or not, within whose groups to average.
        - `at`: values to give every row, for each combination in turn.
        - `newdata`: other rows to average over, which a loaded or streamed fit needs.
        - `comparison`: "ratio" divides mean predictions: a level's by the first level's, or those
          at a number plus one by those at the number. A 0/1 column goes from 0 to 1.

        >>> import glmkit as gk
        >>> fit = gk.glm("am ~ log(wt) + hp", gk.dataset("mtcars"), family="binomial")
        >>> fit.margins("wt").to_frame().round(3)[["estimate", "std_error"]]
            estimate  std_error
        wt    -0.363      0.048
        >>> fit = gk.lm("len ~ supp * factor(dose)", gk.dataset("ToothGrowth"))
        >>> ratios = fit.margins("supp", by="dose", comparison="ratio")
        >>> ratios.to_frame()["estimate"].round(2).tolist()
        [0.6, 0.74, 1.0]
        """
        return effects.margins(self, variables, by, at, newdata, comparison, level)

    @needs(Part.LINEAR_PREDICTORS)
    def emmeans(
        self,
        term: str | Sequence[str],
        pairwise: bool = False,
        *,
        by: str | Sequence[str] | None = None,
        at: Mapping[str, Any] | None = None,
        type: Literal["link", "response"] | None = None,
        contrast: str | Mapping[str, Any] | None = None,
        ref: Any = None,
        adjust: str | None = None,
        weights: Literal["equal", "proportional", "cells"] = "equal",
        trend: str | None = None,
        level: float = 0.95,
    ) -> Table:
        """Estimated marginal means, their slopes or their contrasts, as R's emmeans gives them.

        - `term`: a variable, or several as a list or as "a * b". "a | b" is `by="b"`.
        - `by`: variables within whose levels contrasts are taken and adjusted.
        - `at`: values for covariates, in place of their means; or some of a factor's levels.
        - `type`: "response" undoes the link and any transformation of the response. Contrasts
          become ratios under a log, and odds ratios under a logit. The default is "link".
        - `contrast`: "pairwise", which `pairwise=True` is short for; "revpairwise"; "trt.vs.ctrl",
          against the first level or `ref`; "consec"; "poly"; or a dict of names and weights.
        - `adjust`: "tukey", the default for all pairs; "dunnett", that for "trt.vs.ctrl" and
          "consec"; "holm", "bonferroni", "sidak", "fdr" or "none".
        - `weights`: of the levels that are averaged over: "equal", "proportional" to their
          frequencies in the data, or to those in the mean's own "cells".
        - `trend`: a numeric variable, whose slopes take the place of the means.

        A model of several classes gives each one's probability by default, and contrasts within
        each class; name the response in `term` to compare the classes instead. Ordered classes
        have means on their latent scale, unless the response is named or `type` is "response".

        >>> import glmkit as gk
        >>> fit = gk.lm("breaks ~ wool * tension", gk.dataset("warpbreaks"))
        >>> fit.emmeans("tension", contrast="pairwise").to_frame().round(4)[["estimate", "p_value"]]
                  estimate  p_value
        contrast
        L - M      10.0000   0.0229
        L - H      14.7222   0.0006
        M - H       4.7222   0.4049
        """
        return effects.emmeans(
            self, term, pairwise, by, at, type, contrast, ref, adjust, weights, trend, level
        )

    @needs(Part.PREDICTIONS)
    def plot_effect(
        self,
        variable: str | None = None,
        by: str | None = None,
        *,
        interval: Literal["confidence", "prediction"] | None = "confidence",
        level: float = 0.95,
        bins: int | None = None,
        ax: Axes | None = None,
    ) -> Axes:
        """The predicted mean, or each class's probability, along one column, over the data.

        `by` names a second column, and draws a curve for each of its levels or for a few of its
        values. Other numbers are held at their means, and factors at their commonest levels.
        A fit with no covariance has no band.

        Classes, proportions and responses with many zeros are shown as means in bins, moved to
        the held values. `bins` sets how many there are, and 0 shows the rows.

        >>> import glmkit as gk
        >>> fit = gk.lm("mpg ~ log(wt) * factor(am) + hp", gk.dataset("mtcars"))
        >>> fit.plot_effect("wt", by="am").get_title()
        'At hp = 147; 95% interval for the mean'
        """
        return pictures.plot_effect(self, variable, by, interval, level, bins, ax)

    def _effect_heights(self, rows: Any, interval: Any, level: float) -> Floats:
        """For `plot_effect`: (outcomes, the fit and the two ends of any interval, new rows)."""
        if interval == "prediction":
            raise self._lacks("prediction interval.")
        return effect_curves.outcome_heights(self._predictive, Data(rows), interval and level)

    @needs()
    def score(
        self, newdata: Any = None, *, weights: Any = None, unseen: Unseen = "error"
    ) -> pd.Series:
        """How well the fit predicts the responses of `newdata`, or of the rows used.

        It has the total `deviance` and, as they apply, `rmse`, `mae`, `gini`, `auc`, `brier`,
        `log_loss` and `accuracy`. `weights` are the new rows': an array, an R expression, or 1 for
        none. By default a weighted fit evaluates its own expression on them. `unseen` is as in
        `predict`; rows with no prediction are left out, with a warning.

        >>> import glmkit as gk
        >>> cars = gk.dataset("cars")
        >>> gk.lm("dist ~ speed", cars[::2]).score(cars[1::2]).round(1).to_dict()
        {'deviance': 4091.0, 'rmse': 12.8, 'mae': 11.3}
        """
        from glmkit.toolbox.scoring import judged

        return judged(self, newdata, weights, unseen).scores()

    @needs()
    def plot_roc(
        self,
        newdata: Any = None,
        *,
        weights: Any = None,
        unseen: Unseen = "error",
        ax: Axes | None = None,
    ) -> Axes:
        """The ROC curve of a binary response, or of each class against the rest.

        `newdata`, `weights` and `unseen` are as in `score`.

        >>> import glmkit as gk
        >>> gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial").plot_roc().get_title()
        'am: AUC 0.933'
        """
        from glmkit.toolbox.scoring import judged

        return judged(self, newdata, weights, unseen).plot_roc(ax)

    @needs(Part.PREDICTIONS)
    def plot_calibration(
        self,
        newdata: Any = None,
        *,
        groups: int = 10,
        weights: Any = None,
        unseen: Unseen = "error",
        ax: Axes | None = None,
    ) -> Axes:
        """Observed against predicted proportions, in groups of rows with similar predictions.

        For counts, amounts and other numbers it is a lift chart of each group's two means.
        `newdata`, `weights` and `unseen` are as in `score`.

        >>> import glmkit as gk
        >>> fit = gk.glm("count ~ spray", gk.dataset("InsectSprays"), family="poisson")
        >>> fit.plot_calibration().get_title()
        'Gini 0.815'
        """
        from glmkit.toolbox.scoring import judged

        return judged(self, newdata, weights, unseen).plot_calibration(groups, ax)

    @needs()
    def bootstrap(
        self,
        n: int = 1000,
        seed: Any = 0,
        *,
        cluster: Any = None,
        statistic: Callable[[Self], Any] | None = None,
    ) -> Bootstrap:
        """The coefficients of `n` refits to rows drawn with replacement, with errors and intervals.

        - `cluster`: as in `robust`, to draw whole clusters. By default, those of a clustered fit.
        - `statistic`: a function from a refit to numbers, to draw in place of the coefficients.

        Knots, centres and levels stay as the fit learned them, so that a coefficient means the
        same in every draw. A resample that fails, loses a level or separates is reported.

        >>> import glmkit as gk
        >>> fit = gk.lm("dist ~ speed", gk.dataset("cars"))
        >>> fit.bootstrap(200, seed=1).std_errors.round(1).tolist()
        [6.0, 0.4]
        >>> fit.bootstrap(200, statistic=lambda refit: refit.r_squared).confint().round(2)
                   2.5 %  97.5 %
        statistic   0.46    0.78
        """
        from glmkit.toolbox.bootstrapping import bootstrap

        return bootstrap(self, n, seed, cluster, statistic)

    @needs(Part.PREDICTIONS)
    def simulate(self, n: int = 1, seed: Any = None) -> pd.DataFrame:
        """`n` columns of new responses for the rows used, drawn from the fitted distribution.

        They have the response's own form: numbers, labels, or a column for each of a `cbind()`.

        >>> import glmkit as gk
        >>> fit = gk.glm("count ~ spray", gk.dataset("InsectSprays"), family="poisson")
        >>> fit.simulate(3, seed=1).head(2)
           sim_1  sim_2  sim_3
        0   17.0   14.0   11.0
        1   16.0   11.0   14.0
        """
        from glmkit.toolbox.simulation import simulate

        return simulate(self._data, self._distribution, n, seed, bool(self._repeats))

    def __repr__(self) -> str:
        dropped = self._data.incomplete
        remark = f", after {dropped:,} dropped for missing values" if dropped else ""
        return f"<{self._call_text}: {self.nobs:,} rows{remark}>"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def _warned(self) -> Self:
        """A new fit, once it has warned of its concerns."""
        for message, category in self._concerns():
            warn(message, category)
        return self

    @property
    def _alerts(self) -> list[str]:
        return [message for message, kind in self._concerns() if issubclass(kind, self._ALERTS)]

    @property
    def _cautions(self) -> list[str]:
        """The other concerns, which follow a summary."""
        return [message for message, kind in self._concerns() if not issubclass(kind, self._ALERTS)]

    @property
    def _robust_notes(self) -> list[str]:
        return [self._robust.note, *self._robust.caveats] if self._robust else []

    @property
    def _robust(self) -> Robust | None:
        return self._coefficients.robust if Part.SCORES in self._PARTS else None

    @property
    def _repeats(self) -> int | None:
        """The rows that weights add, if they count rows."""
        return self._robust.repeats if self._robust else None

    @property
    def _analysis(self) -> Analysis:
        return self._ANALYSIS(self._likelihood, self._coefficients)

    @property
    def _call_text(self) -> str:
        return self._call.text(replace(self._data.recipe, terms=self._terms))

    @cached
    def _names(self) -> pd.Index:
        return index_of(self._data.design.names)

    @property
    def _coefficient_names(self) -> pd.Index:
        return index_of(self._coefficients.names) if self._coefficients.predictors else self._names

    def _by_column(self, values: Floats, name: str | None = None) -> pd.Series:
        return series_of(values.copy(), self._names, name)

    def _by_row(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        with np.errstate(all="ignore"):
            values = self._data.source.gather(function)
        return series_of(values, self._data.index, name)

    def _predicted(
        self,
        newdata: Any,
        function: Callable[[Block], Floats],
        columns: Sequence[Any] | str,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> Any:
        function = self._for_new_levels(function, unseen)
        return predicted(self._data, newdata, function, columns, weights, offset, unseen)

    def _for_new_levels(
        self, function: Callable[[Block], Floats], unseen: Unseen
    ) -> Callable[[Block], Floats]:
        """A function for `map_new`, made NaN where an average is infinite."""
        may_be_infinite = unseen == "average" and Part.COEFFICIENTS in self._PARTS
        return finite_averages(function, self._coefficients) if may_be_infinite else function
