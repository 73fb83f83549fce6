"""The groups of a random or an absorbed term: one factor's levels, or combinations of several."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from glmkit.arrays import Indices, Mask
from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.syntax import Node
from glmkit.formula.values import Factor, Level
from glmkit.formula.variables import UNSEEN, level_places
from glmkit.immutable import cached, immutable


@immutable
class Grouping:
    """Only the combinations that occur count. They ascend, with the last factor varying fastest."""

    nodes: tuple[Node, ...]
    levels: tuple[Any, ...]  # each factor's, as a tuple or, where they may be millions, an array
    cells: Indices  # (factors, groups): each group's place among those
    joint: str = ":"  # between the factors' names

    @property
    def label(self) -> str:
        return self.joint.join(map(deparse, self.nodes))

    @property
    def count(self) -> int:
        return self.cells.shape[1]

    @cached
    def index(self) -> pd.Index:
        """The groups as R names them."""
        return pd.Index(self._names(list(map(Factor, self.cells, self._known))), name=self.label)

    def places(self, factors: Sequence[Factor]) -> list[Indices]:
        """For each factor, each row's place among its levels."""
        pairs = zip(factors, self._known, strict=True)
        return [f.codes if f.levels == known else level_places(f, known) for f, known in pairs]

    def codes(self, factors: Sequence[Factor]) -> Indices:
        """Each row's group; -1 if a value is missing, and UNSEEN if there is no such group."""
        places = self.places(factors)
        if len(places) == 1:
            return places[0].astype(np.intp)
        codes = self._combinations.get_indexer(self._combined(np.maximum(places, -1)))
        return np.where(np.equal(places, -1).any(axis=0), -1, np.where(codes < 0, UNSEEN, codes))

    def named(self, factors: Sequence[Factor], rows: Indices | Mask) -> list[str]:
        """The distinct groups in some rows, whether or not they are known."""
        return list(dict.fromkeys(self._names([f.holding(f.codes[rows]) for f in factors])))

    def _names(self, factors: Sequence[Factor]) -> list[str]:
        words = (np.array(list(map(level_label, f.levels)), object)[f.codes] for f in factors)
        return list(map(self.joint.join, zip(*words, strict=True)))

    @cached
    def _known(self) -> list[tuple[Level, ...]]:
        return [own if isinstance(own, tuple) else tuple(own.tolist()) for own in self.levels]

    @cached
    def _combinations(self) -> pd.MultiIndex:
        return self._combined(self.cells)

    def _combined(self, places: Indices) -> pd.MultiIndex:
        return pd.MultiIndex([range(len(own)) for own in self.levels], list(places))
