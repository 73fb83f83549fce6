"""The tables of MASS's summary."""

import numpy as np
import pandas as pd

from glmkit.report.numbers import format_numbers, round_decimals
from glmkit.report.table import Table

_COLUMNS = ["Value", "Std. Error", "t value"]


def coefficient_sections(table: pd.DataFrame, slopes: int) -> list[str | Table]:
    """From `coef_table`, whose first rows are the slopes. MASS shows no p-values."""
    table = table.iloc[:, :3].set_axis(_COLUMNS, axis=1)
    first = Table(table[:slopes], heading="Coefficients:", digits=4)
    return [first if slopes else "No coefficients", "", _thresholds(table[slopes:])]


def _thresholds(table: pd.DataFrame) -> Table:
    """All cells have one width, and stand at the left of their columns."""
    rounded = [round_decimals(value, 4) for value in table.to_numpy().T.ravel().tolist()]
    columns, shown = np.reshape(format_numbers(rounded, 15), (3, -1)).tolist(), {}
    for header, cells in zip(_COLUMNS, columns, strict=True):
        width = max(len(header), len(cells[0]))
        shown[header.ljust(width)] = [cell.ljust(width) for cell in cells]
    return Table(table, heading="Intercepts:", shown=pd.DataFrame(shown, table.index))
