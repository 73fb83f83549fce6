"""The response as the numbers that a model fits: amounts, proportions or class codes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from glmkit.arrays import NO_INDICES, Floats
from glmkit.errors import DataError, FormulaError, listing
from glmkit.formula.collation import level_label
from glmkit.formula.diagnosis import check_not_measurements, warn_of_lookalikes
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Name
from glmkit.formula.values import Factor, Level, Numeric
from glmkit.formula.variables import as_factor, recoded
from glmkit.sources.model_frame import ModelFrame, describe_rows
from glmkit.sources.recipe import Recipe


class Response(NamedTuple):
    """Whole columns, as the fields of a Block."""

    y: Floats
    weights: Floats | None
    offset: Floats | None
    trials: Floats | None = None
    shares: Floats | None = None


def check_sides(recipe: Recipe) -> None:
    """Refuse a formula that lacks the response the model needs, or has one it cannot use."""
    if (recipe.terms.response is None) != (recipe.response == "none"):
        wanted = (
            "no response, as in ~ x + z" if recipe.terms.response else "a response, as in y ~ x"
        )
        raise FormulaError(f"This model takes a formula with {wanted}, not {recipe.terms.text}.")


def settle_response(recipe: Recipe, frame: ModelFrame, data: Data) -> None:
    """Check the response's type, make classes a factor, and leave out rows with no trials."""
    value, label = frame.response, recipe.terms.response_label
    if isinstance(value, Numeric) and value.data.ndim == 2 and value.data.shape[1] == 1:
        frame.response = value = Numeric(value.data[:, 0], value.kind)
    if isinstance(value, Factor):
        if value.from_text:
            check_not_measurements(value, label, needs_numbers=recipe.response == "numbers")
        if recipe.response == "numbers":
            raise DataError(
                f"The response {label} is text or categories, such as "
                f"{listing(map(repr, value.levels[:3]))}, and this model needs numbers. "
                'For two classes use glm(family="binomial"); for more, multinom or polr.'
            )
        if recipe.response == "ordered":
            frame.response = _in_order(value, label)
    elif value is not None and value.data.ndim == 2:
        is_pair = recipe.response == "proportions" and value.data.shape[1] == 2
        if not (is_pair or recipe.response == "classes"):
            raise DataError(
                f"The response {label} has {value.data.shape[1]} columns. Fit one response at a "
                "time; only a binomial fit takes two, as cbind(successes, failures), and multinom "
                "takes a column of counts for each class."
            )
        used = np.ones(frame.rows, dtype=bool) if frame.used is None else frame.used
        if (negative := (value.data < 0).any(axis=1) & used).any():
            raise DataError(f"{label} has negative counts in {describe_rows(negative, data)}.")
        if not (tried := value.data.any(axis=1)).all():
            frame.used = used & tried
    elif value is not None and recipe.response in ("classes", "ordered"):
        frame.response = as_factor(value, label)


def _in_order(value: Factor, label: str) -> Factor:
    """The classes in the order that the user gave them or, if they are numbers, by value."""
    if value.ranked or (value.ordered and value.declared):
        return replace(value, ordered=True)
    if not any(isinstance(level, str) for level in value.levels):
        return replace(value, declared=False)
    raise DataError(
        f"The response {label} has labels with no order: {listing(map(repr, value.levels))}. List "
        'them from lowest to highest, as in ordered(y, levels = c("low", "high")) ~ x in the '
        'formula, pd.Categorical(y, ["low", "high"], ordered=True) in pandas, or '
        'y.cast(pl.Enum(["low", "high"])) in polars. If they have no order, use multinom.'
    )


def check_classes(recipe: Recipe, levels: tuple[Level, ...]) -> None:
    """Refuse a count of classes that the model cannot fit, and warn of any that look alike."""
    shown = listing(repr(level_label(level)) for level in levels)
    if len(levels) < 2:
        raise DataError(f"The response {recipe.terms.response_label} has only one class, {shown}.")
    if recipe.response == "proportions" and len(levels) > 2:
        raise DataError(
            f"A binomial response has two labels, but {recipe.terms.response_label} has "
            f"{len(levels):,}: {shown}. Correct them, name the success as in "
            f'{recipe.terms.response_label} == "{level_label(levels[-1])}", or use multinom.'
        )
    if isinstance(recipe.terms.response, Name) and isinstance(levels[0], str):
        warn_of_lookalikes(Factor(NO_INDICES, levels), recipe.terms.response_label)


def coded_response(recipe: Recipe, frame: ModelFrame, levels: tuple[Level, ...] | None) -> Response:
    """The response as numbers, given its classes if it has any."""
    value, weights, offset = frame.response, frame.weights, frame.offset
    if value is None:
        return Response(np.zeros(frame.rows), weights, offset)
    if isinstance(value, Factor):
        codes = recoded(value, levels or (), recipe.terms.response_label, frame.used).codes
        return Response(codes.astype(float), weights, offset)
    if value.data.ndim == 1:
        return Response(value.data, weights, offset)
    if recipe.response == "classes":
        totals, commonest = value.data.sum(axis=1), value.data.argmax(axis=1).astype(float)
        weights = totals if weights is None else weights * totals
        return Response(commonest, weights, offset, totals, value.data.T / totals)
    trials = value.data[:, 0] + value.data[:, 1]
    if weights is None:
        return Response(value.data[:, 0] / trials, trials, offset)
    return Response(value.data[:, 0] / trials, weights * trials, offset, trials)
