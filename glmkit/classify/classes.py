"""What all classifiers ask of their classes: that there are few, and how heavy each is."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError, listing
from glmkit.formula.collation import level_label
from glmkit.formula.frames import Data
from glmkit.formula.memory import Levels
from glmkit.formula.values import Level
from glmkit.formula.variables import as_factor
from glmkit.sources.model_data import ModelData
from glmkit.sources.observed import block_response, class_weights, counted_columns, response_rows
from glmkit.sources.response import Response
from glmkit.sources.source import Block
from glmkit.sources.survey import columns_read

MAX_CLASSES = 1000
_FEW_CLASSES = 20

Scorer = Callable[[Block], Floats]  # gives (classes, rows), and pickles


def class_names(data: ModelData) -> list[str]:
    """The classes as R prints them."""
    return [level_label(level) for level in data.classes or ()]


def counted_classes(data: ModelData, table: Data) -> tuple[Level, ...]:
    """The names of a response's columns of counts, if they can serve as classes."""
    names = tuple(counted_columns(data, table))
    if len(set(names)) < len(names):
        raise DataError(f"The classes of {data.response_label} need different names.")
    if len(empty := np.array(names)[class_weights(data.source, len(names)) == 0]):
        raise DataError(
            f"{data.response_label} has no counts of {listing(empty)} in the rows used: drop that."
        )
    return names


def check_class_count(data: ModelData) -> None:
    """Refuse a response that is a measurement, an ID or counts."""
    levels, label = data.classes, data.response_label
    if levels is None:
        raise DataError(
            f"The response {label} has several columns, and this model needs one class for each "
            "row. multinom takes counts by class."
        )
    if len(levels) <= _FEW_CLASSES:
        return
    has_fractions = any(isinstance(level, float) and level % 1 for level in levels)
    is_measured = has_fractions and "factor(" not in label
    if is_measured or len(levels) > min(MAX_CLASSES, data.rows / 2):
        raise LimitError(
            f"The response {label} has {len(levels):,} different values in {data.rows:,} rows "
            f"({listing(class_names(data), 3)}), and does not look like classes. Use lm or glm "
            f"for a measurement, or group it with cut(). The limit is {MAX_CLASSES:,} classes, "
            "with two rows to a class."
        )


def checked_prior(prior: Any, data: ModelData) -> Floats | None:
    """The user's prior in the classes' order. A Series or mapping goes by label.

    It may cover classes that have no rows in the fit. The others then share all the probability.
    """
    if prior is None:
        return None
    labels, is_named = class_names(data), hasattr(prior, "items")
    try:
        values = np.array([value for _, value in prior.items()] if is_named else prior, dtype=float)
    except (TypeError, ValueError):
        values = np.empty(0)
    if is_named:
        keys = [key for key, _ in prior.items()]
    else:
        keys = list(data.classes or ()) if values.size == len(labels) else _all_levels(data)
    known = {key: place for place, key in enumerate(keys)}
    pairs = zip(data.classes or (), labels, strict=True)
    places = [known.get(level, known.get(label, -1)) for level, label in pairs]
    if values.shape != (len(known),) or -1 in places:
        raise OptionError(
            f"prior must give a probability for each of {listing(labels)}, in order or by label."
        )
    if not (values.min() >= 0 and abs(values.sum() - 1) < 1e-5):
        raise OptionError(f"prior must be probabilities that sum to 1, not {listing(values)}.")
    if not values[places].any():
        raise OptionError(f"prior gives no probability to any of {listing(labels)}.")
    return values[places] / values[places].sum()


def _all_levels(data: ModelData) -> list[Level]:
    """The response's levels, with those that are declared or are in rows left out."""
    origin, response = data.origin, data.recipe.terms.response
    assert response
    levels = partial(_levels, data.without_rows())
    if isinstance(origin, Data):
        return levels(origin).result()
    columns = columns_read([response], Data(origin.header()))
    return origin.reduce(columns, levels, Levels.merge).result()


def _levels(data: ModelData, table: Data) -> Levels:
    assert data.recipe.terms.response
    value = data.scope(table).evaluate(data.recipe.terms.response)
    return Levels.of(as_factor(value, data.response_label), keep_unused=True)


def positions(block: Block) -> Indices:
    """Each row's class."""
    return block.y.astype(np.intp)


def softmax(scorer: Scorer, block: Block) -> Floats:
    """Probabilities, from scores that are their logarithms but for a constant in each row."""
    return special.softmax(scorer(block), axis=0)


def winners(scorer: Scorer, block: Block) -> Floats:
    """As (1, rows), the first class with the highest score; NaN where there is none."""
    scores = scorer(block)
    return np.where(scores.max(axis=0) > -np.inf, scores.argmax(axis=0), np.nan)[None]


def confusion_counts(count: int, guesses: Floats, actual: Response) -> tuple[Floats, int]:
    """Actual by predicted classes under the weights, and how many rows have no prediction."""
    known = ~np.isnan(guesses[0])
    guess, actual = guesses[0, known].astype(np.intp), response_rows(actual, known)
    if actual.shares is None:
        cells = actual.y.astype(np.intp) * count + guess
        counts = np.bincount(cells, actual.weights, count**2).reshape(count, count)
    else:
        counts = actual.shares * actual.weights @ (guess[:, None] == np.arange(count))
    return counts, len(known) - len(guess)


def block_confusion(scorer: Scorer, count: int, block: Block) -> Floats:
    return confusion_counts(count, winners(scorer, block), block_response(block))[0]
