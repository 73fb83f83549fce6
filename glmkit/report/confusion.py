"""The table of actual against predicted classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.report.table import Table


def confusion_table(counts: Floats, classes: Sequence[Any], skipped: int) -> Table:
    """`skipped` rows had no class or no prediction."""
    # Counts that were held as shares come back with rounding.
    if np.allclose(counts, counts.round(), rtol=1e-12, atol=0):
        counts = counts.round().astype(np.int64)
    right, total = counts.trace(), counts.sum()
    accuracy = f"{right / total:.4g}" if total else "NA"
    notes = [f"Accuracy: {accuracy} ({right:,.12g} of {total:,.12g})"]
    notes += [f"Rows left out for a missing value: {skipped:,}"] if skipped else []
    actual = pd.Index(classes, name="actual", tupleize_cols=False)
    return Table(pd.DataFrame(counts, actual, actual.rename("predicted")), notes=notes)
