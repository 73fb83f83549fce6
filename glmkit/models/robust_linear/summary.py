"""The summary in MASS's layout."""

from math import floor, log10

import numpy as np
import pandas as pd

from glmkit.models.linear.residuals import DIGITS, QUANTILES, ResidualDigest
from glmkit.models.robust_linear.estimate import MEstimate
from glmkit.report.call import call_lines
from glmkit.report.numbers import format_number, format_numbers, round_decimals, round_significant
from glmkit.report.summary import NamedVector, Section, aliased_remark, dropped_section
from glmkit.report.table import Table


def summary_sections(
    call: str, digest: ResidualDigest, table: pd.DataFrame, found: MEstimate
) -> list[Section]:
    values, df = digest.values, found.df_residual
    names = list(map(str, values.index)) if isinstance(values, pd.Series) else QUANTILES
    sigma = format_number(round_significant(found.sigma, DIGITS))
    return [
        "",
        "Call: " + "\n".join(call_lines(call)),
        "Residuals:",
        NamedVector(names, format_numbers(values.tolist(), DIGITS)),
        "",
        _coefficients(table, int(found.coefficients.aliased.sum())),
        "",
        f"Residual standard error: {sigma} on {df} degrees of freedom",
        *dropped_section(found.data.incomplete),
    ]


def _coefficients(table: pd.DataFrame, aliased: int) -> str | Table:
    """All three columns share one format. It has more decimals if an error would show as zero."""
    if table.empty:
        return "No Coefficients"
    frame = table.iloc[:, :3].rename(columns={"Estimate": "Value"})
    errors = frame["Std. Error"].to_numpy()
    least = errors[errors > 0].min(initial=1)
    decimals = DIGITS if round_decimals(least, DIGITS) else 1 - floor(log10(least))
    rounded = [round_decimals(value, decimals) for value in frame.to_numpy().ravel().tolist()]
    texts = format_numbers(rounded, DIGITS)
    width = max(map(len, texts))
    headers = [name.ljust(width) for name in frame]
    cells = np.reshape(np.array([text.rjust(width) for text in texts]), frame.shape)
    shown = pd.DataFrame(np.char.ljust(cells, list(map(len, headers))), frame.index, headers)
    return Table(frame, heading=f"Coefficients:{aliased_remark(aliased)}", shown=shown)
