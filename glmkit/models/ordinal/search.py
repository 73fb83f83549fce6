"""The driver, with the starts that thresholds need and a search among peaks for the cauchit."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.classify.classes import class_weights
from glmkit.classify.linear import Span
from glmkit.engine.driver import Driver
from glmkit.engine.irls import Optimum, irls
from glmkit.engine.line_search import bracket
from glmkit.engine.objective import CaseTest, Evaluation
from glmkit.engine.starts import head_start
from glmkit.immutable import immutable
from glmkit.linalg.layout import Layout
from glmkit.linalg.variance import Covariance, RowVariance
from glmkit.models.ordinal.objective import Cumulative
from glmkit.sources.source import Block

Leverages = Callable[[Block], Floats]

_LEVERAGE_PER_START = 0.02  # of the largest
_MOST_STARTS, _MOST_IF_LARGE = 20, 4
_ITERATIONS = 50
# In units of the dispersion:
_ROUGH = 1e-4  # the fall still to come at which a descent ends
_DISTINCT = 1e-2  # the least difference between two peaks
_MANY_PEAKS = 4


@immutable
class OrdinalDriver(Driver[Cumulative]):
    leverages: Leverages | None  # given if the likelihood can have several peaks

    def fit(self, problem: Cumulative, start: Floats) -> Optimum:
        sample = problem.source.sample if problem.large else None
        # Nothing but its own rows keeps a class's thresholds in order.
        if sample and class_weights(sample, problem.rowwise.classes).all():
            rough = head_start(problem, sample, start)
            start = rough if (np.diff(rough[problem.first_threshold :]) > 0).all() else start
        first = self.optimise(problem, start)
        found = self.checked(problem, first)
        return self._highest_peak(problem, first) if found is first else found

    def past_plateau(self, problem: Cumulative, optimum: Optimum) -> Optimum:
        return self._highest_peak(problem, super().past_plateau(problem, optimum))

    def _highest_peak(self, problem: Cumulative, first: Optimum) -> Optimum:
        """A heavy tail lets a fit give some rows up. Only influential rows make that pay."""
        if not (self.leverages and first.converged):
            return first
        ends = [descend(problem, start) for start in _starts(problem, first, self.leverages)]
        best = min([first, *filter(None, ends)], key=lambda end: end.objective)
        if best.objective < first.objective - _ROUGH * first.unit:
            higher = super().past_plateau(problem, self.optimise(problem, best.coef))
            first = higher._replace(iterations=best.iterations + higher.iterations)
        heights = np.sort([end.objective for end in ends if end and end.converged])
        peaks = 1 + int((np.diff(heights) > _DISTINCT * first.unit).sum())
        return first._replace(many_peaks=peaks >= _MANY_PEAKS)


def descend(problem: Cumulative, start: Floats) -> Optimum | None:
    """To near the nearest peak, if the start is valid. What is not free stays as it is."""

    def is_last(point: Evaluation, step: Floats, decrement: float) -> bool:
        return decrement < _ROUGH * problem.scales.unit(point)

    if (point := problem.evaluate(start)).objective == inf:
        return None
    found = irls(problem, point, _ITERATIONS, is_last, bracket)
    return found._replace(coef=found.weights_at)


def _starts(problem: Cumulative, peak: Optimum, leverages: Leverages) -> Iterator[Floats]:
    """The fit without the influential rows, and steep fits near the peak, which give rows up."""
    largest = problem.source.reduce(partial(_largest, leverages), max)
    most = _MOST_IF_LARGE if problem.large else _MOST_STARTS
    if not (count := min(int(largest / _LEVERAGE_PER_START), most)):
        return
    least = min(largest / 2, 3 * len(problem.free) / problem.source.totals.rows)
    outlying = partial(_outlying, leverages, least, problem.rowwise.excluded)
    if rest := descend(problem.varied(excluded=outlying), peak.coef):
        yield rest.coef
    for noise in Covariance.of(peak.root, peak.unit).draws(count, np.random.default_rng(0)):
        thresholds = noise[problem.first_threshold :]
        thresholds[:] = thresholds.mean()  # Moving together keeps them in order.
        start = peak.coef.copy()
        start[problem.free] = 5 * (start + 2 * noise)[problem.free]
        yield start


def leverages(span: Span) -> Leverages:
    """Those of least squares, which do not depend on the peak."""
    return partial(_leverages, span.layout, RowVariance.of(span.root, span.layout))


def _leverages(layout: Layout, variance: RowVariance, block: Block) -> Floats:
    return block.weighted(variance(layout.view(block.x)))


def _largest(leverages: Leverages, block: Block) -> float:
    return float(leverages(block).max(initial=0))


def _outlying(leverages: Leverages, least: float, excluded: CaseTest | None, block: Block) -> Mask:
    return (leverages(block) > least) | (excluded(block) if excluded else False)
