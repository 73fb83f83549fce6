"""The reference grid of R's emmeans: every factor at each level, every covariate at its mean.

A linear mean needs no whole grid: each term is averaged over the grid of its own variables.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import nan, prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError, listing, suggestion
from glmkit.formula.collation import level_label
from glmkit.formula.columns import to_value
from glmkit.formula.parts import Subdesign
from glmkit.formula.syntax import Node
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import FactorVariable, NumericVariable, as_factor
from glmkit.inference.effects.inputs import Inputs, array_of, taken
from glmkit.inference.effects.nesting import nesting
from glmkit.sources.model_data import ModelData

MAX_CELLS = 1_000_000


class GridVariable(NamedTuple):
    """The values that one variable takes on the grid."""

    levels: list[Any]
    values: Value


class ReferenceGrid:
    """Axes are the data's columns, or such factors of the model as cut(x, 3)."""

    def __init__(
        self, data: ModelData, compared: Sequence[str], by: Sequence[str], at: Mapping[str, Any]
    ) -> None:
        focal = [*compared, *by]
        self._data, self._inputs = data, Inputs.of(data)
        self._derived: dict[int, str] = {}  # the model's variables that are axes themselves
        inputs, design = self._inputs, data.design
        self.axes = {name: _axis(inputs, name) for name in inputs.values}
        self._aliases = {name: name for name in self.axes}
        for position, variable in design.variables.items():
            names = inputs.read_by(design.terms.variables[position])
            is_plain = all(map(inputs.is_categorical, names))
            if isinstance(variable, FactorVariable) and not is_plain:
                # As in R, x > 3 is judged at the mean of x, unless it is what was asked for.
                is_asked = variable.label in (*focal, *at)
                is_logical = variable.levels == (False, True)
                if is_asked or not (is_logical or set(names) & set(at)):
                    self._derived[position] = self._aliases[variable.label] = variable.label
                    codes = np.arange(len(variable.levels))
                    levels = list(variable.levels)
                    self.axes[variable.label] = GridVariable(levels, Factor(codes, variable.levels))
                    if len(names) == 1 and len(inputs.readers[names[0]]) == 1:
                        self._aliases[names[0]] = variable.label
            elif len(names) == 1:
                self._aliases.setdefault(variable.label, names[0])
        whole = dict(self.axes)
        for name, values in at.items():
            name = self._resolved(name)
            is_free = name in inputs.values and not inputs.is_categorical(name)
            self.axes[name] = _chosen(self.axes[name], name, values, is_free)
        self._set = set(map(self._resolved, at))
        named = [self._resolved(name) for name in focal]
        if len(set(named)) < len(named):
            raise OptionError(f"A variable is named twice in {listing(focal)}.")
        self._find_nesting(whole)
        # A nested factor's level means nothing without the groups that it lies in.
        self.compared, self.by = named[: len(compared)], named[len(compared) :]
        self.by = [n for n in self._with_groups(self.by) if n not in self.compared]
        self.compared = [n for n in self._with_groups(self.compared) if n not in self.by]
        self.focal = [*self.compared, *self.by]

    def _find_nesting(self, whole: Mapping[str, GridVariable]) -> None:
        """The data's rows decide it, whichever levels were chosen from the `whole` axes."""
        design = self._data.design
        terms = [
            {name for piece in term.pieces for name in self._axes_of(piece.position)}
            for term in design.columns
        ]
        chosen = {
            name: pd.Index(self.axes[name].levels, dtype=object).get_indexer(axis.levels)
            for name, axis in whole.items()
            if len(axis.levels) > 1 and any(name in term for term in terms)
        }
        # A covariate that is set to a value of the user's own is no factor.
        factors = [n for n in chosen if (chosen[n] >= 0).sum() == len(self.axes[n].levels)]
        codes = {name: self._codes(name) for name in factors if len(factors) > 1}
        self.nesting = nesting({n: c for n, c in codes.items() if c.min() >= 0}, terms)
        self._present: dict[str, pd.DataFrame] = {}
        for name, groups in self.nesting.items():
            rows = pd.DataFrame({n: codes[n] for n in (name, *groups)}).drop_duplicates()
            places = pd.DataFrame({n: chosen[n][rows[n]] for n in (name, *groups)})
            self._present[name] = places[(places >= 0).all(axis=1)]

    def _codes(self, name: str) -> Indices:
        """Each used row's place on an axis; -1 where a covariate is missing."""
        inputs = self._inputs
        for position, label in self._derived.items():
            if label == name:
                return inputs.used(inputs.variable(position, {})).astype(np.intp)
        factor, (_, examples) = as_factor(inputs.values[name], name), inputs.levels(name)
        places = np.full(len(factor.levels) + 1, -1)
        places[factor.codes[examples]] = np.arange(len(examples))
        return places[inputs.used(factor.codes)]

    def _with_groups(self, names: Sequence[str]) -> list[str]:
        groups = (group for name in names for group in self.nesting.get(name, ()))
        return list(dict.fromkeys([*names, *groups]))

    def _resolved(self, name: str) -> str:
        if name not in self._aliases:
            raise OptionError(
                f"{name!r} is not among the model's variables: {listing(self.axes, 12) or 'none'}."
                + suggestion(str(name), self._aliases)
            )
        return self._aliases[name]

    @property
    def averaged(self) -> list[str]:
        """The axes that the means are averaged over."""
        read = {name for at in self._data.design.variables for name in self._axes_of(at)}
        others = (name for name in self.axes if name in read and name not in self.focal)
        return [name for name in others if len(self.axes[name].levels) > 1]

    def cells(self, names: Sequence[str]) -> dict[str, Indices]:
        """Every combination of some axes' values that nesting allows; the first varies fastest."""
        names = self._with_groups(names)
        crossed = [name for name in names if name not in self.nesting]
        sizes = [len(self.axes[name].levels) for name in crossed]
        _check_size(names, prod(sizes))
        places = np.unravel_index(np.arange(prod(sizes)), sizes, order="F") if names else ()
        cells = dict(zip(crossed, places, strict=True))
        if len(crossed) == len(names):
            return cells
        frame = pd.DataFrame(cells)
        for name, groups in self.nesting.items():
            if name in names:
                _check_size(names, int(self._sizes(name, frame).sum()))
                frame = frame.merge(self._present[name], on=groups)
        if frame.empty:
            raise OptionError(f"No row has the levels of {listing(names)} that at gives.")
        frame = frame.sort_values(names[::-1])
        return {name: frame[name].to_numpy() for name in names}

    def _sizes(self, name: str, cells: pd.DataFrame) -> Floats:
        """How many levels a nested factor has in each cell's group."""
        groups = self.nesting[name]
        counts = self._present[name].groupby(groups, as_index=False).count()
        return cells[groups].merge(counts, "left")[name].to_numpy(float, na_value=0)

    def whole(self) -> tuple[dict[str, Indices], sparse.csr_array]:
        """Every cell of the grid, and the matrix that averages them into the focal cells."""
        cells = self.cells([*self.focal, *self.averaged])
        each = sparse.eye_array(_count(cells), format="csr")
        return cells, self._averaged(each, cells, self.cells(self.focal))

    def means(self, focal: Mapping[str, Indices]) -> tuple[sparse.csr_array, Floats]:
        """For each of some cells, the mean row of X and offset.

        The offset is NaN where a group that the mean takes in has none of its nested levels.
        """
        design, count = self._data.design, _count(focal)
        blocks = [sparse.csr_array(np.ones((count, int(design.terms.intercept))))]
        for term in design.columns:
            part = Subdesign.of(design, [term])
            names = [name for at in part.design.variables for name in self._axes_of(at)]
            cells = self.cells(list(dict.fromkeys(names)))
            arrays = {at: self._variable(at, cells) for at in part.design.variables}
            x = part.encode(arrays, slice(0, _count(cells)))
            blocks.append(self._averaged(part.spelled_out(x), cells, focal))
        rows = sparse.hstack(blocks, format="csr")
        offsets = self._offsets(focal)
        for name in self.nesting:
            cells = self.cells([name])
            offsets[self._averaged(np.ones(_count(cells)), cells, focal) < 1 - 1e-9] = nan
        return rows, offsets

    def _axes_of(self, position: int) -> list[str]:
        if position in self._derived:
            return [self._derived[position]]
        return self._inputs.read_by(self._data.design.terms.variables[position])

    def _evaluate(self, node: Node, label: str, cells: Mapping[str, Indices]) -> Value:
        changes = {name: taken(self.axes[name].values, places) for name, places in cells.items()}
        value = self._inputs.evaluate(node, changes)
        if array_of(value).shape[:1] not in ((), (_count(cells),)):
            raise DataError(f"{label} is not made of the data's columns, row by row.")
        return value

    def _variable(self, position: int, cells: Mapping[str, Indices]) -> Any:
        design = self._data.design
        variable = design.variables[position]
        if name := self._derived.get(position):
            return array_of(self.axes[name].values)[cells[name]]
        value = self._evaluate(design.terms.variables[position], variable.label, cells)
        array = variable.conform(value, None)
        if (np.isnan(array) if isinstance(variable, NumericVariable) else array < 0).any():
            raise DataError(f"{variable.label} is undefined on the grid. Choose values with at=.")
        return array

    def _averaged(
        self, rows: Any, cells: Mapping[str, Indices], focal: Mapping[str, Indices]
    ) -> Any:
        """From a row for each of some cells, the mean row for each focal cell."""
        count, shares = _count(cells), np.ones(_count(cells))
        keys = np.zeros(count + _count(focal), dtype=np.intp)
        for name in cells:
            if name in focal:
                places = np.concatenate([cells[name], focal[name]])
                keys = pd.factorize(keys * len(self.axes[name].levels) + places)[0]
            elif name in self.nesting:
                # Each group counts alike, however many nested levels it has.
                shares /= self._sizes(name, pd.DataFrame(cells))
            else:
                shares /= len(self.axes[name].levels)
        entries = shares, (keys[:count], np.arange(count))
        return (sparse.csr_array(entries, (keys.max() + 1, count)) @ rows)[keys[count:]]

    def _offsets(self, focal: Mapping[str, Indices]) -> Floats:
        total, inputs = np.zeros(_count(focal)), self._inputs
        for offset in self._data.recipe.offsets:
            names = [] if isinstance(offset, Numeric) else inputs.read_by(offset)
            # As in R, offset() is evaluated on the grid, but the offset argument is averaged.
            is_averaged = offset is self._data.recipe.offset and self._set.isdisjoint(names)
            if isinstance(offset, Numeric) or is_averaged or not names:
                value = offset if isinstance(offset, Numeric) else inputs.evaluate(offset, {})
                values = array_of(value)
                total += inputs.used(np.ravel(values)).mean() if values.ndim else values
            else:
                cells = self.cells(names)
                values = np.ravel(array_of(self._evaluate(offset, "The offset", cells)))
                total += self._averaged(np.broadcast_to(values, _count(cells)), cells, focal)
        return total


def _check_size(names: Sequence[str], cells: int) -> None:
    if cells > MAX_CELLS:
        raise LimitError(
            f"The grid of {listing(names)} has {cells:,} cells; the limit is {MAX_CELLS:,}."
        )


def _is_number(value: object) -> bool:
    return isinstance(value, Real | np.bool_)


def _count(cells: Mapping[str, Indices]) -> int:
    return max(map(len, cells.values()), default=1)


def _axis(inputs: Inputs, name: str) -> GridVariable:
    value = inputs.values[name]
    if not inputs.is_categorical(name):
        assert isinstance(value, Numeric)
        x = inputs.used(value.data.T)
        # As in R, a covariate with just two values, such as a 0/1 indicator, keeps them both.
        low, high = np.nanmin(x), np.nanmax(x)
        if x.ndim > 1 or low == high or ((low < x) & (x < high)).any():
            mean = np.nanmean(x, axis=-1)
            return GridVariable(
                [float(mean.mean())], replace(value, data=mean[None], integer=False)
            )
    levels, examples = inputs.levels(name)
    return GridVariable(levels, taken(value, examples))


def _chosen(axis: GridVariable, name: str, given: Any, is_free: bool) -> GridVariable:
    """The axis at the user's values: any numbers for a covariate, or some of a factor's levels."""
    wanted = list(given) if np.ndim(given) else [given]
    if not wanted:
        raise OptionError(f"at gives no values for {name}.")
    if is_free:
        value, old = to_value(wanted, name), axis.values
        assert isinstance(old, Numeric)
        numbers = NumericVariable.of(name, old).conform(value, None)[0]
        if not np.isfinite(numbers).all():
            raise OptionError(f"at must give finite numbers for {name}, not {given!r}.")
        return GridVariable(numbers.tolist(), replace(old, data=numbers, integer=False))
    places = {level_label(level): place for place, level in enumerate(axis.levels)}
    labels = [level_label(v) if _is_number(v) else str(v) for v in wanted]
    if unknown := [label for label in labels if label not in places]:
        raise OptionError(f"{name} has no level {listing(unknown)}; it has {listing(places)}.")
    chosen = [places[label] for label in dict.fromkeys(labels)]
    return GridVariable([axis.levels[place] for place in chosen], taken(axis.values, chosen))
