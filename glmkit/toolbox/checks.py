"""Refusals and warnings that several kinds of regression share."""

from glmkit.errors import LimitError, OptionError, check_choice
from glmkit.families.family import Family

MAX_VCOV_COLUMNS = 20_000


def check_vcov_size(columns: int) -> None:
    """Refuse a covariance matrix too large to hold."""
    if columns > MAX_VCOV_COLUMNS:
        raise LimitError(
            f"vcov is limited to {MAX_VCOV_COLUMNS:,} coefficients, and the fit has "
            f"{columns:,}. std_errors and predict(se_fit=True) have no such limit."
        )


def check_prediction(family: Family, type: str, interval: str | None = None) -> None:
    """Refuse a scale or an interval that `predict` cannot give."""
    check_choice("type", type, ("link", "response"))
    check_choice("interval", interval, (None, "confidence", "prediction"))
    if interval == "prediction" and not family.linear:
        raise OptionError(
            f"A {family.name} fit with the {family.link.name} link has no "
            'prediction interval; interval="confidence" gives one for the mean.'
        )
