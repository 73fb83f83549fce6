"""A covariance that the user has made."""

from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Floats, Indices
from glmkit.errors import InputTypeError, OptionError, as_typed, listing, suggestion
from glmkit.linalg.variance import Covariance
from glmkit.results.coefficients import Coefficients, Robust

_ROUNDING = 1e-8  # of a correlation


def given(own: Coefficients, vcov: Any) -> Coefficients:
    """`vcov` is for all the coefficients, or for those that are not aliased."""
    try:
        matrix = np.array(vcov, dtype=float)
    except (TypeError, ValueError):
        raise InputTypeError(f"vcov must be a matrix of numbers, not {as_typed(vcov)}.") from None
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or len(matrix) not in _sizes(own):
        shapes = " or ".join(f"{size:,} x {size:,}" for size in _sizes(own))
        raise OptionError(f"vcov must be a matrix of {shapes}, not of shape {matrix.shape}.")
    used = np.flatnonzero(~own.aliased & ~own.infinite)
    rows, columns = (_places(own, labels, len(matrix), used) for labels in _labels(vcov))
    correlations, errors = _checked(matrix[np.ix_(rows, columns)], np.array(own.names)[used])
    values, vectors = np.linalg.eigh(correlations)
    # What is zero but for rounding goes, so that a singular covariance is seen to be so.
    kept = (values > 1e-14 * values.max(initial=0)) | (values < -_ROUNDING)
    factor = np.zeros((kept.sum(), len(own.centred)))
    factor[:, used] = (vectors[:, kept] * np.sqrt(np.abs(values[kept]))).T * errors
    signs = np.sign(values[kept])
    covariance = Covariance(own.centring.from_user(factor), np.zeros(len(own.centred)), signs)
    caveat = "vcov gives some combinations of the coefficients a negative variance, and so no test."
    caveats = (caveat,) if (signs < 0).any() else ()
    return own.with_covariance(covariance, Robust("vcov as given", caveats, allows_dependence=True))


def _sizes(own: Coefficients) -> list[int]:
    return sorted({len(own.centred), int((~own.aliased).sum())})


def _labels(vcov: Any) -> list[list[str] | None]:
    """Of the rows and of the columns. Where only one side is labelled, that holds for both."""
    sides = [vcov.index, vcov.columns] if isinstance(vcov, pd.DataFrame) else []
    sides = sides or [getattr(vcov, "columns", [])]
    named = [list(side) for side in sides if any(isinstance(label, str) for label in side)]
    return [named[0], named[-1]] if named else [None, None]


def _places(own: Coefficients, labels: list[str] | None, size: int, used: Indices) -> Indices:
    """Where the `used` coefficients are along one side of the matrix."""
    if labels is None:
        return used if size == len(own.centred) else (np.cumsum(~own.aliased) - 1)[used]
    if labels == own.names:
        return used
    places, names = {label: at for at, label in enumerate(labels)}, set(own.names)
    for label in (label for label in labels if label not in names):
        hint = suggestion(str(label), own.names)
        raise OptionError(f"vcov is labelled {label!r}, which is no coefficient.{hint}")
    if missing := [own.names[at] for at in used if own.names[at] not in places]:
        raise OptionError(f"vcov has no row and column for {listing(missing)}.")
    return np.array([places[own.names[at]] for at in used], dtype=np.intp)


def _checked(matrix: Floats, names: Any) -> tuple[Floats, Floats]:
    """The correlations and the standard errors."""
    variances = matrix.diagonal()
    if (wrong := ~((variances > 0) & (variances < np.inf))).any():
        raise OptionError(f"vcov has no finite, positive variance for {listing(names[wrong])}.")
    errors = np.sqrt(variances)
    correlations = matrix / errors / errors[:, None]
    with np.errstate(invalid="ignore"):
        faults = np.argwhere(~(np.abs(correlations - correlations.T) < 100 * _ROUNDING))
    for row, column in faults:
        raise OptionError(
            f"vcov must be finite and symmetric, but for {names[row]} and {names[column]} it has "
            f"{matrix[row, column]:.7g} and {matrix[column, row]:.7g}."
        )
    return (correlations + correlations.T) / 2, errors
