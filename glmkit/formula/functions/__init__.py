"""The functions that a formula can call. Importing a topic's module enters it in the table."""

from glmkit.formula.functions import (  # noqa: F401
    calendar,
    contrasts,
    conversions,
    cut,
    factors,
    groups,
    indicators,
    maths,
    polynomials,
    sequences,
    splines,
    summaries,
    text,
    vectors,
)
from glmkit.formula.functions.operators import add_or_subtract
from glmkit.formula.functions.table import FUNCTIONS
from glmkit.formula.functions.user import call_user_function

__all__ = ["FUNCTIONS", "add_or_subtract", "call_user_function"]
