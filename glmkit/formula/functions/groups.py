"""Statistics of the training rows within each level of a factor."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from glmkit.formula.functions.arguments import Argument, Array, Site
from glmkit.formula.functions.factors import interaction, with_levels
from glmkit.formula.functions.levels import numbers_by_level, with_learned_levels
from glmkit.formula.functions.table import function
from glmkit.formula.syntax import Name, Node
from glmkit.formula.values import Factor, Numeric, Value

_PANDAS_NAMES = {name: name for name in ("mean", "median", "min", "max", "sum", "var")}
_PANDAS_NAMES |= {"sd": "std", "length": "size"}


@dataclass(frozen=True, slots=True)
class _GroupMeans:
    totals: np.ndarray  # for each level, the sum and the count

    def merge(self, other: "_GroupMeans") -> "_GroupMeans":
        return _GroupMeans(self.totals + other.totals)

    def result(self) -> list[float]:
        with np.errstate(all="ignore"):
            return (self.totals[0] / self.totals[1]).tolist()


def _by_level(site: Site, groups: Factor, x: Argument, fun: Node | None) -> Array:
    name = "mean" if fun is None else fun.name if isinstance(fun, Name) else ""
    if name not in _PANDAS_NAMES:
        raise site.error(f"FUN must be one of {', '.join(_PANDAS_NAMES)}")
    values, count = site.vector(x), len(groups.levels)
    if groups.codes.shape != values.shape:
        raise site.data_error(f"{x.label} and its groups must have the same length")

    def means() -> _GroupMeans:
        keep = (groups.codes >= 0) & ~np.isnan(values)
        sums = [np.bincount(groups.codes[keep], w, count) for w in (values[keep], None)]
        return _GroupMeans(np.array(sums))

    def others() -> list[float]:
        found = pd.Series(values).groupby(groups.codes).agg(_PANDAS_NAMES[name])
        return found.reindex(range(count)).tolist()

    if name == "mean":
        return np.array(site.learn(f"means in {site.label}", x, means))
    return np.array(site.learn_whole(x, others, "use the mean"))


@function("reorder")
def reorder(site: Site, x: Argument, by: Argument, fun: Node | None = None) -> Value:
    made = with_learned_levels(site, x, keep_unused=True)
    order = np.argsort(_by_level(site, made, by, fun), kind="stable")
    return with_levels(site, made, [made.levels[position] for position in order])


@function("ave")
def group_average(
    site: Site, x: Argument, group: Argument, *more: Argument, fun: Node | None = None
) -> Value:
    groups = interaction(site, group, *more, drop=True, sep=", ")
    return Numeric(numbers_by_level(groups, _by_level(site, groups, x, fun)))
