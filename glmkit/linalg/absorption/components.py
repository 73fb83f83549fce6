"""The connected components of two factors, whose levels are joined by the rows that they share."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices
from glmkit.linalg.absorption.factors import Absorbed


class Components(NamedTuple):
    """In each, a constant can move from one factor's intercepts to the other's."""

    first: Indices  # each level's component, or -1 if it has no rows
    second: Indices
    references: Indices  # the second factor's level in each component's first row

    @classmethod
    def of(cls, first: Absorbed, second: Absorbed) -> "Components":
        from scipy.sparse.csgraph import connected_components

        # It is enough to join each level of the second factor to one partner of the first's.
        partners = np.full(first.count, -1, dtype=second.codes.dtype)
        partners[first.codes] = second.codes
        ends = partners.take(first.codes)
        moved = np.flatnonzero(ends != second.codes)
        edges = np.ones(len(moved), dtype=bool), (ends[moved], second.codes[moved])
        graph = sparse.coo_array(edges, (second.count, second.count))
        if second.count**2 < len(moved):
            graph = sparse.coo_array(graph.toarray())
        count, labels = connected_components(graph, directed=False)
        firsts = np.full(count, rows := len(ends))
        np.minimum.at(firsts, labels.take(second.codes), np.arange(rows))
        is_used = firsts < rows
        references = second.codes[firsts[is_used]]
        labels = np.where(is_used, np.cumsum(is_used) - 1, -1)[labels]
        return cls(np.where(partners < 0, -1, labels[partners]), labels, references)

    def shift(self, first: Floats, second: Floats) -> None:
        """Make the references' intercepts zero, in place, and leave each row's sum as it is."""
        amounts = np.append(second[self.references], 0.0)
        first += amounts[self.first]
        second -= amounts[self.second]
