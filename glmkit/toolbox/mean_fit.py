"""What every model of a family's mean shares, whether plain, penalised or made of a kernel."""

from abc import abstractmethod
from typing import Any, Literal

import pandas as pd

from glmkit.families.family import Family
from glmkit.formula.collation import level_label
from glmkit.sources.model_frame import ResponseKind
from glmkit.toolbox.fit import Fit


def response_kind(family: Family) -> ResponseKind:
    """How the left of the formula is read for this family."""
    return "proportions" if family.counts_trials else "numbers"


class MeanModel(Fit):
    """A fit whose linear predictor gives the response's mean through a link."""

    @property
    @abstractmethod
    def family(self) -> Family:
        """The error distribution and its link."""

    @abstractmethod
    def predict(self, newdata: Any = None, type: Literal["link", "response"] = "link") -> Any:
        """One prediction for each row of `newdata`, or for each row used."""

    @property
    def fitted_values(self) -> pd.Series:
        """The fitted mean of each row used, as `predict(type="response")` gives it."""
        return self.predict(type="response").rename("fitted_values")

    @property
    def linear_predictors(self) -> pd.Series:
        """The fit of each row used on the link scale, offset included."""
        return self.predict().rename("linear_predictors")

    def _success_notes(self) -> list[str]:
        """Which of a response's two labels is modelled, if it has labels."""
        if not self._data.classes:
            return []
        failure, success = map(level_label, self._data.classes)
        return [f'The model is for {self._data.response_label} = "{success}", against "{failure}".']

    @property
    def _family_line(self) -> str:
        return f"Family: {self.family.name}, with the {self.family.link.name} link"
