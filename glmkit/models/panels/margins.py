"""Marginal effects, with the absorbed effects held."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from glmkit.errors import OptionError, listing
from glmkit.formula.syntax import names_in
from glmkit.report.table import Table
from glmkit.toolbox import effects

if TYPE_CHECKING:
    from glmkit.models.panels.base import PanelFit

_NO_ERRORS = (
    "There are no errors, because these depend on the absorbed effects, which have none. "
    "bootstrap(cluster=, statistic=) gives them."
)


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
    bare = copy(fit)
    bare._coefficients = replace(fit._coefficients, find_covariance=None, robust=None)
    found = effects.margins(bare, variables, by, at, None, comparison, level)
    frame, heading = found.to_frame(), found._caption.partition(",")[0]
    return Table(frame, heading=heading, notes=[_NO_ERRORS], digits=4, shown=frame[["estimate"]])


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
