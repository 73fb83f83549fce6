"""Where the marginal likelihood of a lone strength has its peaks.

On a working linear model it depends on the strength only through the spectrum of the posterior
covariance, so one fit gives it over a wide range. Columns in very different units give it a peak
for each unit.
"""

from dataclasses import replace
from math import inf, log

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glmkit.arrays import Floats
from glmkit.engine.reml import MOST_INFLATION, Criterion, Point
from glmkit.engine.working_linear import WorkingLinear
from glmkit.linalg.variance import Covariance

# Logs of the factors by which one spectrum is trusted to move the strength. Zero is among them.
_MOVES = np.arange(-36, 121) / 4
_CLEAREST = 4.5  # the move about which rounding in the spectrum shows least
_MOST_PEAKS, _MOST_RUNGS = 4, 10
_RUNG = log(1e7)  # between the strengths whose spectra are searched
_MOST_LEVELS = 500  # of a factor whose columns join the eigendecomposition
_LEAST_DF = 1e-4  # left to the coefficients, or to the residuals, where a scan ends


def peaks(criterion: Criterion, model: WorkingLinear) -> list[float]:
    """The logs of the strengths near which the highest peaks lie."""
    criterion = replace(criterion, responses=None)
    seen = [(curve, at) for curve in _curves(criterion, model) for at in curve.peaks()]
    losses: dict[float, float] = {}
    # Of two curves that show one peak, the nearer shows it better.
    for curve, at in sorted(seen, key=lambda peak: abs(_MOVES[peak[1]] - _CLEAREST)):
        place = float(curve.point.logs[0] + _MOVES[at])
        if all(abs(place - other) > 1 for other in losses):
            losses[place] = curve.losses[at]
    return sorted(losses, key=losses.__getitem__)[:_MOST_PEAKS]


def _curves(criterion: Criterion, model: WorkingLinear) -> list["_Curve"]:
    """Enough to see from below the least informed column to above the best informed."""
    information = np.log(model.squares / criterion.shapes[0])
    information = information[np.isfinite(information)].tolist() or [0.0]
    least, most = min(information), max(information)
    # A spectrum sees much farther up than down.
    at = first = max(least + log(1e-3), most - 2 * _RUNG)
    curves = [_Curve(Point(criterion, model, np.array([first])))]
    while len(curves) < _MOST_RUNGS and (curves[-1].hides_signal or at > least + _RUNG):
        at -= _RUNG
        lower = Point(criterion, model, np.array([at]))
        if lower.root.inflation > MOST_INFLATION:
            break
        curves.append(_Curve(lower))
    if most > first + log(1e10):
        curves.append(_Curve(Point(criterion, model, np.array([first + _RUNG]))))
    return curves


def _spectrum(point: Point) -> tuple[Floats, Floats, bool]:
    """Per direction, the prior's share of the precision and the penalty paid; and if exact."""
    columns, layout = point.criterion.held, point.model.problem.layout
    penalties = point.penalties[columns]
    pulls = point.coef[columns] * np.sqrt(penalties)
    if layout.width - layout.others > max(_MOST_LEVELS, layout.others):
        return np.clip(penalties * point.root.variances[columns], 0, 1), pulls**2, False
    covariance = Covariance.of(point.root).plain()
    factor = covariance.factor[:, columns] * np.sqrt(penalties)
    square = factor.T @ factor + np.diag(covariance.diagonal[columns] * penalties)
    shares, directions = np.linalg.eigh(square)
    # The rows inform no more directions than there are rows; the others add only rounding.
    informed = slice(point.criterion.degrees)
    return np.clip(shares[informed], 0, 1), (pulls @ directions[:, informed]) ** 2, True


class _Curve:
    """The criterion at each of the moves from one point."""

    def __init__(self, point: Point) -> None:
        self.point, criterion, ratios = point, point.criterion, np.exp(_MOVES)
        shares, paid, is_exact = _spectrum(point)
        precisions = 1 - shares + ratios[:, None] * shares
        objectives = point.objective + (ratios - 1) * (paid / precisions).sum(axis=1)
        least = criterion.least_objective(point.model)
        dispersions, losses = criterion.noise(np.maximum(objectives, least), point.logs + _MOVES)
        losses += np.log(precisions / ratios[:, None]).sum(axis=1)
        self.losses = losses + (point.loss - losses[_MOVES == 0])

        df = ((1 - shares) / precisions).sum(axis=1)
        share = shares.max(initial=0) if len(shares) < criterion.degrees else 1.0
        inflation = point.root.inflation / (1 - share + ratios * share)
        beyond = (inflation > MOST_INFLATION) & (_MOVES < 0)
        beyond |= dispersions * criterion.degrees < 2 * least
        beyond |= (criterion.degrees - df < _LEAST_DF) & (criterion.dispersion is None)
        beyond |= (df < _LEAST_DF) & (criterion.precision is None)
        self.allowed = np.flatnonzero(~beyond)

        # Whether the directions that even the lowest move shrinks hold more than noise.
        hidden = shares > 1 - 1e-3
        explained = paid[hidden] / np.maximum(1 - shares[hidden], 1e-13)
        noise = (10 + 2 * len(explained)) * dispersions[losses.argmin()]
        self.hides_signal = is_exact and explained.sum() > noise

    def peaks(self) -> list[int]:
        """The moves at which the criterion is below its neighbours', and the best in any case."""
        if not len(self.allowed):
            return [int(np.searchsorted(_MOVES, 0))]
        losses = self.losses[self.allowed[0] : self.allowed[-1] + 1]
        # Rounding makes ripples where the curve is flat.
        around = sliding_window_view(np.pad(losses, 4, constant_values=inf), 9)
        is_peak = (losses == around.min(axis=1)) & (losses < around.max(axis=1) - 1e-6)
        is_peak[losses.argmin()] = True
        return (self.allowed[0] + np.flatnonzero(is_peak)).tolist()
