"""The values that a variable is set to, on a reference grid or in every row, and their labels."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from glmkit.arrays import Indices
from glmkit.errors import OptionError, listing
from glmkit.formula.collation import level_label
from glmkit.formula.columns import to_value
from glmkit.formula.values import Numeric, Value
from glmkit.formula.variables import NumericVariable
from glmkit.inference.effects.inputs import Inputs, rows_of


class Settings(NamedTuple):
    """Some values of one variable."""

    levels: list[Any]
    values: Value

    @staticmethod
    def occurring(inputs: Inputs, name: str) -> "Settings":
        """Each value that a column has in the rows used."""
        levels, examples = inputs.levels(name)
        return Settings(levels, rows_of(inputs.values[name], examples))

    @staticmethod
    def typical(inputs: Inputs, name: str) -> "Settings":
        """A factor's levels, or a covariate's mean."""
        value = inputs.values[name]
        if not inputs.is_categorical(name):
            assert isinstance(value, Numeric)
            x = inputs.used(value.data.T)
            # As in R, a covariate with just two values, such as a 0/1 indicator, keeps them both.
            low, high = np.nanmin(x), np.nanmax(x)
            if x.ndim > 1 or low == high or ((low < x) & (x < high)).any():
                mean = np.nanmean(x, axis=-1)
                held = replace(value, data=mean[None], integer=False)
                return Settings([float(mean.mean())], held)
        return Settings.occurring(inputs, name)

    def chosen(self, name: str, given: Any, is_free: bool) -> "Settings":
        """The user's values instead: any numbers for a covariate, or some of a factor's levels."""
        wanted = list(given) if np.ndim(given) else [given]
        if not wanted:
            raise OptionError(f"at gives no values for {name}.")
        if is_free:
            value, old = to_value(wanted, name), self.values
            assert isinstance(old, Numeric)
            numbers = NumericVariable.of(name, old).conform(value, None)[0]
            if not np.isfinite(numbers).all():
                raise OptionError(f"at must give finite numbers for {name}, not {given!r}.")
            return Settings(numbers.tolist(), replace(old, data=numbers, integer=False))
        places = {level_label(level): place for place, level in enumerate(self.levels)}
        labels = list(map(as_label, wanted))
        if unknown := [label for label in labels if label not in places]:
            raise OptionError(f"{name} has no level {listing(unknown)}; it has {listing(places)}.")
        chosen = [places[label] for label in dict.fromkeys(labels)]
        return Settings([self.levels[place] for place in chosen], rows_of(self.values, chosen))


def as_label(value: object) -> str:
    """A level that the user names, as R would write it."""
    return level_label(value) if isinstance(value, Real | np.bool_) else str(value)  # type: ignore[arg-type]


def shown(levels: Sequence[Any]) -> pd.Index:
    """Levels for an index. Whole numbers lose their decimal point."""
    is_whole = all(isinstance(level, float) and level.is_integer() for level in levels)
    return pd.Index(list(map(int, levels)) if is_whole else levels)


class Labels(NamedTuple):
    """One level of an index."""

    name: str
    levels: pd.Index
    places: Indices  # each row's among those


def index_of(columns: Sequence[Labels]) -> pd.Index:
    arrays = [levels[places].rename(name) for name, levels, places in columns]
    return arrays[0] if len(arrays) == 1 else pd.MultiIndex.from_arrays(arrays)


def each_once(name: str, levels: Sequence[Any] | pd.Index) -> Labels:
    return Labels(name, pd.Index(levels), np.arange(len(levels)))
