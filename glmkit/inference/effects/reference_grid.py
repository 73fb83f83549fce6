"""The reference grid of R's emmeans: every factor at each level, every covariate at its mean.

A linear mean needs no whole grid: each term is averaged over the grid of its own variables.
"""

from collections.abc import Mapping, Sequence
from math import nan, prod
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError, listing
from glmkit.formula.parts import Subdesign
from glmkit.formula.syntax import Node
from glmkit.formula.values import Factor, Numeric, Value, array_of
from glmkit.formula.variables import FactorVariable, NumericVariable, as_factor
from glmkit.immutable import cached
from glmkit.inference.effects.frequencies import Frequencies
from glmkit.inference.effects.inputs import Changes, Inputs, check_variable, row_weights, rows_of
from glmkit.inference.effects.nesting import nesting
from glmkit.inference.effects.settings import Settings
from glmkit.inference.effects.trends import Trend

MAX_CELLS = 1_000_000
WEIGHTS = ("equal", "proportional", "cells")


class ReferenceGrid:
    """Axes are the data's columns, or such factors of the model as cut(x, 3)."""

    def __init__(
        self,
        inputs: Inputs,
        compared: Sequence[str],
        by: Sequence[str],
        at: Mapping[str, Any],
        weights: str,
    ) -> None:
        focal, design = [*compared, *by], inputs.data.design
        self._data, self._inputs = inputs.data, inputs
        self._derived: dict[int, str] = {}  # the model's variables that are axes themselves
        self.axes = {name: Settings.typical(inputs, name) for name in inputs.values}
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
                    self.axes[variable.label] = Settings(levels, Factor(codes, variable.levels))
                    if len(names) == 1 and len(inputs.readers[names[0]]) == 1:
                        self._aliases[names[0]] = variable.label
            elif len(names) == 1:
                self._aliases.setdefault(variable.label, names[0])
        whole = dict(self.axes)
        for name, values in at.items():
            name = self._resolved(name)
            self.axes[name] = self.axes[name].chosen(name, values, self._is_covariate(name))
        self.set_by_user = set(map(self._resolved, at))
        named = [self._resolved(name) for name in focal]
        if len(set(named)) < len(named):
            raise OptionError(f"A variable is named twice in {listing(focal)}.")
        factors = self._factors(whole)
        self._find_nesting(factors)
        # A nested factor's level means nothing without the groups that it lies in.
        self.compared, self.by = named[: len(compared)], named[len(compared) :]
        self.by = [n for n in self._with_groups(self.by) if n not in self.compared]
        self.compared = [n for n in self._with_groups(self.compared) if n not in self.by]
        self.focal = [*self.compared, *self.by]
        self.frequencies = None if weights == "equal" else self._frequencies(factors, weights)

    @cached
    def terms(self) -> list[set[str]]:
        """The axes that each of the model's terms reads."""
        return [
            {name for piece in term.pieces for name in self._axes_of(piece.position)}
            for term in self._data.design.columns
        ]

    def _factors(self, whole: Mapping[str, Settings]) -> dict[str, Indices]:
        """For each factor, the places of its `whole` axis among the levels chosen, or -1."""
        chosen = {
            name: pd.Index(self.axes[name].levels, dtype=object).get_indexer(axis.levels)
            for name, axis in whole.items()
            if len(axis.levels) > 1 and any(name in term for term in self.terms)
        }
        # A covariate that is set to a value of the user's own is no factor.
        return {n: at for n, at in chosen.items() if (at >= 0).sum() == len(self.axes[n].levels)}

    def _find_nesting(self, factors: Mapping[str, Indices]) -> None:
        """The data's rows decide it, whichever levels were chosen."""
        codes = {name: self._codes(name) for name in factors if len(factors) > 1}
        self.nesting = nesting({n: c for n, c in codes.items() if c.min() >= 0}, self.terms)
        self._present: dict[str, pd.DataFrame] = {}
        for name, groups in self.nesting.items():
            rows = pd.DataFrame({n: codes[n] for n in (name, *groups)}).drop_duplicates()
            places = pd.DataFrame({n: factors[n][rows[n]] for n in (name, *groups)})
            self._present[name] = places[(places >= 0).all(axis=1)]

    def _frequencies(self, factors: Mapping[str, Indices], weights: str) -> Frequencies | None:
        """R's rules: a covariate that is set is not counted, and nested levels are by group."""
        nested = set(self.nesting).union(*self.nesting.values())
        free = {n for n in self.set_by_user - nested if self._is_covariate(n)}
        counted = [name for name in factors if name not in free]
        if set(counted).isdisjoint(self.averaged):
            return None
        groups = {group for name in self.averaged for group in self.nesting.get(name, ())}
        within = [n for n in self.focal if n in counted and (weights == "cells" or n in groups)]
        places = {name: np.append(factors[name], -1)[self._codes(name)] for name in counted}
        return Frequencies(places, row_weights(self._data), within)

    def _is_covariate(self, name: str) -> bool:
        return name in self._inputs.values and not self._inputs.is_categorical(name)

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
        check_variable(name, self.axes, self._aliases)
        return self._aliases[name]

    @property
    def averaged(self) -> list[str]:
        """The axes that the means are averaged over."""
        read = set().union(*self.terms)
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

    def means(
        self, focal: Mapping[str, Indices], trend: Trend | None = None
    ) -> tuple[sparse.csr_array, Floats]:
        """For each of some cells, the mean row of X and offset; or their slopes in a `trend`.

        The offset is NaN where the mean takes in a group that has no rows or no nested levels.
        """
        design, count = self._data.design, _count(focal)
        ones = sparse.csr_array(np.full((count, 1), float(not trend)))
        blocks = [(column, ones) for column in design.intercepts]
        for term in design.columns:
            part = Subdesign.of(design, [term])
            names = [name for at in part.design.variables for name in self._axes_of(at)]
            cells = self.cells(list(dict.fromkeys(names)))
            arrays = {at: self._variable(at, cells) for at in part.design.variables}
            versions = [arrays]
            if trend:  # By the product rule, each variable in turn is replaced by its derivative.
                sloped = [at for at in arrays if at in trend.readers]
                versions = [arrays | {at: self._slope(at, cells, trend)} for at in sloped]
            x = [part.spelled_out(part.encode(each, slice(0, _count(cells)))) for each in versions]
            x = x or [sparse.csr_array((_count(cells), len(term.span)))]
            blocks.append((term.span.start, self._averaged(sum(x[1:], x[0]), cells, focal)))
        blocks.sort(key=itemgetter(0))
        rows = sparse.hstack([ones[:, :0], *(block for _, block in blocks)], format="csr")
        recipe, zeros = self._data.recipe, np.zeros(count)
        values = [zeros + self._offset(offset, focal, trend) for offset in recipe.offsets]
        offsets = recipe.total_offset(values) if values else zeros
        for cells in map(self.cells, [[], *([name] for name in self.nesting)]):
            offsets[..., self._averaged(np.ones(_count(cells)), cells, focal) < 1 - 1e-9] = nan
        return rows, offsets

    def _axes_of(self, position: int) -> list[str]:
        if position in self._derived:
            return [self._derived[position]]
        return self._inputs.read_by(self._data.design.terms.variables[position])

    def _columns(self, cells: Mapping[str, Indices]) -> Changes:
        return {name: rows_of(self.axes[name].values, places) for name, places in cells.items()}

    def _evaluate(self, node: Node, label: str, cells: Mapping[str, Indices]) -> Value:
        value = self._inputs.evaluate(node, self._columns(cells))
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

    def _slope(self, position: int, cells: Mapping[str, Indices], trend: Trend) -> Any:
        design = self._data.design
        node, variable = design.terms.variables[position], design.variables[position]
        assert isinstance(variable, NumericVariable)
        derivatives = trend.slope(node, self._columns(cells))
        return variable.slopes(self._variable(position, cells), derivatives)

    def _averaged(
        self, rows: Any, cells: Mapping[str, Indices], focal: Mapping[str, Indices]
    ) -> Any:
        """From a row for each of some cells, the mean row for each focal cell."""
        if self.frequencies and not focal.keys() >= set(self.averaged):
            sizes = {name: len(self.axes[name].levels) for name in cells}
            return self.frequencies.shares(cells, focal, sizes) @ rows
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

    def _offset(
        self, offset: Node | Numeric, focal: Mapping[str, Indices], trend: Trend | None
    ) -> Floats | float:
        inputs = self._inputs
        names = [] if isinstance(offset, Numeric) else inputs.read_by(offset)
        # As in R, offset() is evaluated on the grid, but the offset argument is averaged.
        is_averaged = offset is self._data.recipe.offset and self.set_by_user.isdisjoint(names)
        if trend:
            if isinstance(offset, Numeric) or not inputs.holds(offset, trend.key):
                return 0.0
            cells = self.cells(names)
            return self._averaged(trend.slope(offset, self._columns(cells))[0], cells, focal)
        if isinstance(offset, Numeric) or is_averaged or not names:
            value = offset if isinstance(offset, Numeric) else inputs.evaluate(offset, {})
            values = array_of(value)
            return inputs.used(np.ravel(values)).mean() if values.ndim else values
        cells = self.cells(names)
        values = np.ravel(array_of(self._evaluate(offset, "The offset", cells)))
        return self._averaged(np.broadcast_to(values, _count(cells)), cells, focal)


def _check_size(names: Sequence[str], cells: int) -> None:
    if cells > MAX_CELLS:
        raise LimitError(
            f"The grid of {listing(names)} has {cells:,} cells; the limit is {MAX_CELLS:,}."
        )


def _count(cells: Mapping[str, Indices]) -> int:
    return max(map(len, cells.values()), default=1)
