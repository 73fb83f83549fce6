"""The highest peak of a zero-inflated likelihood, whose peaks differ in which zeros are excess."""

from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.engine.irls import Optimum
from glmkit.models.two_part.descent import descend
from glmkit.models.two_part.mixtures import ZERO
from glmkit.models.two_part.no_excess import gain_by_chance, gain_over_plain, plain_fit
from glmkit.models.two_part.objective import TwoPart
from glmkit.models.two_part.starts import further_starts
from glmkit.sources.source import Block, MemorySource

_SEARCHED_ROWS = 3000  # or ten to a coefficient
_WIDEST = 100  # columns in the zero part, past which no few starts could cover its edges
_MANY_PEAKS = 3
# In the log odds:
_FIRM = 2.0  # the largest standard error of a zero part that the data determines
_DECIDED = 5.0
# In the deviance:
_ROUGH = 1e-2  # the fall still to come at which a trial descent ends
_DISTINCT = 0.1  # the least difference between two peaks
_NEAR = 4.0  # a difference that chance, or other rows, could reverse
_BY_CHANCE = 20.0  # what cutting off a few zeros can gain where there is no such edge


def highest_peak(problem: TwoPart, first: Optimum) -> Optimum:
    """The best optimum that the search finds, which is `first` unless another is clearly better."""
    steps = first.iterations
    if _is_chance_cut(problem, first) and (plain := plain_fit(problem, first.coef)):
        first = descend(problem, plain.coef)._replace(iterations=steps)
    if len(span := problem.rowwise.columns.spans[ZERO]) > _WIDEST:
        return first
    pilot, unit = _on_few_rows(problem, first.unit), first.unit
    is_whole = pilot.penalty is None
    own = first if is_whole else descend(pilot, first.coef, _ROUGH)
    errors = np.sqrt(first.root.variances * unit)[span] * problem.magnitudes[span]
    peaks = _peaks(pilot, own, is_firm=not first.root.singular and errors.max(initial=0) < _FIRM)
    near = [peak for peak in peaks if peak.objective < peaks[0].objective + _NEAR * unit]
    best = first
    # A sample of the rows may rank the peaks wrongly.
    for peak in near[: 1 if is_whole else 2]:
        if peak is not own:
            found = descend(problem, peak.coef)
            if found.objective < best.objective - _ROUGH * unit:
                best = best if _is_chance_cut(problem, found) else found
    many = is_whole and len(near) >= _MANY_PEAKS
    return best._replace(iterations=steps, many_peaks=many)


def _peaks(problem: TwoPart, own: Optimum, is_firm: bool) -> list[Optimum]:
    """A known peak and its rivals, from the highest."""
    # Damping spares a trial the second look at the rows that a nearly flat direction would need.
    peaks, unit, trial = [own], own.unit, replace(problem, damping=1e-8)

    def is_new(found: Optimum) -> bool:
        is_near = found.objective < own.objective + _NEAR * unit
        return is_near and all(abs(found.objective - p.objective) > _DISTINCT * unit for p in peaks)

    for start in further_starts(problem, own.coef, is_firm):
        if is_new(found := descend(trial, start, _ROUGH, own.objective + 2 * _NEAR * unit)):
            found = descend(problem, found.coef)
            # Infinite coefficients can cut off any zeros at an edge, which makes no better model.
            is_slight = found.objective > own.objective - _BY_CHANCE * unit
            is_spurious = is_firm and is_slight and problem.cut(found.coef, _DECIDED) is not None
            if is_new(found) and not (is_spurious or _is_chance_cut(problem, found)):
                peaks.append(found)
    return sorted(peaks, key=lambda peak: peak.objective)


def _is_chance_cut(problem: TwoPart, found: Optimum) -> bool:
    """Whether the only excess zeros are a few at an edge, such as plain counts have too."""
    if not problem.cut(found.coef, _DECIDED):
        return False
    by_chance = min(gain_by_chance(problem, 1e-3), _BY_CHANCE)
    return gain_over_plain(problem, found) < by_chance * found.unit


def _on_few_rows(problem: TwoPart, unit: float) -> TwoPart:
    """In memory. If they are not all the rows, a weak prior keeps the coefficients finite."""
    share = max(_SEARCHED_ROWS, 10 * len(problem.free)) / problem.source.totals.rows
    source = MemorySource.of(Block.concatenate(problem.source.reduce(partial(_some_rows, share))))
    prior = 1e-3 * unit * problem.magnitudes**2 if share < 1 else None
    return replace(problem, source=source, penalty=prior)


def _some_rows(share: float, block: Block) -> list[Block]:
    draws = np.random.default_rng(int(block.y.sum())).random(len(block.y))
    return [block.take(np.flatnonzero(draws < share))]
