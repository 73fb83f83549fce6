"""What the models of one linear predictor share: coefficients, and predictions with errors."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, overload

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import GlmkitWarning, OptionError, check_choice, check_level, warn
from glmkit.inference.effects.ratios import ratio_name
from glmkit.report.table import Table
from glmkit.results.coefficients import NO_VARIANCE, Coefficients
from glmkit.results.prediction import Predictor
from glmkit.results.predictive import LinearPredictive
from glmkit.sources.new_weights import own_weights
from glmkit.sources.source import Block
from glmkit.sources.unseen import Unseen
from glmkit.toolbox.arguments import header
from glmkit.toolbox.mean_fit import MeanFit
from glmkit.toolbox.support import Part

Scale = Literal["link", "response"]
Interval = Literal["confidence", "prediction"]


class RegressionFit(MeanFit):
    """A fit with a coefficient for each column."""

    _PARTS = frozenset(Part) - {Part.LIKELIHOOD, Part.SCORES}

    @property
    def coefficients(self) -> pd.Series:
        """The estimates, NaN where aliased; of a posterior, its mode."""
        return self._by_column(self._coefficients.values)

    @property
    def std_errors(self) -> pd.Series:
        """NaN where aliased, and infinite under separation; of a posterior, its deviations."""
        return self._by_column(self._coefficients.std_errors)

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Scale = ...,
        interval: None = ...,
        level: float = ...,
        se_fit: Literal[False] = ...,
        *,
        weights: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.Series: ...

    @overload
    def predict(
        self,
        newdata: Any = ...,
        type: Scale | Literal["terms"] = ...,
        interval: Interval | None = ...,
        level: float = ...,
        se_fit: bool = ...,
        *,
        weights: Any = ...,
        offset: Any = ...,
        unseen: Unseen = ...,
    ) -> pd.DataFrame: ...

    def predict(
        self,
        newdata: Any = None,
        type: Scale | Literal["terms"] = "link",
        interval: Interval | None = None,
        level: float = 0.95,
        se_fit: bool = False,
        *,
        weights: Any = None,
        offset: Any = None,
        unseen: Unseen = "error",
    ) -> pd.Series | pd.DataFrame:
        """One prediction for each row of `newdata`, or for each row used.

        It is a Series named after its scale or, with `interval` or `se_fit`, a frame of `fit`,
        `lwr`, `upr` and `se_fit`. It is NaN for a row that has a missing value, or that a
        rank-deficient fit cannot estimate. For lazy data, the result is lazy too.

        - `weights`: those of the new rows, for a prediction interval: a number, an array or an
          R expression. By default a weighted fit evaluates its own expression on them.
        - `offset`: that of the new rows, in the same forms. It replaces all of the fit's own.
        - `unseen`: what a level that the fit never saw gives: an "error", "nan", or the "average"
          of the row's linear predictor over the factor's training levels, with equal weights.

        `type="terms"` gives a column for each term, less its mean over the rows used. With the
        offset and the frame's `attrs["constant"]`, they add up to the linear predictor.

        >>> import glmkit as gk
        >>> fit = gk.lm("dist ~ speed", gk.dataset("cars"))
        >>> fit.predict({"speed": [21]}, interval="prediction").round(1)
            fit   lwr   upr
        0  65.0  33.4  96.6
        >>> fit = gk.lm("weight ~ group", gk.dataset("PlantGrowth"))
        >>> fit.predict({"group": ["ctrl", "trt9"]}, unseen="average").round(3).tolist()
        [5.032, 5.073]
        """
        check_choice("type", type, ("link", "response", "terms"))
        if type == "terms":
            from glmkit.toolbox.each_term import predict_terms

            return predict_terms(
                self,
                self._coefficients,
                newdata,
                interval,
                level,
                se_fit,
                offset=offset,
                unseen=unseen,
            )
        predictor = self._predictor(self._coefficients, type, interval, level, se_fit)
        found = self._labelled(
            newdata, predictor, predictor, type, interval, weights, offset, unseen
        )
        if self._robust and isinstance(found, pd.DataFrame):
            lacking = found.iloc[:, -1].isna() & found["fit"].notna()
            if count := lacking.sum():
                warn(f"{count:,} of the predictions have no error: {NO_VARIANCE}.", GlmkitWarning)
        return found

    def _predictor(
        self, found: Coefficients, type: str, interval: str | None, level: float, se_fit: bool
    ) -> Predictor:
        check_choice("interval", interval, (None, "confidence", "prediction"))
        if interval == "prediction" and not self.family.linear:
            raise OptionError(
                f"A {self.family.name} fit with the {self.family.link.name} link has no "
                'prediction interval; interval="confidence" gives one for the mean.'
            )
        check_choice("se_fit", se_fit, (False, True))
        level = check_level(level)
        return Predictor.of(
            found,
            self.family,
            on_response_scale=type == "response",
            level=level if interval else None,
            noise=self._noise if interval == "prediction" else 0.0,
            se_fit=bool(se_fit),
        )

    def _labelled(
        self,
        newdata: Any,
        function: Callable[[Block], Floats],
        predictor: Predictor,
        type: str,
        interval: str | None,
        weights: Any,
        offset: Any,
        unseen: Unseen,
    ) -> Any:
        columns = predictor.columns if predictor.variance else self._scale_name(type)
        is_needed = interval == "prediction" and newdata is not None
        if weights is not None and not is_needed:
            raise OptionError('weights= is for interval="prediction" with newdata.')
        # A weight that counts rows says nothing of a new row's variance.
        if weights is None and is_needed and self._repeats is None:
            weights = own_weights(self._data, header(newdata))
        return self._predicted(
            newdata, function, columns, weights=weights, offset=offset, unseen=unseen
        )

    @property
    def _predictive(self) -> LinearPredictive:
        return LinearPredictive.of_family(self._data, self._coefficients, self.family)

    def _eta(self, block: Block) -> Floats:
        return self._predictive.eta(block)[0]

    @property
    def _new_eta(self) -> Callable[[Block], Floats]:
        return Predictor.of(self._coefficients, self.family, on_response_scale=False)

    def _effect_heights(self, rows: Any, interval: Any, level: float) -> Floats:
        found = self.predict(rows, "response", interval, level, weights=self._mean_weight(interval))
        return np.atleast_2d(found.to_numpy().T)[None]

    def _mean_weight(self, interval: Any) -> float | None:
        """Of the rows used, if the interval needs a weight."""
        if interval != "prediction" or self._data.recipe.weights is None:
            return None
        return self._data.source.totals.weight / self.nobs

    def _first_estimates(self, heading: str = "") -> list[str | Table]:
        """For a `repr`, which must stay short however wide the model is."""
        first, more = self.coefficients.head(30).to_frame("Estimate"), len(self._names) - 30
        return [Table(first, heading=heading, digits=4), *[f"... and {more:,} more"] * (more > 0)]

    def _ratio_name(self) -> str:
        return ratio_name(self.family)

    def _augmented(self, newdata: Any, unseen: Unseen) -> Mapping[str, pd.Series]:
        if newdata is None:
            influence = {str(name): values for name, values in self.influence().items()}
            return {**super()._augmented(None, unseen), **influence}
        found = self.predict(newdata, "response", se_fit=True, unseen=unseen)
        return {"fitted": found["fit"], "se_fit": found["se_fit"]}
