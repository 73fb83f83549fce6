"""New rows in which one or two variables vary, and the others are held at typical values."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from glmkit.arrays import Floats, Mask
from glmkit.errors import OptionError, listing, suggestion
from glmkit.formula.collation import level_label
from glmkit.formula.columns import to_series
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.formula.variables import FactorVariable
from glmkit.immutable import cached, immutable
from glmkit.inference.effects.inputs import Inputs, rows_of
from glmkit.report.numbers import round_significant
from glmkit.sources.model_data import ModelData


@immutable
class Axis:
    """A column of the data, or of a matrix in it. A factor's values are its codes."""

    name: str
    whole: Value  # the column or matrix in the rows used
    place: int | None  # within a matrix
    groups: int  # the most levels of a factor that the formula makes from it, else 0

    @property
    def values(self) -> Floats:
        """One for each row used."""
        if isinstance(self.whole, Factor):
            return self.whole.codes
        return self.whole.data if self.place is None else self.whole.data[:, self.place]

    @cached
    def is_present(self) -> Mask:
        """A row may be used though a column is missing in it, as with `is.na(x)`."""
        return self.values >= 0 if isinstance(self.whole, Factor) else np.isfinite(self.values)

    @cached
    def distinct(self) -> Floats:
        """The values that occur, in order."""
        return np.unique(self._present)

    @cached
    def is_discrete(self) -> bool:
        """Whether it has levels, as a factor does and as `cyl` does in `factor(cyl)`."""
        if isinstance(self.whole, Factor) or self.whole.kind == "logical":
            return True
        return self.groups > 0 and len(self.distinct) <= self.groups

    @cached
    def typical(self) -> float:
        """The commonest level, or the mean."""
        if self.is_discrete:
            counts = np.bincount(np.searchsorted(self.distinct, self._present))
            return float(self.distinct[counts.argmax()])
        return float(self._allowed(self._present.mean(keepdims=True))[0])

    def span(self, points: int = 200, margin: float = 0.0) -> Floats:
        """The levels, or even steps over the range and a share `margin` beyond each end."""
        if self.is_discrete:
            return self.distinct
        low, high = self._present.min(), self._present.max()
        extra = margin * (high - low)
        # A variable that is never negative may be under a log or a root.
        start = max(low - extra, low / 2) if low >= 0 else low - extra
        return self._allowed(np.linspace(start, high + extra, points))

    def few(self) -> Floats:
        """The levels, up to five distinct numbers, or else the 10th, 50th and 90th percentiles."""
        if self.is_discrete or len(self.distinct) <= 5:
            return self.distinct
        return np.unique(np.quantile(self._present, [0.1, 0.5, 0.9], method="nearest"))

    def shown(self, values: Floats) -> Any:
        """Values as an axis shows them: dates as dates, and levels as positions from zero."""
        if self.is_discrete:
            return np.where(np.isnan(values), np.nan, np.searchsorted(self.distinct, values))
        assert isinstance(self.whole, Numeric)
        if self.whole.kind == "number":
            return values
        milliseconds = values * (86_400_000 if self.whole.kind == "date" else 1000)
        return milliseconds.astype("datetime64[ms]")

    def labels(self, values: Floats) -> list[str]:
        """Values as text."""
        if isinstance(self.whole, Factor):
            return [level_label(self.whole.levels[int(code)]) for code in values]
        if self.whole.kind == "logical":
            return [level_label(bool(value)) for value in values]
        if self.whole.kind != "number":
            times = to_series(Numeric(np.append(values, self.distinct), self.whole.kind), self.name)
            # The mean of some days is no time of day.
            occurring = times.iloc[len(values) :]
            unit = "D" if occurring.equals(occurring.dt.round("D")) else "s"
            return times.iloc[: len(values)].dt.round(unit).astype(str).tolist()
        if self.is_discrete:
            return [level_label(float(value)) for value in values]
        # A hundredth of the range must show, and so must the gaps between the values.
        gaps = np.append(np.diff(np.sort(values)), np.ptp(self._present) / 100)
        return [_number_label(value, gaps.min(initial=np.inf, where=gaps > 0)) for value in values]

    @cached
    def _present(self) -> Floats:
        return self.values[self.is_present] if self.is_present.any() else self.values

    def _allowed(self, values: Floats) -> Floats:
        """Only a value that occurs is sure to give a level that the fit knows."""
        if not self.groups:
            return values
        places = np.searchsorted(self.distinct, values).clip(max=len(self.distinct) - 1)
        return self.distinct[places]


class Grid:
    """The data variables behind a model's terms and offsets.

    >>> import glmkit as gk
    >>> fit = gk.lm("mpg ~ log(wt) + factor(cyl)", gk.dataset("mtcars"))
    >>> grid = Grid(fit._data)
    >>> list(grid.axes), grid["cyl"].typical
    (['wt', 'cyl'], 8.0)
    >>> fit.predict(grid.rows({"wt": grid["wt"].span(3)})).round(1).tolist()
    [26.0, 16.5, 11.5]
    """

    def __init__(self, data: ModelData) -> None:
        inputs = Inputs.of(data)
        self._columns: dict[str, list[Axis]] = {}
        for name, value in inputs.values.items():
            readers = (data.design.variables[at] for at in inputs.readers.get(name, ()))
            counts = (len(v.levels) for v in readers if isinstance(v, FactorVariable))
            whole = value if data.used is None else rows_of(value, data.used)
            self._columns[name] = _axes(name, whole, max(counts, default=0))
        self.axes = {axis.name: axis for axes in self._columns.values() for axis in axes}
        self._offset_only = inputs.values.keys() - inputs.readers.keys()

    def __getitem__(self, name: str) -> Axis:
        if not isinstance(name, str) or name not in self.axes:
            raise OptionError(
                f"{name!r} is not a column that the model predicts from. It has "
                f"{listing(self.axes) or 'none'}.{suggestion(str(name), self.axes)}"
            )
        return self.axes[name]

    def rows(self, varied: Mapping[str, Floats]) -> dict[str, Value]:
        """`newdata` with each combination of these values; the first variable varies fastest."""
        meshes = np.meshgrid(*reversed(list(varied.values())), indexing="ij")
        return self.filled({name: m.ravel() for name, m in zip(varied, meshes[::-1], strict=True)})

    def filled(self, given: Mapping[str, Floats]) -> dict[str, Value]:
        """`newdata` with these columns, which are equally long, and the others typical."""
        count = len(next(iter(given.values())))
        rows: dict[str, Value] = {}
        for name, axes in self._columns.items():
            columns = [
                given[axis.name] if axis.name in given else np.broadcast_to(axis.typical, count)
                for axis in axes
            ]
            whole = axes[0].whole
            if isinstance(whole, Factor):
                rows[name] = replace(whole, codes=columns[0].astype(np.intp))
            else:
                data = columns[0] if whole.data.ndim == 1 else np.array(columns).T
                rows[name] = replace(whole, data=data.astype(float, copy=False))
        return rows

    def held(self, *varied: str) -> str:
        """The other variables and their typical values, in words."""
        others = [axis for name, axis in self.axes.items() if name not in varied]
        # An exposure is the unit of the predictions, so it must not be among those left unsaid.
        others.sort(key=lambda axis: axis.name not in self._offset_only)
        texts = (f"{a.name} = {a.labels(np.array([a.typical]))[0]}" for a in others)
        return f"At {listing(texts, 3)}" if others else ""


def _number_label(value: float, step: float) -> str:
    """Three digits, or more to reach the units and `step`. A year must not be grouped as 2,006."""
    if not 0 < abs(value) < 1e15:
        return f"{value:.3g}"
    last = min(0, math.floor(math.log10(min(step, 1))))
    digits = min(max(math.floor(math.log10(abs(value))) + 1 - last, 3), 15)
    return f"{round_significant(value, digits):.15g}"


def _axes(name: str, value: Value, groups: int) -> list[Axis]:
    if isinstance(value, Factor) or value.data.ndim == 1:
        return [Axis(name, value, None, groups)]
    width = value.data.shape[1]
    suffixes = [""] if width == 1 else value.names or range(1, width + 1)
    return [Axis(f"{name}{suffix}", value, at, groups) for at, suffix in enumerate(suffixes)]
