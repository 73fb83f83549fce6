"""The ridge penalty that makes the data most probable.

A penalty L is the prior N(0, dispersion / L) on each penalised coefficient. With the coefficients
integrated out, the likelihood (the evidence, or REML) depends on L only through the spectrum of
the posterior covariance, so one fit gives it at every L. That is exact for least squares. Other
families fit again at the chosen L, with new working weights, until it settles. Columns in very
different units give the evidence a peak for each unit, so every peak is climbed.
"""

from dataclasses import replace
from math import exp, inf, log
from typing import Literal, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from glmkit.arrays import Floats, Mask
from glmkit.engine.optimise import optimise
from glmkit.engine.problem import Problem
from glmkit.engine.starts import valid_start
from glmkit.errors import DataError
from glmkit.immutable import cached, immutable
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.progress import progress

# Logs of the factors by which one spectrum is trusted to move the penalty. Zero is among them.
_MOVES = np.arange(-36, 121) / 4
_EXACT_MOVES = (-5.0, 14.0)  # within these, rounding in the spectrum does not show
_MOST_ROUNDS = 40
_MOST_PEAKS, _MOST_RUNGS = 4, 10
_RUNG = 1e7  # between the penalties whose spectra are searched for peaks
_MOST_INFLATION = 1e18  # past this a penalty is lost in the rounding of collinear columns
_MOST_LEVELS = 500  # of a factor whose columns join the eigendecomposition
# The evidence may rise all the way to no penalty or an infinite one. The search ends where this
# few degrees of freedom are left to the coefficients, or to the residuals.
_LEAST_DF = 1e-4

Limit = Literal["no signal", "no noise", "separation"]


class Choice(NamedTuple):
    """A chosen penalty."""

    penalty: float
    dispersion: float  # the one that goes with it
    start: Floats | None  # engine coefficients of `problem.penalised(...)`, near its optimum
    limit: Limit | None = None  # set if the evidence was still rising where the search ended
    loss: float = 0.0  # -2 log evidence, less a constant


def penalty_shape(problem: Problem, penalize_intercept: bool = False) -> Floats:
    """One for each coefficient that is penalised, and zero for a free intercept."""
    shape = np.ones(problem.layout.size)
    shape[: problem.intercept and not penalize_intercept] = 0
    return shape


def evidence_peaks(
    problem: Problem,
    shape: Floats,
    *,
    dispersion: float | None = None,
    precision: float | None = None,
) -> list[Choice]:
    """The multiples of `shape` at which an unpenalised problem's evidence peaks, highest first.

    The dispersion is the family's, or is chosen too, unless either it or the prior's `precision`
    (penalty / dispersion) is given.
    """
    columns = problem.free[shape[problem.free] > 0]
    family = problem.family
    # Responses of 0 and 1 cannot show a dispersion, even to a quasi family.
    is_binary = family.counts_trials and not problem.source.totals.fractions
    if dispersion is None and (is_binary or not family.likelihood_has_dispersion):
        dispersion = family.dispersion or 1.0
    rows = problem.source.totals.rows - (len(problem.free) - len(columns))
    if rows < 1 + (dispersion is None and precision is None and len(columns) > 0):
        raise TooFewRows("There are too few rows to choose a penalty from. Give penalty=.")
    with np.errstate(all="ignore"):
        return _Search(problem, shape, rows, dispersion, precision).run()


class TooFewRows(DataError):
    """The evidence is the same for a whole range of penalties."""


@immutable
class _Search:
    problem: Problem
    shape: Floats
    rows: int  # less one for each coefficient that is free of the penalty
    dispersion: float | None
    precision: float | None

    def run(self) -> list[Choice]:
        seen = [(curve, move) for curve in self._first_curves() for move in curve.peaks()]
        # Of two curves that show one peak, the nearer shows it better.
        distinct: list[tuple[_Curve, float]] = []
        for curve, move in sorted(seen, key=lambda peak: abs(peak[1] - np.mean(_EXACT_MOVES))):
            if all(abs(log(curve.penalty / c.penalty) + move - m) > 1 for c, m in distinct):
                distinct.append((curve, move))
        distinct.sort(key=lambda peak: peak[0].loss(peak[1]))
        choices = [self._climb(*peak) for peak in distinct[:_MOST_PEAKS]]
        return sorted(choices, key=lambda choice: choice.loss)

    def _climb(self, curve: "_Curve", near: float) -> Choice:
        """From the peak of a first curve that lies near a move, to the peak of the evidence."""
        at, start = log(curve.penalty), None
        low, high, last = -inf, inf, None
        for count in progress(range(_MOST_ROUNDS), "Choosing the penalty"):
            curve = self._curve(exp(at), start) if count else curve
            is_exact = self.problem.family.linear and curve.is_whole
            move, limit = curve.best(0.0 if count else near)
            # The first curve of another family is drawn at no optimum, so it is only a guide.
            is_guide = not (count or self.problem.family.linear)
            start = None if is_guide else curve.coef
            choice = Choice(exp(at + move), curve.dispersion(move), start, limit, curve.loss(move))
            if is_exact and _EXACT_MOVES[0] < move < _EXACT_MOVES[1]:
                break
            if not is_guide and (abs(move) < (0.3 if limit else 0.005) or high - low < 0.005):
                break
            step = move
            if count and not is_exact:
                low, high = (at, high) if move > 0 else (low, at)
                if last and (slope := (last[1] - move) / (at - last[0])) > 0:
                    step = move / max(slope, 0.2)  # the secant to where the move is zero
                if not low < at + step < high:
                    step = (low + high) / 2 - at
                last = at, move
            at += step
        return choice

    def _first_curves(self) -> list["_Curve"]:
        """Enough to see from below the least informed column to above the best informed."""
        least, most = self._information()
        # A spectrum sees much farther up than down.
        curves = [self._curve(max(1e-3 * least, 1e-14 * most), None, is_first=True)]
        while len(curves) < _MOST_RUNGS and (
            curves[-1].hides_signal or curves[-1].penalty > _RUNG * least
        ):
            lower = self._curve(curves[-1].penalty / _RUNG, None)
            if lower.inflation > _MOST_INFLATION:
                break
            curves.append(lower)
        if most > 1e10 * curves[0].penalty:
            curves.append(self._curve(_RUNG * curves[0].penalty, None, is_first=True))
        return curves

    def _information(self) -> tuple[float, float]:
        """About the least and the greatest that the data has on a penalised coefficient."""
        scales, held = self.problem.scales, self.shape > 0
        if not held.any():
            return 1e3, 1e3
        magnitudes = self.problem.penalised(self.shape).layout.magnitudes[held] / scales.eta_unit
        information = scales.information * magnitudes**2 / self.shape[held]
        return float(information.min()), float(information.max())

    def _curve(self, penalty: float, start: Floats | None, is_first: bool = False) -> "_Curve":
        problem = replace(self.problem, is_local=start is not None).penalised(penalty * self.shape)
        if is_first and not problem.family.linear:
            point = valid_start(problem)
            root = point.root()
            step = root.solve(point.gradient)
            coef = point.coef + step
            objective = max(point.objective - step @ point.gradient, 1e-3 * point.objective)
        else:
            coef, _, objective, root, *_ = optimise(problem, start)
        volume = root.log_determinant - np.count_nonzero(self.shape[problem.free]) * log(penalty)
        spectrum = self._spectrum(problem, root, coef)
        return _Curve(self, penalty, coef, objective, volume, root.inflation, *spectrum)

    def _spectrum(self, problem: Problem, root: Root, coef: Floats) -> tuple[Floats, Floats, bool]:
        """Per direction, the prior's share of the precision and the penalty that is paid."""
        assert problem.penalty is not None
        columns = problem.free[self.shape[problem.free] > 0]
        covariance, scale = Covariance.of(root).plain(), np.sqrt(problem.penalty[columns])
        factor, pulls = covariance.factor[:, columns] * scale, coef[columns] * scale
        diagonal = covariance.diagonal[columns] * scale**2
        if np.count_nonzero(diagonal) > max(_MOST_LEVELS, len(factor)):
            # The diagonal has the same trace, so the search settles on the same penalty.
            return np.clip(diagonal + (factor * factor).sum(axis=0), 0, 1), pulls**2, False
        shares, directions = np.linalg.eigh(factor.T @ factor + np.diag(diagonal))
        # The rows inform no more directions than there are rows; the others add only rounding.
        informed = slice(self.rows)
        return np.clip(shares[informed], 0, 1), (pulls @ directions[:, informed]) ** 2, True


class _Values(NamedTuple):
    loss: Floats  # -2 log evidence, less a constant
    dispersion: Floats
    df: Floats  # that the penalised coefficients use


@immutable
class _Curve:
    """The evidence as a function of a move: the log of a factor on the penalty of one fit."""

    search: _Search
    penalty: float
    coef: Floats
    objective: float
    volume: float  # the log determinant of the posterior's precision over the prior's
    inflation: float
    shares: Floats
    paid: Floats
    is_whole: bool  # False if the spectrum is an approximation, true only for small moves

    def _at(self, moves: Floats) -> _Values:
        search, ratio = self.search, np.exp(moves)
        precisions = 1 - self.shares + ratio[:, None] * self.shares
        rise = (ratio - 1) * (self.paid / precisions).sum(axis=1)
        objective = np.maximum(self.objective + rise, self._rounding)
        if search.dispersion is not None:
            dispersion = np.full(len(moves), search.dispersion)
            loss = rise / dispersion
        else:
            dispersion = objective / search.rows
            if search.precision is not None:
                dispersion = self.penalty * ratio / search.precision
            loss = objective / dispersion + search.rows * np.log(dispersion)
        loss += np.log(precisions / ratio[:, None]).sum(axis=1)
        return _Values(loss, dispersion, ((1 - self.shares) / precisions).sum(axis=1))

    @cached
    def _grid(self) -> _Values:
        return self._at(_MOVES)

    @property
    def _rounding(self) -> float:
        return 1e-24 * self.search.problem.scales.size

    def loss(self, move: float) -> float:
        """With the constant that makes it comparable between curves."""
        constant = self.volume + self.objective / (self.search.dispersion or inf)
        return float(self._at(np.array([move])).loss[0]) + constant

    @property
    def hides_signal(self) -> bool:
        """Whether the directions that even the lowest move shrinks hold more than noise."""
        hidden = self.shares > 1 - 1e-3
        explained = self.paid[hidden] / np.maximum(1 - self.shares[hidden], 1e-13)
        noise = self._grid.dispersion[self._grid.loss.argmin()]
        return self.is_whole and explained.sum() > (10 + 2 * len(explained)) * noise

    def dispersion(self, move: float) -> float:
        return float(self._at(np.array([move])).dispersion[0])

    def _ends(self) -> tuple[Mask, Mask]:
        """The moves that lie past the least penalty worth trying, and past the greatest."""
        search, (_, dispersion, df) = self.search, self._grid
        share = self.shares.max(initial=0) if len(self.shares) < search.rows else 1.0
        inflation = self.inflation / (1 - share + np.exp(_MOVES) * share)
        too_low = (inflation > _MOST_INFLATION) & (_MOVES < 0)
        if search.dispersion is None:
            too_low |= dispersion <= self._rounding / search.rows
            too_low |= search.rows - df < _LEAST_DF
        # With the prior given, a greater penalty means more noise, which the data bounds.
        return too_low, (df < _LEAST_DF) & (search.precision is None)

    def peaks(self) -> list[float]:
        """The moves at which the evidence is above its neighbours', and the best in any case."""
        allowed = np.flatnonzero(~np.logical_or(*self._ends()))
        if not len(allowed):
            return [0.0]
        moves, loss = (v[allowed[0] : allowed[-1] + 1] for v in (_MOVES, self._grid.loss))
        # Rounding makes ripples where the curve is flat.
        around = sliding_window_view(np.pad(loss, 4, constant_values=inf), 9)
        is_peak = (loss == around.min(axis=1)) & (loss < around.max(axis=1) - 1e-6)
        is_peak[loss.argmin()] = True
        return moves[is_peak].tolist()

    def best(self, near: float) -> tuple[float, Limit | None]:
        """The move that is reached by going downhill from another."""
        loss, (too_low, too_high) = self._grid.loss, self._ends()
        allowed = np.flatnonzero(~(too_low | too_high))
        if not len(allowed) and too_high.any():
            return 0.0 if too_high.all() else float(_MOVES[too_high][0]), "no signal"
        if not len(allowed):
            return float(_MOVES[-1]), None
        first, last = allowed[0], allowed[-1]
        place = int(np.clip(np.searchsorted(_MOVES, near), first, last))
        while place < last and loss[place + 1] < loss[place]:
            place += 1
        while place > first and loss[place - 1] < loss[place]:
            place -= 1
        move = float(_MOVES[place])
        if place == first > 0:
            return move, "no noise"
        if place == last < len(_MOVES) - 1:
            return move, "no signal"
        for half_width in 0.25 / 8.0 ** np.arange(5):
            moves = move + np.linspace(-half_width, half_width, 17)
            move = float(moves[self._at(moves).loss.argmin()])
        return move, None
