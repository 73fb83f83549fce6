"""Factors from codes into text, categories or intervals, whichever library holds them."""

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from glmkit.formula.collation import WORTH_SORTING, level_label, sort_levels
from glmkit.formula.orders import are_bands, joint_order
from glmkit.formula.values import Factor, Level
from glmkit.formula.variables import recoded


def sorted_factor(codes: NDArray[Any], levels: Sequence[Level], from_text: bool) -> Factor:
    """A factor from codes (-1 where missing) into distinct levels that are in no order yet."""
    if len(levels) > WORTH_SORTING:
        return Factor(codes.astype(np.int32), tuple(levels), from_text=from_text)
    order = sort_levels(levels)
    recode = np.full(len(order) + 1, -1, dtype=_code_type(len(order)))
    recode[order] = np.arange(len(order))
    return Factor(recode.take(codes), tuple([levels[i] for i in order]), from_text=from_text)


def short_factor(texts: list[Any], from_text: bool) -> Factor:
    """A factor from a short list of strings, with None where one is missing."""
    found = list(set(texts).difference([None]))
    levels = tuple([found[at] for at in sort_levels(found)])
    places = {level: at for at, level in enumerate(levels)} | {None: -1}
    codes = np.array(list(map(places.__getitem__, texts)), _code_type(len(levels)))
    return Factor(codes, levels, from_text=from_text)


def declared_factor(codes: NDArray[Any], categories: list[Any], ordered: bool = False) -> Factor:
    """A factor from codes into categories of any type, which keep their order."""
    types = set(map(type, categories))
    if len(kinds := types - {type(None)}) > 1 or not kinds <= {str, int, float, bool}:
        categories = [_category_label(category) for category in categories]
    present = categories if types == {str} else [c for c in categories if c is not None and c == c]
    levels = tuple(dict.fromkeys(present))
    if len(levels) < len(categories):
        position = {level: i for i, level in enumerate(levels)}
        places = np.array([*(position.get(c, -1) for c in categories), -1])
        codes = places.take(codes.astype(np.intp))
    codes = codes.astype(_code_type(len(levels)), copy=False)
    # pandas marks the bands of `cut` as ordered, where R's `cut` does not.
    ranked = ordered and are_bands(levels)
    return Factor(codes, levels, ordered and not ranked, declared=True, ranked=ranked)


def joined_factor(chunks: Sequence[Factor], name: str) -> Factor:
    """One factor from chunks that each declare their own levels."""
    if len(chunks) < 2:
        return chunks[0] if chunks else Factor(np.empty(0, np.int8), (), declared=True)
    ordered = any(chunk.ordered for chunk in chunks if chunk.levels)
    levels = joint_order((chunk.levels for chunk in chunks), ordered, name)
    codes = np.concatenate([recoded(chunk, levels, name, None).codes for chunk in chunks])
    return Factor(codes, levels, ordered=ordered, declared=True)


def from_intervals(intervals: Any) -> Factor:
    """A level for each interval, from the lowest to the highest."""
    lows, highs = (pd.factorize(end, sort=True)[0] for end in (intervals.left, intervals.right))
    cells = np.where(lows < 0, -1, lows * (highs.max(initial=0) + 1) + highs)
    _, firsts, codes = np.unique(cells, return_index=True, return_inverse=True)
    return declared_factor(codes, list(map(_plain_interval, intervals[firsts])))


def _plain_interval(interval: Any) -> Any:
    """With whole ends as integers, which a missing row would otherwise turn into floats."""
    if not isinstance(interval, pd.Interval):
        return None
    ends = [interval.left, interval.right]
    ends = [int(x) if isinstance(x, float) and x.is_integer() else x for x in ends]
    return pd.Interval(*ends, interval.closed)


def _code_type(levels: int) -> type[np.signedinteger[Any]]:
    return np.int8 if levels < 2**7 else np.int16 if levels < 2**15 else np.int32


def _category_label(category: object) -> str | None:
    if category is None or category is pd.NA or category != category:
        return None
    if isinstance(category, str | numbers.Real):
        return str(level_label(category))  # type: ignore[arg-type]
    return str(category).removesuffix(" 00:00:00")
