"""A bootstrap's draws, with their standard errors and intervals."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import check_choice, check_level
from glmkit.report.comparisons import percent_labels
from glmkit.report.table import Table


class Bootstrap(Table):
    """What `bootstrap` returns. It prints and exports as a table.

    - `estimates`, `std_errors`: a Series each.
    - `draws`: a row for each resample, NaN where there is no value.
    - `problems`: a row for each thing that went wrong, with its `resample`, `kind` and `message`.

    >>> import glmkit as gk
    >>> gk.lm("dist ~ speed", gk.dataset("cars")).bootstrap(99).draws.shape
    (99, 2)
    """

    def __init__(
        self,
        estimates: pd.Series,
        draws: Floats,
        problems: pd.DataFrame,
        heading: str,
        notes: Sequence[str],
    ) -> None:
        self.estimates, self.problems = estimates, problems
        self.draws = pd.DataFrame(draws, columns=estimates.index).rename_axis("resample")
        is_infinite, counts = np.isinf(self.draws).any(), self.draws.count()
        with np.errstate(invalid="ignore"):
            self.std_errors = self.draws.std().mask(is_infinite, np.inf)
            bias = self.draws.mean().mask(is_infinite) - estimates
        frame = pd.DataFrame({"Estimate": estimates, "Bias": bias, "Std. Error": self.std_errors})
        frame[percent_labels(0.95)] = self.confint().to_numpy()
        notes = ["Percentile intervals.", *notes]
        if is_infinite.any():
            notes.append("An infinite draw counts in the interval, and makes the error infinite.")
        if (counts < len(draws)).any():
            frame["Draws"] = counts
            notes.append("Each line rests on the draws that have a value for it.")
        super().__init__(frame, heading=heading, notes=notes, digits=4)

    def confint(
        self, level: float = 0.95, method: Literal["percentile", "basic", "normal"] = "percentile"
    ) -> pd.DataFrame:
        """Intervals of the three kinds that R's `boot.ci` has under these names.

        >>> import glmkit as gk
        >>> gk.lm("dist ~ speed", gk.dataset("cars")).bootstrap(999).confint(0.9).round(1)
                      5 %  95 %
        (Intercept) -28.2  -8.5
        speed         3.3   4.7
        """
        check_choice("method", method, ("percentile", "basic", "normal"))
        tail, twice = (1 - check_level(level)) / 2, 2 * self.estimates.to_numpy()[:, None]
        with np.errstate(invalid="ignore"):
            if method == "normal":
                spread = np.outer(self.std_errors, special.ndtri([tail, 1 - tail]))
                limits = twice - self.draws.mean().to_numpy()[:, None] + spread
            else:
                limits = _percentiles(self.draws.to_numpy(), tail)
                limits = twice - limits[:, ::-1] if method == "basic" else limits
        return pd.DataFrame(limits, self.estimates.index, percent_labels(level))


def _percentiles(draws: Floats, tail: float) -> Floats:
    """The (n + 1) tail-th of the n draws from each end, or else the next one outwards."""
    ranked, counts = np.sort(draws, axis=0), np.count_nonzero(~np.isnan(draws), axis=0)
    ranks = np.maximum(np.floor((counts + 1) * tail + 1e-9).astype(np.intp), 1)
    return np.take_along_axis(ranked, np.array([ranks - 1, counts - ranks]), axis=0).T
