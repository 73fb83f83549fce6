"""Marginal effects, with errors that allow for the absorbed effects' own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from math import nan
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import sparse

from glmkit.arrays import Floats
from glmkit.errors import OptionError, listing
from glmkit.formula.syntax import names_in
from glmkit.linalg.aliasing import NEGLIGIBLE
from glmkit.models.panels.covariances import Clusters, Sandwich, nested_in
from glmkit.models.panels.effects import source_beside
from glmkit.models.panels.estimate import PanelEstimate
from glmkit.models.panels.rows import columns_of
from glmkit.report.table import Table
from glmkit.toolbox import effects
from glmkit.toolbox.covariances import CovarianceRequest

if TYPE_CHECKING:
    from glmkit.models.panels.base import PanelFit

_MOST_CELLS = 50_000_000  # margins times rows, since each error takes a solve for the effects
_TOLERANCE = 1e-8
_UNMOVED = 1e-6  # as a share of a margin
_OPEN = "NA marks margins that depend on a coefficient which was removed for collinearity."


def panel_margins(
    fit: PanelFit, variables: Any, by: Any, at: Any, newdata: Any, comparison: str, level: float
) -> Table:
    variables = _free_variables(fit, variables, at)
    if not fit._likelihood.groupings or (fit.family.linear and comparison != "ratio"):
        return effects.margins(fit, variables, by, at, newdata, comparison, level)
    if newdata is not None:
        raise OptionError(
            "These margins depend on the absorbed effects, so they are for the fit's own rows. "
            "Use by=, or predict()."
        )
    asked, found = fit._sandwich or CovarianceRequest(), fit._likelihood

    def table_of(each: PanelFit) -> Table:
        return effects.margins(each, variables, by, at, None, comparison, level)

    held, *moved = _equivalents(fit)
    table = table_of(held)
    frame, most = table.to_frame(), max(_MOST_CELLS // found.data.rows, 10)
    is_open = np.zeros(len(frame), dtype=bool)
    for other in moved:
        estimates = table_of(other).to_frame()["estimate"]
        is_open |= ~np.isclose(estimates, frame["estimate"], _UNMOVED, 0)
    notes = [_OPEN] if frame["estimate"][is_open].notna().any() else []
    if asked.vcov:
        reason = "the covariance that was given says nothing of the absorbed effects"
    elif len(frame) > most:
        reason = f"on these rows they are limited to {most:,} margins at a time"
    else:
        held._error_with_effects = _delta_method(found, asked)
        table = table_of(held)
        frame, notes = table.to_frame(), [*notes, *table._notes]
        frame.iloc[is_open] = nan
        shown = frame[table._shown.columns]
        return Table(frame, heading=table._heading, notes=notes, digits=4, shown=shown)
    frame.iloc[is_open] = frame.iloc[:, 1:] = nan
    heading = table._caption.partition(",")[0]
    notes.append(f"There are no errors, because {reason}.")
    return Table(frame, heading=heading, notes=notes, digits=4, shown=frame[["estimate"]])


def _equivalents(fit: PanelFit) -> Iterator[PanelFit]:
    """The fit with its aliased slopes at zero and then, if it has any, at other values.

    The effects make up for those in each row, so the slopes alone do not show what is determined.
    A margin is determined if it is the same in both.
    """
    own, held = fit._coefficients, copy(fit)
    held._coefficients = replace(own, aliasing=None)
    yield held
    if own.aliasing:
        mix, moved = own.aliasing.generic_direction(own.magnitudes), copy(fit)
        mix[np.abs(mix * own.magnitudes) < NEGLIGIBLE] = 0
        slopes = moved._coefficients = replace(held._coefficients, centred=own.centred + mix)
        moved._data = replace(fit._data, source=source_beside(fit._likelihood, slopes))
        yield moved


def nesting_notes(found: PanelEstimate, asked: CovarianceRequest | None) -> list[str]:
    ways = [Clusters.of(found, *way) for way in asked.ways] if asked and asked.type != "HAC" else []
    note = (
        "Some effects are nested in the clusters, where their scores cancel, so the errors lack "
        "their share. bootstrap(statistic=) has it."
    )
    return [note] if nested_in(found, ways) else []


def _delta_method(
    found: PanelEstimate, asked: CovarianceRequest
) -> Callable[[Floats, Floats], float]:
    """As for the fit with dummies, by each row's influence through the effects and the slopes."""
    panel, within, _ = found.solution
    projection, columns = panel.projection(within.weights), columns_of(found.data)
    sandwich = Sandwich.of(found, asked) if asked.type else None
    assert projection

    def error(gradient: Floats, by_row: Floats) -> float:
        influence = projection.newton_step(by_row, _TOLERANCE, 0.0)
        gradient = found.slopes.centring.centred_rows(sparse.csr_array(gradient[None])).toarray()[0]
        # A change in the slopes moves the effects too, which undo part of it.
        influence += within.root.solve(gradient - columns @ within.weighted(influence)) @ within.x
        if not projection.converged:
            return nan
        if sandwich:
            variance = sandwich.variance(influence, within.scores)
            return variance**0.5 if variance >= 0 else nan  # as several ways can make it
        return float(np.sqrt(found.scale * influence @ within.weighted(influence)))

    return error


def _free_variables(fit: PanelFit, variables: Any, at: Any) -> Any:
    """A column that an absorbed term reads cannot vary, so by default it is left out."""
    terms, context = fit._likelihood.terms, fit._data.recipe.context
    held = {name for node in terms.absorbed_variables for name in names_in(node)}
    read = dict.fromkeys(name for at in terms.in_terms for name in names_in(terms.variables[at]))
    if variables is None and held & read.keys():
        table = fit._data.data
        columns = [name for name in read if (name in table if table else name not in context)]
        variables = [name for name in columns if name not in held] or columns
    named = [*np.ravel(variables).tolist(), *(at if isinstance(at, dict) else ())]
    if moved := [name for name in held if name in named]:
        raise OptionError(
            f"The absorbed effects depend on {listing(moved)}, and are held as they are. To vary "
            "it, write its terms before the |."
        )
    return variables
