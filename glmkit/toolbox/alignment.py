"""Carrying arrays that were given for a fit's rows over to the same rows in other data."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import GlmkitError, OptionError
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Node, names_in
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.immutable import cached, immutable
from glmkit.sources.model_data import ModelData

Given = TypeVar("Given")


@immutable
class Alignment:
    """Which row of the fit's frame each row of `new` is, if that can be shown."""

    old: ModelData
    new: Data

    def carried(self, given: Given, name: str, remedy: str) -> Given | Value:
        """An option for the new rows. Only an array changes."""
        if not isinstance(given, Numeric | Factor) or not array_of(given).ndim:
            return given
        holds_positions = name == "subset" and getattr(given, "kind", None) != "logical"
        if holds_positions and self._is_in_order:
            return given
        if holds_positions or self._places is None:
            raise _refusal(name, remedy)
        if isinstance(given, Factor):
            return given.holding(given.codes[self._places])
        return given.holding(given.data[self._places])

    def check_context(self, options: Iterable[Any]) -> None:
        """Refuse expressions that read an array of the old rows from `context`, if those moved."""
        context, nodes = self.old.recipe.context, (o for o in options if isinstance(o, Node))
        for name in (name for node in nodes for name in names_in(node) if name in context):
            value = context[name]
            shape = np.shape(array_of(value) if isinstance(value, Numeric | Factor) else value)
            if shape[:1] == (self._rows,) and name not in self.new and not self._is_in_order:
                raise _refusal(f"The context's {name}", "Give context= again")

    @cached
    def _rows(self) -> int:
        return self.old.frame_rows

    @property
    def _is_in_order(self) -> bool:
        return self._places is not None and np.array_equal(self._places, np.arange(self._rows))

    @cached
    def _places(self) -> Indices | None:
        """By label, or else by position.

        Frames are often numbered afresh after sorting, so the columns must bear the match out.
        """
        if self.old.data is None:
            return None
        old, pairs = self.old.table, []
        # If a column that the fit used was overwritten, the others must not vouch for the order.
        for name in old.columns_in(self.old.recipe.expressions):
            old.read(name)
        for name in filter(self.new.__contains__, old.names):
            with suppress(GlmkitError):  # a column of a type that no model reads
                before, now = _comparable(old.read(name), self.new.read(name))
                if before.shape[:1] == (self._rows,) and before.shape[1:] == now.shape[1:]:
                    pairs.append((before, now))
        before_labels, labels = old.index, self.new.index
        if before_labels is not None and labels is not None and before_labels.is_unique:
            is_alike = before_labels.nlevels == labels.nlevels
            if is_alike and (places := before_labels.get_indexer(labels)).min(initial=0) >= 0:
                are_names = not pd.api.types.is_integer_dtype(labels)
                if _is_borne_out(pairs, places, are_names):
                    return places
                if are_names:
                    return None
        places = np.arange(self._rows)
        return places if _is_borne_out(pairs, places, False) else None


def _refusal(name: str, remedy: str) -> OptionError:
    return OptionError(
        f"{name} was given as an array, and the new data may hold other rows, or the same in "
        f"another order. {remedy}; a column's name in place of the array holds for any rows."
    )


def _comparable(before: Value, now: Value) -> tuple[Any, Any]:
    """Two versions of a column as numbers, with the same number for the same level."""
    if isinstance(before, Factor) and isinstance(now, Factor):
        codes = {level: code for code, level in enumerate(before.levels)}
        moved = np.array([*(codes.get(level, -2) for level in now.levels), -1])
        return before.codes.astype(float), moved[now.codes].astype(float)
    return array_of(before).astype(float, copy=False), array_of(now).astype(float, copy=False)


def _is_borne_out(pairs: list[tuple[Any, Any]], places: Indices, are_names: bool) -> bool:
    """Whether no column was shuffled, and what is unchanged is all or tells the rows apart."""
    kept = []
    for before, now in pairs:
        if now.shape[:1] != places.shape:
            return False
        if _are_equal(before[places], now):
            kept.append(before)
        elif _are_equal(np.sort(before[places], axis=0), np.sort(now, axis=0)):
            return False
    if are_names or not kept:
        return are_names
    return len(kept) == len(pairs) or not pd.DataFrame(np.column_stack(kept)).duplicated().any()


def _are_equal(first: Any, second: Any) -> bool:
    # A fit holds some columns centred, which can cost them their last digit.
    rounding = 1e-15 * np.abs(first[np.isfinite(first)]).max(initial=0)
    return np.allclose(first, second, rtol=0, atol=rounding, equal_nan=True)
