"""What every model of a family's mean shares, whether plain, penalised or made of a kernel."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Literal, overload

import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import check_choice
from glmkit.families.family import Family
from glmkit.formula.collation import level_label
from glmkit.labelled import level_index
from glmkit.report.table import Table
from glmkit.results.residuals import KINDS, ResidualKind, residuals
from glmkit.sources.recipe import ResponseKind
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.toolbox import pictures
from glmkit.toolbox.fit import Fit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from glmkit.results.distribution import Distribution


def response_kind(family: Family) -> ResponseKind:
    """How the left of the formula is read for this family."""
    return "proportions" if family.counts_trials else "numbers"


class MeanFit(Fit):
    """A fit whose linear predictor gives the response's mean through a link."""

    @property
    @abstractmethod
    def family(self) -> Family:
        """The error distribution and its link."""

    @abstractmethod
    def predict(
        self,
        newdata: Any = None,
        type: Literal["link", "response"] = "link",
        *,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series:
        """One prediction for each row of `newdata`, or for each row used."""

    @property
    def fitted_values(self) -> pd.Series:
        """The fitted mean of each row used, as `predict(type="response")` gives it."""
        return self.predict(type="response").rename("fitted_values")

    @property
    def linear_predictors(self) -> pd.Series:
        """The fit of each row used on the link scale, offset included."""
        return self.predict().rename("linear_predictors")

    @abstractmethod
    def _eta(self, block: Block) -> Floats:
        """The linear predictor."""

    @property
    @abstractmethod
    def _new_eta(self) -> Callable[[Block], Floats]:
        """The link of `predict`'s means as (1, rows), NaN where a new row is not estimable."""

    @property
    @abstractmethod
    def _noise(self) -> float:
        """The dispersion, or NaN if the model has no estimate of it."""

    @property
    def _distribution(self) -> Distribution:
        from glmkit.results.distribution import FamilyDistribution

        classes = level_index(self._data.classes) if self._data.classes else None
        return FamilyDistribution(self._new_eta, classes, self.family, self._noise)

    @property
    def residuals(self) -> pd.Series:
        """As in R: y less the fit for least squares, and deviance residuals for a glm."""
        return self.resid()

    @overload
    def resid(self, type: ResidualKind | None = ...) -> pd.Series: ...

    @overload
    def resid(self, type: Literal["partial"]) -> pd.DataFrame: ...

    def resid(
        self, type: ResidualKind | Literal["partial"] | None = None
    ) -> pd.Series | pd.DataFrame:
        """The "deviance", "pearson", "working" or "response" residuals; "partial" ones by term.

        >>> import glmkit as gk
        >>> fit = gk.glm("count ~ spray", gk.dataset("InsectSprays"), family="poisson")
        >>> fit.resid("response").head(2).round(1).tolist()
        [-4.5, -7.5]
        """
        kind = self._default_residuals if type is None else type
        check_choice("type", kind, (*KINDS, "partial"))
        if kind == "partial":
            from glmkit.toolbox import each_term

            return each_term.partial_residuals(self)
        return self._by_row(lambda b: residuals(self.family, b, self._eta(b), kind), "residuals")

    @property
    def _default_residuals(self) -> str:
        return "response" if self.family.linear else "deviance"

    def _scale_name(self, type: str) -> str:
        return "response" if self.family.linear else type

    def plot_fitted(
        self, *, bins: int | None = None, level: float = 0.95, ax: Axes | None = None
    ) -> Axes:
        """The fitted means against the response, with their correlation.

        Proportions and responses with many zeros are shown as means in bins of the fitted values,
        with intervals at `level`. `bins` sets how many there are, and 0 shows the rows.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).plot_fitted().get_title()
        'Correlation 0.807'
        """
        return pictures.plot_fitted(self, bins, level, ax)

    def confusion(
        self,
        newdata: Any = None,
        threshold: float = 0.5,
        *,
        weights: Any = None,
        unseen: Unseen = "error",
    ) -> Table:
        """For the binomial family, counts of actual against predicted classes, and the accuracy.

        A success is predicted where its probability is above `threshold`. Each trial counts.
        The other arguments are as in `score`.

        >>> import glmkit as gk
        >>> gk.glm("am ~ wt", gk.dataset("mtcars"), family="binomial").confusion(threshold=0.3)
              predicted
        actual  0  1
             0 16  3
             1  1 12
        Accuracy: 0.875 (28 of 32)
        """
        from glmkit.toolbox.scoring import confusion

        return confusion(self, newdata, threshold, weights, unseen)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        fitted = {"fitted": self.predict(newdata, "response", unseen=unseen)}
        return fitted | {"resid": self.residuals} if newdata is None else fitted

    @property
    def _modelled(self) -> str:
        label, classes = self._data.response_label, self._data.classes
        return f"{label} = {level_label(classes[1])}" if classes else label

    def _success_notes(self) -> list[str]:
        """Which of a response's two labels is modelled, if it has labels."""
        if not self._data.classes:
            return []
        failure, success = map(level_label, self._data.classes)
        return [f'The model is for {self._data.response_label} = "{success}", against "{failure}".']

    @property
    def _family_line(self) -> str:
        return f"Family: {self.family.name}, with the {self.family.link.name} link"
