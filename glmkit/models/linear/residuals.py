"""The residuals as the summary shows them, and as a saved fit holds them."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.report.numbers import format_numbers, zap_small
from glmkit.report.summary import NamedVector, Section
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record

DIGITS = 4  # as R prints a summary
QUANTILES = ("Min", "1Q", "Median", "3Q", "Max")


class ResidualDigest(NamedTuple):
    values: Floats | pd.Series  # five quantiles or, if they are few, each with its label
    weighted: bool  # whether their weights differ

    @staticmethod
    def of(data: ModelData, pearson: Floats, df_residual: int) -> "ResidualDigest":
        weighted = data.recipe.weights is not None
        weighted = weighted and bool(np.ptp(data.source.gather(lambda block: block.weights)))
        if not 0 < df_residual <= 5:
            return ResidualDigest(np.quantile(pearson, [0, 0.25, 0.5, 0.75, 1]), weighted)
        is_unlabelled = pd.api.types.is_integer_dtype(data.index)
        labels = data.index + 1 if is_unlabelled else data.index
        return ResidualDigest(pd.Series(pearson, labels), weighted)

    def lines(self, df_residual: int, rank: int) -> list[Section]:
        shown: Section
        if not df_residual:
            shown = f"ALL {rank} residuals are 0: no residual degrees of freedom!"
        elif isinstance(self.values, pd.Series) and df_residual <= 5:
            names = [str(name) for name in self.values.index]
            shown = NamedVector(names, format_numbers(self.values.tolist(), DIGITS))
        else:
            quantiles = zap_small(self.values.tolist(), DIGITS + 1)
            shown = NamedVector(QUANTILES, format_numbers(quantiles, DIGITS))
        return ["Weighted Residuals:" if self.weighted else "Residuals:", shown, ""]

    def facts(self) -> Facts:
        values = self.values
        labels = [str(label) for label in values.index] if isinstance(values, pd.Series) else None
        return {"values": np.asarray(values), "labels": labels, "weighted": self.weighted}


def read_digest(record: Record) -> ResidualDigest:
    labels = record["labels"].maybe(Record.texts)
    values = record["values"].floats(5 if labels is None else len(labels))
    shown = values if labels is None else pd.Series(values, pd.Index(labels, dtype=object))
    return ResidualDigest(shown, record["weighted"].flag())
