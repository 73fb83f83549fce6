"""Average marginal effects on the response scale, with delta-method errors where there can be."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf, nan, prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.errors import DataError, LimitError, OptionError, listing
from glmkit.formula.frames import Data
from glmkit.formula.syntax import names_in
from glmkit.inference.effects.averages import Averager, Averages, ByPrediction
from glmkit.inference.effects.chain_rule import ByJacobian, OneLink, RowByRow
from glmkit.inference.effects.comparisons import Effect, EffectFinder, Slope
from glmkit.inference.effects.inputs import Inputs, check_variable
from glmkit.inference.effects.populations import at_each, grouped, labels_of, new_rows
from glmkit.inference.effects.response_scale import LOG, back_transformed, scale_in_words
from glmkit.inference.effects.settings import Labels, Settings, each_once, index_of
from glmkit.linalg.aliasing import generic_weights
from glmkit.linalg.tallies import Groups
from glmkit.progress import progress
from glmkit.results.combinations import Combinations
from glmkit.results.predictive import LinearPredictive, Predictive
from glmkit.sources.text import TextData

MAX_EFFECTS = 1_000_000


class Question(NamedTuple):
    """The checked arguments of `Fit.margins`."""

    variables: Sequence[str]
    by: Sequence[str]
    at: Mapping[str, Any]
    newdata: Data | None
    as_ratios: bool
    level: float


def margins(
    model: Predictive | LinearPredictive, asked: Question
) -> tuple[pd.DataFrame, list[str]]:
    """The table, and what must be said beside it.

    It has a row for each effect, at each combination of values, in each group, on each outcome.
    """
    data = model.data
    inputs, notes = _rows(model, asked.newdata)
    finder = EffectFinder(inputs.usual, are_new=not data.source.in_memory)
    names, left_out = _chosen(inputs.usual, asked.variables)
    find = finder.ratios if asked.as_ratios else finder.differences
    effects = [effect for name in names for effect in find(name)]
    at = {name: _settings(finder, name, given) for name, given in asked.at.items()}
    if twice := [name for name in asked.by if name in at or asked.by.count(name) > 1]:
        raise OptionError(f"{twice[0]} is named twice in by and at.")
    groups, by = grouped(inputs, asked.newdata or data.table, asked.by) if asked.by else (None, [])
    labels = [label for effect in effects for label in effect.labels]
    axes = [[each_once(name, labels_of(*settings))] for name, settings in at.items()]
    axes += [by, [each_once(data.response_label, model.outcomes)] if model.outcomes else []]
    index = _index([[each_once("term", labels)], *filter(None, axes)])

    averagers = (_averager(model, rows, groups) for rows in at_each(inputs, at))
    found = (each for over in averagers for each in _averages(effects, over, asked.as_ratios))
    averages = Averages.stacked(found)
    if at and labels:  # They were found by values first, and are shown by effects first.
        shape = prod(len(settings.levels) for settings in at.values()), len(labels), -1
        averages = averages.take(np.arange(len(index)).reshape(shape).swapaxes(0, 1).ravel())
    frame = _combinations(model, averages).table(asked.level)
    if asked.as_ratios:
        frame = back_transformed(frame, [LOG])
        notes += _ratio_notes(model, frame)
    if finder.is_guessing:
        notes.append("The fit holds no rows, so only the steps and levels in newdata are found.")
    if not isinstance(model, LinearPredictive):
        notes.append(
            "There are no errors or tests, because the fit's estimates have no covariance."
        )
    return frame.set_axis(index), left_out + notes


def _rows(model: Predictive | LinearPredictive, new: Data | None) -> tuple[Inputs, list[str]]:
    data = model.data
    if new is None and not data.source.in_memory:
        raise DataError(f"{data.source.absence()} Or give margins other rows, as newdata=.")
    if new is None:
        return Inputs.of(data), []
    inputs, note = new_rows(data, new)
    return replace(inputs, origin=Inputs.of(data) if data.source.in_memory else None), [note]


def _chosen(inputs: Inputs, variables: Sequence[str]) -> tuple[list[str], list[str]]:
    """The columns whose effects are wanted, and a note of any that must be left out."""
    text = list(names_in(inputs.data.text)) if isinstance(inputs.data, TextData) else []
    known = [name for name in inputs.readers if name not in text]
    reason = (
        f"{listing(text)} is text for a string kernel, so it has no slope or levels to compare."
    )
    if text and (not known or set(text) & set(variables)):
        raise DataError(f"{reason} Give predict() the strings that interest you.")
    if not known:
        raise DataError("The model has no predictors, and so no marginal effects.")
    for name in variables:
        check_variable(name, known)
    usual = [name for name in known if not _is_group(inputs, name)] or known
    return list(dict.fromkeys(variables or usual)), [reason] if text and not variables else []


def _is_group(inputs: Inputs, name: str) -> bool:
    """Whether a column only names the levels of random effects, which may be thousands."""
    places = set(inputs.readers[name])
    terms = (term for term in inputs.data.design.terms.terms if places & set(term.variables))
    is_random = all(term.smoother and not term.smoother.basis for term in terms)
    return is_random and inputs.is_categorical(name)


def _settings(finder: EffectFinder, name: str, given: Any) -> Settings:
    inputs = finder.inputs
    check_variable(name, inputs.values)
    is_free = not inputs.is_categorical(name)
    known = Settings([], inputs.values[name]) if is_free else finder.settings(name)
    return known.chosen(name, given, is_free)


def _index(axes: Sequence[list[Labels]]) -> pd.Index:
    """Every combination of the axes' rows; the last varies fastest."""
    sizes = [len(axis[0].places) for axis in axes]
    if prod(sizes) > MAX_EFFECTS:
        raise LimitError(
            f"There are {prod(sizes):,} effects, and the limit is {MAX_EFFECTS:,}. Name fewer "
            "variables, or ask for fewer groups or values."
        )
    rows = zip(axes, np.unravel_index(np.arange(prod(sizes)), sizes), strict=True)
    index = index_of([c._replace(places=c.places[some]) for axis, some in rows for c in axis])
    return index if len(axes) > 1 else index.rename(None)


def _averages(effects: Sequence[Effect], over: Averager, as_log_ratios: bool) -> Iterator[Averages]:
    for effect in progress(effects, "margins"):
        found, count = effect.averages(over), len(effect.labels) + 1
        yield found if isinstance(effect, Slope) else found.against_first(count, as_log_ratios)


def _averager(
    model: Predictive | LinearPredictive, inputs: Inputs, groups: Groups | None
) -> Averager:
    if isinstance(model, Predictive):
        return ByPrediction(model, inputs, groups)
    if model.error_with_effects:
        return RowByRow(model, inputs, groups)
    return (OneLink if model.family else ByJacobian)(model, inputs, groups)


def _combinations(model: Predictive | LinearPredictive, effects: Averages) -> Combinations:
    if not isinstance(model, LinearPredictive):
        return Combinations(effects.values, np.full(len(effects.values), nan), nan)
    coefficients, changes = model.coefficients, effects.on_link_scale
    if predictors := len(coefficients.predictors):
        # Every outcome depends on every linear predictor, and these weights let none cancel.
        changes = sparse.kron(generic_weights(predictors)[None], changes, format="csr")
    if error := model.error_with_effects:
        size, gradients = coefficients.design.size, effects.gradients
        found = coefficients.combine(gradients[:, :size], changes).valued(effects.values)
        for at in progress(np.flatnonzero(~np.isnan(found.values)).tolist(), "errors"):
            found.errors[at] = error(*np.split(gradients[[at]].toarray()[0], [size]))
        return found
    gradients = model.by_coefficient(effects.gradients)
    found = coefficients.combine(gradients, model.by_coefficient(changes))
    if coefficients.recession:  # In rows that are all separated, any effect is at its limit.
        found.errors[np.isinf(coefficients.combine(gradients).errors)] = inf
    return found.valued(effects.values)


def _ratio_notes(model: Predictive | LinearPredictive, frame: pd.DataFrame) -> list[str]:
    notes = []
    if frame["statistic"].notna().any():
        notes.append("Tests are against a ratio of 1. They and the intervals are on the log scale.")
    if scale := scale_in_words(model.data):
        notes.append(f"The means are on {scale}, and so are their ratios.")
    if frame["estimate"].isna().any():
        notes.append("NA marks means that the fit cannot predict, or that differ in sign.")
    return notes
