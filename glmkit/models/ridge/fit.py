"""Ridge regression for any family."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.engine.fitting import problem_of
from glmkit.engine.penalty import Penalty
from glmkit.errors import OptionError, check_flag
from glmkit.families import Family, Link, get_family
from glmkit.immutable import cached
from glmkit.models.ridge.path import ridge_path
from glmkit.models.ridge.penalised import PenalisedFit, checked_size
from glmkit.models.ridge.posterior import ridge_posterior
from glmkit.report.numbers import format_number
from glmkit.report.summary import Summary
from glmkit.toolbox.arguments import request_of
from glmkit.toolbox.call import Request
from glmkit.toolbox.free_terms import NOTHING_PENALISED, encode_penalised, free_option, free_terms
from glmkit.toolbox.mean_fit import response_kind
from glmkit.toolbox.other_names import with_other_options

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_IN_OWN_UNITS = (
    " It acts on the columns in their own units; scale(x) in the formula puts them on one footing."
)


class RidgeFit(PenalisedFit):
    """What `ridge` returns. Its errors and intervals read the penalty as a normal prior.

    >>> import glmkit as gk
    >>> round(gk.ridge("dist ~ speed", gk.dataset("cars"), penalty=500).effective_df, 2)
    1.73
    """

    _GLANCE = ("penalty", "dispersion", *PenalisedFit._GLANCE)

    @classmethod
    def _fit(
        cls,
        request: Request,
        penalty: float | None,
        family: str | Family,
        link: str | Link | None,
        scale: bool,
        free: str | Sequence[str] | None,
        penalize_intercept: bool,
    ) -> Self:
        penalty = checked_size("penalty", penalty, or_zero=True)
        penalize_intercept = check_flag("penalize_intercept", penalize_intercept)
        scale, keys = check_flag("scale", scale), free_terms(request.terms, free)
        family = get_family(family, link)
        unpenalised = request.terms.by_key if penalty == 0 else keys
        data = encode_penalised(request, response_kind(family), unpenalised)
        call = request.call(
            penalty=penalty,
            family=None if family.linear else family,
            scale=scale or None,
            free=free_option(request.terms, keys),
            penalize_intercept=penalize_intercept or None,
        )
        shape = Penalty.of(data, scale, keys, penalize_intercept and penalty != 0)
        if keys and not shape.held.any():
            raise OptionError(NOTHING_PENALISED)
        return cls(call, data, ridge_posterior(data, family, shape, penalty))._warned()

    @property
    def penalty(self) -> float:
        """As given, or as chosen from the data."""
        return self._state.penalty

    @property
    def dispersion(self) -> float:
        """The family's own, or Pearson's chi-square over the rows less `effective_df`."""
        return self._state.dispersion

    @property
    def path(self) -> pd.DataFrame:
        """The coefficients, with a row for each of 50 penalties from the largest down.

        >>> import glmkit as gk
        >>> gk.ridge("dist ~ speed", gk.dataset("cars"), penalty=500).path.loc[500].round(2)
        (Intercept)   -1.39
        speed          2.88
        Name: 500.0, dtype: float64
        """
        penalties, coefs = self._path
        index = pd.Index(penalties, name="penalty", copy=True)
        return pd.DataFrame(coefs, index, self._names.view(), copy=True)

    def plot_path(self, *, ax: Axes | None = None) -> Axes:
        """The `path` of the penalised coefficients, in the units in which the penalty sees them.

        >>> import glmkit as gk
        >>> gk.ridge("mpg ~ .", gk.dataset("mtcars"), scale=True).plot_path().get_ylabel()
        'Standardised coefficient'
        """
        from glmkit.report.plots.canvas import axes
        from glmkit.report.plots.paths import plot_path

        (penalties, coefs), held = self._path, self._shape.held
        lines = (coefs * np.sqrt(self._shape.shapes))[:, held], self._names[held].tolist()
        ylabel = "Standardised coefficient" if self._call.options.get("scale") else "Coefficient"
        chosen = self.penalty or penalties[-1]
        return plot_path(axes(ax), penalties, *lines, chosen, "penalty", ylabel)

    @cached
    def _shape(self) -> Penalty:
        options, data = self._call.options, self._data
        keys = free_terms(data.design.terms, options.get("free"))
        return Penalty.of(data, bool(options.get("scale")), keys, not self._state.free_intercept)

    @cached
    def _path(self) -> tuple[Floats, Floats]:
        problem = problem_of(self._data, self.family)
        return ridge_path(problem, self._shape, self.penalty, self._state.coef)

    def summary(self) -> Summary:
        """The coefficients, the penalty and where it came from, and the fit.

        >>> import glmkit as gk
        >>> print(gk.ridge("dist ~ speed", gk.dataset("cars"), penalty=500).summary())
        <BLANKLINE>
        Call:
        ...
        Penalty: 500, with the intercept free
        ...
        """
        posterior, family = self._state, self.family
        scale, free = map(self._call.options.get, ("scale", "free"))
        spared = ["the intercept"] * posterior.free_intercept + [str(free)] * bool(free)
        lines = [
            f"Penalty: {format_number(self.penalty, 4)}"
            + " on standardised columns" * bool(scale)
            + f", with {' and '.join(spared)} free" * bool(spared),
            self._family_line,
            f"Deviance: {format_number(self.deviance, 5)},  "
            f"dispersion: {format_number(self.dispersion, 4)}",
        ]
        how = "" if family.linear else " of the working linear model"
        note = (
            "The penalty was chosen from the data: it maximises the marginal likelihood"
            f"{how}{' (REML)' * bool(spared)}."
        ) + _IN_OWN_UNITS * (not scale)
        table = pd.DataFrame({"Estimate": self.coefficients, "Posterior SD": self.std_errors})
        return self._summary("Coefficients:", table, lines, note if posterior.chosen else "")


@with_other_options(
    {
        "Write penalty=, which multiplies the sum of squares beside the whole deviance.": (
            "alpha lambda_ lam"
        ),
        "Write scale=.": "standardize",
        "Name the terms that have no penalty in free=.": "penalty_factor",
    }
)
def ridge(
    formula: str,
    data: Any = None,
    penalty: float | None = None,
    *,
    family: str | Family = "gaussian",
    link: str | Link | None = None,
    scale: bool = False,
    free: str | Sequence[str] | None = None,
    penalize_intercept: bool = False,
    weights: Any = None,
    offset: Any = None,
    subset: Any = None,
    contrasts: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
) -> RidgeFit:
    """Minimise the deviance plus `penalty` times the sum of the squared coefficients.

    - `penalty`: left out, it maximises the marginal likelihood.
    - `scale`: whether each coefficient is first multiplied by its column's standard deviation.
    - `free`: a term, or a list of terms, to leave out of that sum.
    - `penalize_intercept`: whether the intercept is in that sum.

    The other arguments are `glm`'s.

    >>> import glmkit as gk
    >>> gk.ridge("mpg ~ wt + qsec", gk.dataset("mtcars"), penalty=5).coefficients.round(3)
    (Intercept)    16.990
    wt             -4.314
    qsec            0.951
    dtype: float64
    """
    request = request_of(ridge, formula, data, weights, offset, subset, contrasts, context)
    return RidgeFit._fit(request, penalty, family, link, scale, free, penalize_intercept)
