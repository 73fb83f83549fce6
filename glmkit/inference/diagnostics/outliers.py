"""Whether the largest studentized residuals are larger than so many rows would give by chance."""

from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import DataError, check_positive, check_whole
from glmkit.inference.diagnostics.influence import COLUMNS, Influence
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.results.working_model import WorkingModel
from glmkit.sources.source import Block


class Bonferroni(NamedTuple):
    """Two-sided tests of this many residuals at once."""

    rows: int
    df: float

    @staticmethod
    def of(model: WorkingModel, dispersion: float) -> "Bonferroni":
        """They are normal if the dispersion is the family's own, and otherwise t."""
        df = inf if dispersion == model.family.dispersion else model.df_residual - 1
        return Bonferroni(model.data.rows, df)

    def unadjusted(self, residuals: Floats) -> Floats:
        return 2 * special.stdtr(self.df, -np.abs(residuals))

    def limit(self, p_value: float) -> float:
        """The size of a residual that has this adjusted p-value."""
        return -float(special.stdtrit(self.df, p_value / (2 * self.rows)))


def outliers(model: WorkingModel, cutoff: float, n_max: int) -> Verdict:
    """The rows whose adjusted p-value is within `cutoff` or, failing those, the nearest one."""
    cutoff, n_max = check_positive("cutoff", cutoff), check_whole("n_max", n_max)
    if model.df_residual < 2:
        raise DataError("The outlier test needs two residual degrees of freedom.")
    residuals = model.data.source.gather(partial(_studentized, Influence.of(model)))
    rows = np.flatnonzero(~np.isnan(residuals))
    tests = Bonferroni.of(model, model.dispersion)._replace(rows=len(rows))
    count = np.count_nonzero(np.abs(residuals) >= tests.limit(cutoff)) if cutoff < 1 else len(rows)
    shown = np.clip(count, 1, n_max)
    rows = np.sort(rows[np.argpartition(-np.abs(residuals[rows]), shown - 1)[:shown]])
    rows = rows[np.argsort(-np.abs(residuals[rows]), kind="stable")]
    unadjusted = tests.unadjusted(residuals[rows])
    adjusted = np.minimum(tests.rows * unadjusted, 1)
    columns = {"statistic": residuals[rows], "unadjusted": unadjusted, "p_value": adjusted}
    notes = {
        f"No row has a p-value below {cutoff:g}; this one is the nearest.": not count,
        f"These are the first {n_max:,} of {count:,}; n_max shows more.": count > n_max,
    }
    frame = pd.DataFrame(columns, model.data.index[rows])
    title = f"Bonferroni outlier test of {tests.rows:,} studentized residuals"
    return Verdict(title, frame, [note for note, applies in notes.items() if applies])


def _studentized(influence: Influence, block: Block) -> Floats:
    return influence(block)[COLUMNS.index("rstudent")]
