"""The coefficients whose sandwich error is too small, since they rest on one row or one cluster.

The fit leaves no residual in such a direction, so the scores show none of its variance.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from glmkit.arrays import Indices, Mask
from glmkit.errors import listing
from glmkit.results.coefficients import Coefficients
from glmkit.results.lone_columns import lone_columns
from glmkit.results.scores import Scores, row_counts
from glmkit.results.working_model import WorkingRows
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block, Source, with_groups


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
    found: Coefficients, data: ModelData, source: Source, units: Sequence[str]
) -> Coefficients:
    """For the columns and reference levels that lie within one of the blocks' `groups`."""
    for unit, is_lone in zip(units, lone_columns(data, source), strict=True):
        is_understated = np.zeros(len(found.centred), dtype=bool)
        is_understated[found.places(np.flatnonzero(is_lone))] = True
        found = naming_understated(found, is_understated, unit)
    return found


def noting_lone_codes(
    found: Coefficients, data: ModelData, codes: Mapping[str, Indices]
) -> Coefficients:
    """The same for rows in memory, from the codes of each kind of group."""
    source = with_groups(data.source, list(codes.values()))
    return noting_lone_groups(found, data, source, list(codes)) if codes else found


def _noting(found: Coefficients, caveat: str) -> Coefficients:
    assert found.robust
    return replace(found, robust=found.robust._replace(caveats=(*found.robust.caveats, caveat)))
