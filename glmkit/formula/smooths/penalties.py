"""A design's smooths as a model sees them: each with its columns and its diagonal penalties."""

from math import isnan

import numpy as np

from glmkit.arrays import Floats
from glmkit.formula.design import Design
from glmkit.formula.smooths.terms import Smoother
from glmkit.formula.syntax import Node
from glmkit.formula.values import Level
from glmkit.immutable import immutable


@immutable
class Smooth:
    """A smooth term or, if its `by` is a factor, the part of it for one level."""

    label: str
    span: range
    term: int  # its place among the design's terms
    level: Level | None
    smoother: Smoother

    @property
    def shapes(self) -> Floats:
        """The diagonal of each penalty, scaled as mgcv scales it."""
        return self.smoother.shapes * np.ones(len(self.span))

    @property
    def sp(self) -> tuple[float | None, ...]:
        """Each penalty's strength, if the formula fixes it."""
        return tuple(None if isnan(value) else value for value in self.smoother.sp)

    @property
    def variables(self) -> tuple[Node, ...]:
        return self.smoother.call.variables

    @property
    def by(self) -> Node | None:
        return self.smoother.call.by

    @property
    def is_random(self) -> bool:
        return self.smoother.basis is None

    @property
    def ranges(self) -> Floats:
        """As (variables, 2), in the training rows. A random effect has none."""
        return self.smoother.basis.ranges if self.smoother.basis else np.empty((0, 2))

    def columns(self, points: Floats) -> Floats:
        """As (columns, rows) at some (variables, rows), where `by` is one."""
        assert self.smoother.basis
        return self.smoother.basis(np.asarray(points, dtype=float))


def smooths_of(design: Design) -> list[Smooth]:
    smooths = []
    for at, term in enumerate(design.columns):
        if term.smoother:
            levels = term.smoother.levels(term.pieces)
            width = len(term.span) // len(levels)
            for start, (label, level) in zip(term.span[::width], levels.items(), strict=True):
                smooths.append(Smooth(label, range(start, start + width), at, level, term.smoother))
    return smooths
