"""Keeping a fit's view of its columns fixed, whatever the caller later does to the frame."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from glmkit.arrays import NO_INDICES, Floats, Indices, Mask
from glmkit.formula.design import Design
from glmkit.formula.evaluate import Scope
from glmkit.formula.values import Factor, Numeric, Value
from glmkit.linalg.layout import Layout
from glmkit.sources.source import Source


@dataclass(slots=True)
class _Copy:
    value: Value

    def __call__(self) -> Value:
        return self.value


@dataclass(slots=True)
class _Whole:
    """Numbers that name groups, in half the memory."""

    numbers: Indices
    empty: Numeric

    @staticmethod
    @np.errstate(invalid="ignore")
    def of(value: Numeric) -> "_Whole | None":
        numbers = value.data.astype(np.int32)
        if not numbers.ndim or (numbers != value.data).any():
            return None
        return _Whole(numbers, value.holding(value.data[NO_INDICES]))

    def __call__(self) -> Numeric:
        return self.empty.holding(self.numbers.astype(float))


@dataclass(slots=True)
class _FromBlocks:
    """A column that the blocks already hold as it is. A second copy would double the memory."""

    source: Source
    layout: Layout
    span: range
    used: Mask | None
    others: Numeric  # its unused rows

    def __call__(self) -> Numeric:
        stored = self.layout.picks[self.span]
        columns: Floats = self.source.gather(lambda block: block.x.dense[stored])
        if self.layout.centre is not None:
            columns += self.layout.centre[self.span, None]
        data = columns[0] if self.others.data.ndim == 1 else columns.T
        if self.used is not None:
            kept, data = data, np.empty((len(self.used), *data.shape[1:]))
            data[self.used], data[~self.used] = kept, self.others.data
        return self.others.holding(data)


def isolate(
    scope: Scope, design: Design, layout: Layout, source: Source | None, used: Mask | None
) -> None:
    """Pin each column that was read to a private copy, which may be the `source`'s."""
    terms, alone = design.terms, design.terms.main_effects
    beside = set(terms.labels).difference(terms.labels[at] for at in terms.in_terms)
    unused = NO_INDICES if used is None else np.flatnonzero(~used)
    pins: dict[str, Callable[[], Value]] = {}
    for name, value in scope.columns.items():
        if isinstance(value, Factor):
            pins[name] = _Copy(value.holding(value.codes.copy()))
        elif source and name in alone and value.kind != "logical":
            others = value.holding(value.data[unused])
            pins[name] = _FromBlocks(source, layout, design.columns[alone[name]].span, used, others)
        elif name in beside and (whole := _Whole.of(value)):
            pins[name] = whole
        else:
            pins[name] = _Copy(value.holding(value.data.copy()))
    scope.data.detach(pins)
