"""The numbers in R's four diagnostic panels."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats, Indices
from glmkit.inference.diagnostics.lowess import lowess
from glmkit.inference.effects.grid import Grid
from glmkit.report.plots.diagnostics import Panel
from glmkit.results.working_model import WorkingModel
from glmkit.sources.model_data import ModelData

COOK_LEVELS = (0.5, 1.0)
_LABELLED = 3


def panels(
    model: WorkingModel, eta: Floats, pearson: Floats, influence: pd.DataFrame, is_normal: bool
) -> list[Panel]:
    """Residuals against the fit, their quantiles, their size, and their leverage.

    If the errors are taken to be normal, the residuals are plain ones, and are signed throughout.
    """
    hat = influence["hat"].to_numpy()
    with np.errstate(all="ignore"):
        scaled = pearson / np.sqrt(model.dispersion * (1 - hat))
    scaled[(hat > 1 - 1e-10) | ~np.isfinite(scaled)] = np.nan
    raw = model.data.source.gather(lambda block: block.y) - eta if is_normal else pearson
    deviances = np.where(np.isnan(scaled), np.nan, influence["rstandard"].to_numpy())
    worst = greatest_rows(
        np.where(np.isnan(scaled), np.nan, influence["cooks_distance"].to_numpy())
    )
    last = _leverage(model, hat, scaled, _standard(is_normal), worst, _passes(is_normal))
    return [*residual_panels(eta, raw, scaled, deviances, is_normal), last]


def _standard(is_normal: bool) -> str:
    return f"Standardised {'residuals' if is_normal else 'Pearson residuals'}"


def _passes(is_normal: bool) -> int:
    """Robust passes would take one of a binary response's two values for outliers."""
    return 3 if is_normal else 0


def residual_panels(
    eta: Floats, raw: Floats, scaled: Floats, deviances: Floats, is_normal: bool
) -> list[Panel]:
    """The first three. `scaled` and `deviances` are standardised residuals of those two kinds."""
    fit = "Fitted values" if is_normal else "Linear predictor"
    kind = "Residuals" if is_normal else "Pearson residuals"
    standard, size = _standard(is_normal), np.sqrt(np.abs(scaled))
    trend, spread = (lowess(eta, values, _passes(is_normal)) for values in (raw, size))
    return [
        Panel("Residuals vs fitted", fit, kind, eta, raw, greatest_rows(raw), trend, (0, 0)),
        quantile_panel(deviances, half=not is_normal),
        Panel("Scale-location", fit, f"√|{standard}|", eta, size, greatest_rows(size), spread),
    ]


def greatest_rows(values: Floats, count: int = _LABELLED) -> Indices:
    """The rows to label: those of the largest size."""
    sizes = np.nan_to_num(np.abs(values), nan=-1)
    rows = np.argpartition(-sizes, min(count, len(sizes) - 1))[:count]
    return rows[sizes[rows] > 0]


def quantile_panel(residuals: Floats, half: bool) -> Panel:
    """A glm's residuals need not be symmetric, so their sizes are set against a half-normal."""
    y = np.abs(residuals) if half else residuals
    count = np.count_nonzero(np.isfinite(y))
    order, end = np.argsort(y)[:count], 3 / 8 if count <= 10 else 1 / 2

    def theory(shares: Any) -> Floats:
        return special.ndtri((1 + shares) / 2 if half else shares)

    x, line = np.full(len(y), np.nan), None
    x[order] = theory((np.arange(1, count + 1) - end) / (count + 1 - 2 * end))
    if count:
        quartiles = np.array([0.25, 0.75])
        (left, right), (low, high) = theory(quartiles), np.quantile(y[order], quartiles)
        slope = (high - low) / (right - left)
        line = (low - slope * left, slope)
    xlabel = "Half-normal quantiles" if half else "Normal quantiles"
    ylabel = "|Standardised deviance residuals|" if half else "Standardised residuals"
    return Panel("Q-Q residuals", xlabel, ylabel, x, y, greatest_rows(y), line=line)


def _leverage(
    model: WorkingModel, hat: Floats, y: Floats, ylabel: str, worst: Indices, passes: int
) -> Panel:
    if np.ptp(hat) <= 1e-8 * hat.mean() and (cells := _cells(model.data)):
        x, names, xlabel = cells
        title = "Residuals vs levels (constant leverage)"
        return Panel(title, xlabel, ylabel, x, y, worst, line=(0, 0), levels=names)
    x, rank = np.where(np.isnan(y), np.nan, hat), model.rank
    extent = min(1.05 * np.nan_to_num(x).max(), 1.0)
    steps = np.linspace(0, extent, 201)[1:]
    levels = COOK_LEVELS if extent else ()
    contours = {level: (steps, np.sqrt(level * rank * (1 - steps) / steps)) for level in levels}
    smooth = lowess(x, y, passes) if np.ptp(hat) > 1e-8 * hat.mean() else None
    title = "Residuals vs leverage"
    return Panel(title, "Leverage", ylabel, x, y, worst, smooth, (0, 0), contours=contours)


def _cells(data: ModelData) -> tuple[Floats, list[str], str] | None:
    """Each row's combination of levels, the combinations' names, and the factors' names."""
    factors = [axis for axis in Grid(data).axes.values() if axis.is_discrete]
    if not factors:
        return None
    codes: Indices = np.zeros(data.rows, dtype=np.intp)
    for axis in factors:
        joint = codes * (len(axis.distinct) + 1) + np.searchsorted(axis.distinct, axis.values)
        _, firsts, codes = np.unique(joint, return_index=True, return_inverse=True)
    names = zip(*(axis.labels(axis.values[firsts]) for axis in factors), strict=True)
    return codes.astype(float), list(map(":".join, names)), ":".join(a.name for a in factors)
