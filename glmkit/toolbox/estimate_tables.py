"""What the tables of hypotheses, margins and marginal means say of their errors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.results.coefficients import NO_VARIANCE

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit

_OF_POSTERIORS = ["estimate", "std_error", "conf_low", "conf_high"]
_WITH_TESTS = ["estimate", "std_error", "df", "conf_low", "conf_high", "statistic", "p_value"]


def presentation(
    fit: Fit, frame: pd.DataFrame, heading: str, level: float, notes: list[str]
) -> dict[str, Any]:
    """The options of a `Table` of combinations of the fit's coefficients."""
    is_posterior, errors = fit._coefficients.is_posterior, frame["std_error"]
    remarks = {
        "Errors are posterior standard deviations, and there are no tests.": is_posterior,
        "An infinite error marks what depends on a coefficient under separation.": (
            np.isinf(errors).any()
        ),
        f"An error is missing where {NO_VARIANCE}.": (
            fit._robust and (errors.isna() & frame["estimate"].notna()).any()
        ),
    }
    notes = [*notes, *(remark for remark, applies in remarks.items() if applies)]
    notes += [message for message, _ in fit._concerns()]
    notes += fit._robust_notes
    return {
        "heading": f"{heading}, with {100 * level:g}% {'credible ' * is_posterior}intervals",
        "notes": notes,
        "digits": 4,
        "shown": frame[_OF_POSTERIORS if is_posterior else _WITH_TESTS],
    }
