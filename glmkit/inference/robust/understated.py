"""The coefficients whose sandwich error is too small, since they rest on one row or one cluster.

The fit leaves no residual in such a direction, so the scores show none of its variance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats, Indices, Mask
from glmkit.errors import listing
from glmkit.formula.design import Design
from glmkit.linalg.layout import Layout
from glmkit.linalg.matrix import Matrix
from glmkit.results.coefficients import Coefficients
from glmkit.results.scores import Scores, row_counts
from glmkit.results.working_model import WorkingRows
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, ChangedSource, Source

_GOLDEN = (5**0.5 - 1) / 2  # its multiples, less their whole parts, keep far from each other
_ROUNDING = 1e-11


def naming_understated(found: Coefficients, is_understated: Mask, unit: str) -> Coefficients:
    """With a caveat that names these coefficients, or a term for several of its own."""
    is_named, design = is_understated & np.isfinite(found.std_errors), found.design
    every = found.names
    names = [every[at] for at in found.places(design.intercepts) if is_named[at]]
    for term in design.columns:
        places = (own := found.places(term.span))[is_named[own]]
        names += [term.label] if len(places) > 1 else [every[at] for at in places]
    if not names:
        return found
    return _noting(
        found,
        f"The errors of {listing(names)} are too small: an estimate that rests on one {unit} "
        "cannot show how much those differ.",
    )


def noting_exact_rows(found: Coefficients, scores: Scores) -> Coefficients:
    """For HC0 and HC1. A covariance with no floor is not singular, so no row has leverage 1."""
    if not (scores.working and found.covariance.floor):
        return found
    count = scores.data.source.reduce(partial(_exact, scores.working.rows, bool(scores.repeats)))
    if not count or np.isnan(found.std_errors[found.free]).all():
        return found
    return _noting(
        found,
        f"The fit passes through {count:,} row{'s' * (count > 1)} of leverage 1, so the errors of "
        'the coefficients that rest on such a row are too small. "HC2" and "HC3" allow for that.',
    )


def _exact(rows: WorkingRows, has_repeats: bool, block: Block) -> int:
    counts = row_counts(block) if has_repeats else 1
    return int(np.count_nonzero(rows.leverages(block, rows.weights(block)) == counts))


def noting_lone_groups(
    found: Coefficients, layout: Layout, source: Source, units: Sequence[str]
) -> Coefficients:
    """For the columns and reference levels that lie within one of the blocks' `groups`."""
    levels = _level_indicators(found.design)
    moments = source.reduce(partial(_group_moments, layout, levels))
    uses = sparse.vstack([abs(layout.to_sparse()), abs(levels) > _ROUNDING])
    for unit, (total, first, second) in zip(units, moments, strict=True):
        is_lone = total * second - first**2 < _ROUNDING * total**2
        is_understated = np.zeros(len(found.centred), dtype=bool)
        is_understated[found.places(np.flatnonzero(is_lone @ uses))] = True
        found = naming_understated(found, is_understated, unit)
    return found


def _level_indicators(design: Design) -> Floats:
    """The combinations of the model's columns that mark the levels with no stored column."""
    rows = [np.empty((0, len(design.names)))]
    for term in design.columns:
        before = [at for at in design.intercepts if at < term.span.start]
        if len(term.pieces) == 1 and term.pieces[0].contrasted and before:
            if term.cells:  # only the reference level, if the contrasts leave it one
                own = np.append(1, -np.ones(len(term.span)))[None]
            else:
                coding = term.pieces[0].sparse_map().toarray()
                own = np.linalg.pinv(np.column_stack([np.ones(len(coding)), coding])).T
            rows.append(np.zeros((len(own), len(design.names))))
            rows[-1][:, [before[-1], *term.span]] = own
    return np.vstack(rows)


def noting_lone_codes(
    found: Coefficients, data: ModelData, codes: Mapping[str, Indices]
) -> Coefficients:
    """The same for rows in memory, from the codes of each kind of group."""

    def grouped(block: Block) -> Block:
        rows = slice(block.start, block.start + len(block.y))
        return replace(block, groups=tuple(each[rows] for each in codes.values()))

    source = ChangedSource(data.source, grouped)
    return noting_lone_groups(found, data.layout, source, list(codes)) if codes else found


def _group_moments(layout: Layout, levels: Floats, block: Block) -> Floats:
    """Of a mark for each group, under the sizes of each stored column and then each level."""
    x = layout.view(block.x)
    coded = (p if p.values is None else p.holding(p.codes, abs(p.values)) for p in x.coded)
    sizes = Matrix(abs(x.dense), tuple(coded)), Matrix(x.times(layout.expand(levels)) ** 2, ())

    def sums(values: Floats) -> Floats:
        return np.concatenate([each.transposed_times(values) for each in sizes])

    marks = np.multiply(block.groups, _GOLDEN)
    marks -= np.floor(marks)
    totals = sums(np.ones(x.rows))
    return np.array([[totals, sums(way), sums(way**2)] for way in marks])


def _noting(found: Coefficients, caveat: str) -> Coefficients:
    assert found.robust
    return replace(found, robust=found.robust._replace(caveats=(*found.robust.caveats, caveat)))
