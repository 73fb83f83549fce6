"""The lasso and the elastic net, for any family."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import nan
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.engine.concerns import warn_of_fractions
from glmkit.engine.penalty import Penalty
from glmkit.errors import (
    Concerns,
    DataError,
    OptionError,
    as_typed,
    check_choice,
    check_flag,
    check_positive,
    random_generator,
)
from glmkit.families import Family, Link, get_family
from glmkit.immutable import cached
from glmkit.inference.effects.ratios import ratio_name
from glmkit.models.lasso.estimate import (
    LassoEstimate,
    estimate_facts,
    read_estimate,
    solution_at,
    solution_on_path,
)
from glmkit.models.lasso.folds import Folds, folds_for
from glmkit.models.lasso.path import Rule, trace
from glmkit.models.lasso.summary import concerns_of, summary_of
from glmkit.models.lasso.tracker import ElasticNet, Tracker
from glmkit.report.summary import Summary
from glmkit.report.table import Table
from glmkit.results.coefficients import Coefficients
from glmkit.results.prediction import Predictor
from glmkit.results.predictive import Predictive
from glmkit.sources.source import AbsentSource, Block
from glmkit.sources.threads import single_threaded_blas
from glmkit.sources.unseen import Unseen
from glmkit.storage.record import Codec
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request
from glmkit.toolbox.free_terms import NOTHING_PENALISED, encode_penalised, free_option, free_terms
from glmkit.toolbox.mean_fit import MeanFit, response_kind
from glmkit.toolbox.other_names import with_other_options
from glmkit.toolbox.support import Part
from glmkit.toolbox.units import kept_folds

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_NO_TESTS = (
    "The same rows chose the columns and shrank them, so errors and tests do not hold. Fit glm() "
    "with the kept terms to other rows, or see from bootstrap() how often each is kept."
)


class LassoFit(MeanFit):
    """What `lasso` returns: the fit at one penalty, with the whole path.

    >>> import glmkit as gk
    >>> gk.lasso("mpg ~ .", gk.dataset("mtcars"), lambda_=1.5).n_kept
    3
    """

    _PARTS = frozenset({Part.COEFFICIENTS, Part.PREDICTIONS})
    _REFUSALS: ClassVar[Mapping[Part | str, str]] = {
        Part.COVARIANCE: _NO_TESTS,
        Part.SCORES: _NO_TESTS,
        Part.LIKELIHOOD: "Shrunken coefficients do not maximise the likelihood, so its tests and "
        "criteria do not hold. Compare fits by cross_validate().",
        Part.LINEAR_PREDICTORS: "Its linear predictor has no errors. Use margins() or predict().",
    }
    _GLANCE = ("lambda_", "n_kept", "deviance", "null_deviance")
    _CODEC = Codec(estimate_facts, read_estimate)
    _method_notes = ("The lasso shrinks its estimates, and gives them no errors or tests.",)
    _state: LassoEstimate

    @classmethod
    def _fit(
        cls,
        request: Request,
        family: str | Family,
        link: str | Link | None,
        lambda_: float | Rule,
        l1_ratio: float,
        folds: Any,
        seed: Any,
        scale: bool,
        free: str | Sequence[str] | None,
    ) -> Self:
        family, lambda_ = get_family(family, link), _checked_lambda(lambda_)
        scale, keys = check_flag("scale", scale), free_terms(request.terms, free)
        if (l1_ratio := check_positive("l1_ratio", l1_ratio, or_zero=True)) > 1:
            raise OptionError(f"l1_ratio must be from 0 to 1, not {l1_ratio:g}.")
        data = encode_penalised(request, response_kind(family), keys, wide=True)
        model = ElasticNet(data, family, Penalty.of(data, free=keys).held, l1_ratio, scale)
        _check_model(model)
        folds = kept_folds(data, folds)
        if not isinstance(seed, Integral):  # so that an update deals the same folds
            seed = int(random_generator(seed).integers(2**31))
        options = {
            "family": None if family.linear else family,
            "lambda_": None if lambda_ == "1se" else lambda_,
            "l1_ratio": None if l1_ratio == 1 else l1_ratio,
            "folds": None if isinstance(folds, int) and folds == 10 else folds,
            "seed": seed or None,
            "scale": None if scale else False,
            "free": free_option(request.terms, keys),
        }
        fit = cls(request.call(**options), data, None)
        split = Folds(data.source)
        if isinstance(lambda_, str):
            split = folds_for(fit, folds, seed, model.takes_one_pass)
        with np.errstate(all="ignore"), single_threaded_blas():
            path, tracker = trace(model, split)
            solution = solution_at(model, path, path.lambda_of(lambda_), tracker)
        return cls(fit._call, data, LassoEstimate(model, path, solution))._warned()

    @property
    def family(self) -> Family:
        """The error distribution and its link."""
        return self._state.model.family

    @property
    def coefficients(self) -> pd.Series:
        """In the columns' own units, and exactly zero for those that were dropped."""
        return self._by_column(self._coefficients.values)

    @property
    def n_kept(self) -> int:
        """How many of the penalised coefficients are not zero."""
        return int(np.count_nonzero(self._state.solution.coef[self._state.model.penalised]))

    @property
    def deviance(self) -> float:
        """At `coefficients`, without the penalty."""
        return self._state.solution.deviance

    @property
    def null_deviance(self) -> float:
        """With only any intercept and offset."""
        return self._state.path.null_deviance

    @property
    def converged(self) -> bool:
        """Whether the optimum was reached."""
        return self._state.solution.converged

    @property
    def lambda_(self) -> float:
        """The penalty, as given or as chosen."""
        return self._state.solution.lambda_

    @property
    def lambda_min(self) -> float:
        """The penalty with the least deviance out of fold; NaN without cross-validation."""
        return self._state.path.lambda_of("min") if self._state.path.curve else nan

    @property
    def lambda_1se(self) -> float:
        """The largest within one standard error of that least; NaN without cross-validation."""
        return self._state.path.lambda_of("1se") if self._state.path.curve else nan

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients, with a row for each penalty from the largest down."""
        path = self._state.path
        values = self._data.layout.to_user(path.coefs.toarray())
        return pd.DataFrame(values, self._lambdas, self._names.view(), copy=False)

    @with_other_options({"Write lambda_=.": "s"})
    def at(self, lambda_: float | Rule) -> Self:
        """The exact fit at another penalty, or at "min" or "1se", with the same path and curve.

        A loaded fit has no rows, and so has only the penalties of its `path`.

        >>> import glmkit as gk
        >>> fit = gk.lasso("mpg ~ .", gk.dataset("mtcars"))
        >>> fit.at(4).n_kept, fit.at("min").lambda_ == fit.lambda_min
        (2, True)
        """
        (model, path, _), given = self._state, _checked_lambda(lambda_)
        if isinstance(given, str) and not path.curve:
            return self.update(lambda_=given)
        size, source = path.lambda_of(given), self._data.source
        if size == self.lambda_:
            solution = self._state.solution
        elif isinstance(source, AbsentSource):
            solution = solution_on_path(model, path, size)
        else:
            with np.errstate(all="ignore"), single_threaded_blas():
                solution = solution_at(model, path, size, Tracker.alone(model))
        call = replace(self._call, options={**self._call.options, "lambda_": given})
        return type(self)(call, self._data, LassoEstimate(model, path, solution))._warned()

    def cv_table(self) -> Table:
        """The cross-validation curve. It prints two penalties, and `to_frame()` has them all.

        >>> import glmkit as gk
        >>> gk.lasso("mpg ~ .", gk.dataset("mtcars"), folds="loo").cv_table()
        Mean deviance in 32-fold cross-validation
            lambda deviance std_error n_kept
        min 0.7296    7.993     2.379      3
        1se 1.5357   10.101     3.249      3
        """
        model, path, _ = self._state
        if not (curve := path.curve):
            raise self._lacks('cross-validation when lambda_ is a number. Use at("1se").')
        kept = (path.coefs != 0) @ model.penalised.astype(int)
        columns = {"deviance": curve.means, "std_error": curve.errors, "n_kept": kept}
        frame = pd.DataFrame(columns, self._lambdas)
        shown = frame.iloc[[curve.choice("min"), curve.choice("1se")]].reset_index()
        heading = f"Mean deviance in {curve.folds:,}-fold cross-validation"
        return Table(frame, heading=heading, digits=4, shown=shown.set_axis(["min", "1se"]))

    def summary(self) -> Summary:
        """The coefficients that were kept, the penalty and where it came from, and the fit.

        >>> import glmkit as gk
        >>> print(gk.lasso("mpg ~ .", gk.dataset("mtcars"), lambda_=1.5).summary())
        <BLANKLINE>
        Call:
        ...
        Kept 3 of 10 penalised columns:
        ...
        """
        return summary_of(self)

    @with_other_options(
        {
            'Choose the penalty first, as in fit.at("min").predict(new).': "s lambda_",
            _NO_TESTS: "se_fit interval level",
        }
    )
    def predict(
        self,
        newdata: Any = None,
        type: Literal["link", "response"] = "link",
        *,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """One prediction for each row of `newdata`, or for each row used, as for a glm.

        >>> import glmkit as gk
        >>> fit = gk.lasso("dist ~ speed", gk.dataset("cars"), lambda_=2)
        >>> fit.predict({"speed": [21]}).round(1).tolist()
        [62.9]
        """
        check_choice("type", type, ("link", "response"))
        function, name = self._predictor(type == "response"), self._scale_name(type)
        return self._predicted(newdata, function, name, offset=offset, unseen=unseen)

    def plot(self) -> Figure:
        """The path of the penalised coefficients and, below it, any cross-validation curve.

        >>> import glmkit as gk
        >>> [ax.get_ylabel() for ax in gk.lasso("mpg ~ .", gk.dataset("mtcars")).plot().axes]
        ['Coefficient', 'Mean deviance out of fold']
        """
        from glmkit.report.plots.canvas import new_figure
        from glmkit.report.plots.paths import plot_curve, plot_path

        model, path, _ = self._state
        figure = new_figure(7, 6.8 if path.curve else 4.4)
        panels = figure.subplots(2 if path.curve else 1, sharex=True, squeeze=False)[:, 0]
        coefs, names = path.coefs[:, model.penalised].toarray(), self._names[model.penalised]
        plot_path(panels[0], path.lambdas, coefs, names.tolist(), self.lambda_)
        if curve := path.curve:
            marks = {"min": self.lambda_min, "1se": self.lambda_1se}
            plot_curve(panels[1], path.lambdas, curve.means, curve.errors, marks)
            panels[0].set_xlabel("")
        return figure

    @property
    def _lambdas(self) -> pd.Index:
        return pd.Index(self._state.path.lambdas, name="lambda", copy=True)

    @cached
    def _coefficients(self) -> Coefficients:
        data, coef = self._data, self._state.solution.coef
        return Coefficients(data.design, data.layout, coef, np.arange(len(coef)), None)

    def _predictor(self, on_response_scale: bool) -> Predictor:
        return Predictor.of(self._coefficients, self.family, on_response_scale=on_response_scale)

    @cached
    def _new_eta(self) -> Callable[[Block], Floats]:
        return self._predictor(on_response_scale=False)

    def _eta(self, block: Block) -> Floats:
        return self._new_eta(block)[0]

    @property
    def _predictive(self) -> Predictive:
        return Predictive(self._data, self._predictor(on_response_scale=True), family=self.family)

    @property
    def _noise(self) -> float:
        return self._state.solution.dispersion

    @property
    def _figures(self) -> dict[str, float]:
        return {"Lambda": self.lambda_, "Columns kept": self.n_kept, "Deviance": self.deviance}

    def _ratio_name(self) -> str:
        return ratio_name(self.family)

    def _concerns(self) -> Concerns:
        return concerns_of(self._state)


def _checked_lambda(lambda_: Any) -> float | Rule:
    if isinstance(lambda_, str) and lambda_ in ("min", "1se"):
        return "min" if lambda_ == "min" else "1se"
    try:
        return check_positive("lambda_", lambda_)
    except OptionError:
        raise OptionError(
            f'lambda_ must be "1se", "min" or a positive number, not {as_typed(lambda_)}.'
            + " For no penalty, use glm()." * (isinstance(lambda_, Real) and not lambda_)
        ) from None


def _check_model(model: ElasticNet) -> None:
    data, (least, most) = model.data, model.data.source.totals.y_range
    if not model.penalised.any():
        raise OptionError(NOTHING_PENALISED)
    is_explained = model.intercept and not data.recipe.offsets
    if least == most and (is_explained or model.is_at_edge(least)):
        raise DataError(f"Every value of {data.response_label} is {least:zg}: there is no model.")
    warn_of_fractions(data, model.family)


@with_other_options(
    {
        "glmnet's alpha is l1_ratio=, and scikit-learn's is lambda_=.": "alpha",
        "Write lambda_=.": "s lam penalty",
        "Write folds=.": "nfolds foldid cv",
        "Write seed=.": "random_state",
        "Write scale=.": "standardize",
        "Name the terms that have no penalty in free=.": "penalty_factor",
        "Write - 1 in the formula to leave it out.": "intercept fit_intercept",
        "The folds are scored by their deviance.": "type_measure",
        "The path has glmnet's default grid, and at() fits any other penalty.": (
            "nlambda lambda_min_ratio alphas"
        ),
    }
)
def lasso(
    formula: str,
    data: Any = None,
    family: str | Family = "gaussian",
    *,
    link: str | Link | None = None,
    lambda_: float | Literal["min", "1se"] = "1se",
    l1_ratio: float = 1,
    folds: Any = 10,
    seed: Any = 0,
    scale: bool = True,
    free: str | Sequence[str] | None = None,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> LassoFit:
    """Minimise half the mean deviance plus a penalty on the coefficients' sizes, as glmnet does.

    - `lambda_`: the penalty. "min" has the least deviance in cross-validation, and "1se" is the
      largest within one standard error of that.
    - `l1_ratio`: glmnet's `alpha`. Below 1 it is the elastic net, which also penalises squares.
    - `folds`, `seed`: as in `cross_validate`. They are not used if `lambda_` is a number.
    - `scale`: whether to penalise each column as if its standard deviation were one.
    - `free`: terms that are not penalised, as the intercept is not.

    A penalised factor has a column for every level. The other arguments are `glm`'s.

    >>> import glmkit as gk
    >>> gk.lasso("mpg ~ wt + hp + drat", gk.dataset("mtcars"), lambda_=2).coefficients.round(3)
    (Intercept)    30.578
    wt             -2.626
    hp             -0.014
    drat            0.000
    dtype: float64
    """
    request = request_of(lasso, formula, data, weights, offset, subset, contrasts, context)
    return LassoFit._fit(request, family, link, lambda_, l1_ratio, folds, seed, scale, free)
