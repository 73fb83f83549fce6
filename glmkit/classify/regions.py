"""The plane on which a classifier's decisions are shown."""

from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import OptionError
from glmkit.inference.effects.grid import Axis, Grid

_STEPS = 240


class Side(NamedTuple):
    """One axis of the plane."""

    name: str
    values: Floats  # of the variable, at each step
    steps: Any  # where those are drawn
    points: Any  # where the training rows are drawn
    levels: list[str]  # at 0, 1, ...; none if the variable is continuous

    @staticmethod
    def of(axis: Axis) -> "Side":
        points = axis.shown(axis.values)
        if not axis.is_discrete:
            values = axis.span(_STEPS, margin=0.05)
            return Side(axis.name, values, axis.shown(values), points, [])
        return Side.of_levels(axis.name, axis.distinct, points, axis.labels(axis.distinct))

    @staticmethod
    def of_levels(name: str, values: Floats, points: Floats, levels: list[str]) -> "Side":
        """Each level is a band of unit width, drawn from its two edges."""
        edges = (np.arange(len(levels))[:, None] + [-0.499, 0.499]).ravel()
        return Side(name, np.repeat(values, 2), edges, points, levels)


def chosen_sides(grid: Grid, x: str | None, y: str | None) -> list[Side]:
    """The variables asked for, then the first numeric ones, then factors: two if there are two."""
    given = {name: grid[name] for name in (x, y) if name is not None}
    if x is not None and x == y:
        raise OptionError(f"x and y must be two variables, but both are {x!r}.")
    spare = (axis for name, axis in grid.axes.items() if name not in given)
    ranked = iter(sorted(spare, key=lambda axis: axis.is_discrete))
    axes = [next(ranked, None) if name is None else given[name] for name in (x, y)]
    if not any(axes):
        raise OptionError("The model has no predictor to plot its decisions against.")
    return [Side.of(axis) for axis in axes if axis]
