"""Estimated marginal means, their slopes and their contrasts, as R's emmeans gives them."""

from collections.abc import Iterator, Mapping, Sequence
from math import nan
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.errors import OptionError, listing
from glmkit.inference.effects.adjustments import Families, adjusted
from glmkit.inference.effects.contrasts import ALL_PAIRS, KINDS, Contrasts, contrasts
from glmkit.inference.effects.inputs import Inputs
from glmkit.inference.effects.means import Means, link_means, on_scale, response_means
from glmkit.inference.effects.reference_grid import ReferenceGrid
from glmkit.inference.effects.response_scale import (
    Inverse,
    ResponseScale,
    back_transformed,
    scale_in_words,
)
from glmkit.inference.effects.trends import Trend
from glmkit.results.predictive import LinearPredictive


class Question(NamedTuple):
    """The checked arguments of `Fit.emmeans`."""

    compared: Sequence[str]
    by: Sequence[str]
    at: Mapping[str, Any]
    weights: str
    trend: str | None
    on_response_scale: bool
    contrast: str | Mapping[str, Any] | None
    ref: Any
    adjust: str | None
    level: float


class _Scale(NamedTuple):
    """That on which some means are, and the way from it to the response if they are to go there."""

    words: str  # nothing if it is a column's own
    way_back: ResponseScale | None = None


def emmeans(model: LinearPredictive, asked: Question) -> tuple[pd.DataFrame, list[str]]:
    """The table, and what must be said beside it."""
    inputs, response = Inputs.of(model.data), model.data.response_label if model.outcomes else None
    compared, by = ([n for n in names if n != response] for names in (asked.compared, asked.by))
    trend = None if asked.trend is None else Trend(inputs, asked.trend)
    grid = ReferenceGrid(inputs, compared, by, asked.at, asked.weights)
    means, scale = _means(model, grid, trend, asked)
    notes = [*_grid_notes(grid, asked.weights), *_interaction_notes(grid, trend)]
    notes += _trend_notes(trend, asked.on_response_scale) if trend else []
    found = None if asked.contrast is None else contrasts(means, asked.contrast, asked.ref)
    frame, adjustment = _tested(model, means, found, asked)
    is_open, is_posterior = frame["estimate"].isna(), model.coefficients.is_posterior

    what, inverses = _way_back(scale.way_back, found)
    where = "intervals" if is_posterior else "tests"
    if scale.way_back and inverses:
        frame, goal = back_transformed(frame, inverses), scale.way_back.response
        if found:  # A decreasing function turns the comparison round.
            frame["statistic"] *= np.sign(inverses[0].factor)
            notes.append(f"{what} of {goal}; the {where} are on {scale.words}.")
        else:
            notes.append(f"Back-transformed to {goal} from {scale.words}, where the {where} are.")
    elif scale.words:
        what_is = "Results" if not found else "Contrasts" if found.names else "Differences"
        notes.append(f"{what_is} are on {scale.words}.")
    notes += adjustment
    if asked.contrast == "poly" and not _is_evenly_spaced(means):
        notes.append(f"The polynomials take the values of {means.compared[0]} as evenly spaced.")
    if (frame["estimate"].isna() & ~is_open).any():
        beside = "" if is_posterior else " beside a test"
        notes.append(f"NA{beside} marks a mean on {scale.words} that no response gives.")
    if is_open.any():
        notes.append("NA marks what the data cannot estimate, such as a mean over an empty cell.")
    between = " - " if what in ("", "Differences") else " / "
    return frame.set_axis(found.row_labels(means, between) if found else means.row_labels), notes


def _means(
    model: LinearPredictive, grid: ReferenceGrid, trend: Trend | None, asked: Question
) -> tuple[Means, _Scale]:
    """The means or slopes that are tested, with an axis for any outcomes or linear predictors."""
    data, on_response_scale = model.data, asked.on_response_scale
    axis = data.response_label if model.outcomes else "predictor"
    if on_response_scale and not model.family:
        means = response_means(model, grid, trend)
        means = means.repeated(axis, model.outcomes, axis in asked.compared)
        return means, _Scale("the response scale")
    words = scale_in_words(data, model.family.link.name) if model.family else model.link_scale
    way_back = None
    if model.family and on_response_scale and words:
        way_back = ResponseScale.of(data, model.family)
    if trend and way_back:
        means = response_means(on_scale(model, way_back), grid, trend)
        return means, _Scale(f"the scale of {way_back.response}")
    means = link_means(model, grid, trend)
    if trend and not on_response_scale:  # As in R, these are the slopes of a rate.
        means = means._replace(offsets=np.where(np.isnan(means.offsets), nan, 0))
    if model.is_latent and axis not in (*asked.compared, *asked.by):
        return _pooled(means, len(model.predictors)), _Scale(words)
    means = means.repeated(axis, model.predictors, axis in asked.compared)
    return means, _Scale(words, way_back)


def _pooled(means: Means, predictors: int) -> Means:
    """Averaged over the predictors. As in R, a latent scale's zero is the thresholds' mean."""
    cells = sparse.eye_array(len(means.offsets) // predictors)
    shares = sparse.hstack([cells / predictors] * predictors, format="csr")
    return means._replace(rows=shares @ means.rows, offsets=shares @ means.offsets)


def _tested(
    model: LinearPredictive, means: Means, found: Contrasts | None, asked: Question
) -> tuple[pd.DataFrame, list[str]]:
    """The means or their contrasts, with adjusted tests and intervals."""
    coefficients, method, notes = model.coefficients, asked.adjust, []
    if coefficients.is_posterior and method not in (None, "none"):
        raise OptionError("A posterior has no tests to adjust. Leave out adjust=.")
    kind = asked.contrast if isinstance(asked.contrast, str) else ""
    if method == "tukey" and kind not in ALL_PAIRS:
        method, notes = "sidak", ["Tukey's adjustment is for all the pairs, so Sidak's is used."]
    rows, offsets = found.of(means) if found else (means.rows, means.offsets)
    combined = coefficients.combine(rows)
    table = combined.valued(combined.values + offsets).table(asked.level)
    families = Families(coefficients, rows, means.groups)
    if found:
        families = Families(coefficients, rows, found.starts, found.weights)
    table, how = adjusted(table, families, method or KINDS.get(kind, "none"), asked.level)
    return table, how and notes + how


def _way_back(scale: ResponseScale | None, found: Contrasts | None) -> tuple[str, list[Inverse]]:
    """What contrasts become on the response's scale, and the inverses that take a table there."""
    if not (scale and scale.inverses):
        return "", []
    if not found:
        return "", scale.inverses
    return (not found.sums.any() and scale.of_contrasts()) or ("", [])


def _grid_notes(grid: ReferenceGrid, weights: str) -> Iterator[str]:
    yield from (f"{name} is nested in {listing(groups)}." for name, groups in grid.nesting.items())
    if grid.averaged:
        how = ", weighted by their frequencies" + " in each cell" * (weights == "cells")
        how = how if grid.frequencies else ""
        yield f"Averaged over the levels of {listing(grid.averaged, 12)}{how}."


def _interaction_notes(grid: ReferenceGrid, trend: Trend | None) -> Iterator[str]:
    """Where one row stands for effects that the model lets differ."""
    subjects = [trend.name] if trend else grid.focal
    terms = [term for term in grid.terms if term.intersection(subjects)]
    others = [n for n in grid.axes if n not in (*grid.focal, *subjects, *grid.nesting)]
    others = [name for name in others if any(name in term for term in terms)]

    def interacts(names: list[str]) -> str:
        some = [
            s for s in subjects if any(s in term and term.intersection(names) for term in terms)
        ]
        return f"{listing(some)} interact{'s' * (len(some) == 1)} with {listing(names)}"

    if averaged := [name for name in others if name in grid.averaged]:
        yield f"{interacts(averaged)}, so an average may mislead. Try by={averaged[0]!r}."
    if held := [name for name in others if name not in (*averaged, *grid.set_by_user)]:
        yield f"{interacts(held)}, held at the mean. Choose other values with at=."


def _trend_notes(trend: Trend, on_response_scale: bool) -> Iterator[str]:
    if trend.has_steps:
        yield f"The slopes leave out the steps in {trend.label}."
    if trend.is_in_offset and not on_response_scale:
        yield "The slopes leave out the offset."


def _is_evenly_spaced(means: Means) -> bool:
    levels = means.levels[means.compared[0]]
    if not all(isinstance(level, Real) for level in levels):
        return True
    gaps = np.diff(np.array(levels, dtype=float))
    return bool(np.allclose(gaps, gaps[:1], atol=0))
