"""What an exponentiated coefficient means, and the level that it is measured against."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from glmkit.errors import OptionError
from glmkit.families.family import Family
from glmkit.formula.collation import level_label
from glmkit.formula.design import Design
from glmkit.formula.variables import FactorVariable

_COUNTS = ("poisson", "quasipoisson", "negative binomial")


class Reference(NamedTuple):
    """The level that a factor's coefficients compare the others with."""

    level: str
    position: int  # among the factor's levels


def ratio_name(family: Family) -> str:
    """The name of exp(coefficient). A link under which it is no ratio is refused."""
    link = family.link.name
    if link == "log" and family.counts_trials:
        return "Risk ratio"
    if link == "log":
        return "Rate ratio" if family.name.lower().startswith(_COUNTS) else "Mean ratio"
    if link in ("logit", "cloglog"):
        return "Odds ratio" if link == "logit" else "Hazard ratio"
    raise OptionError(
        f"Under the {link} link, exp(coefficient) is not a ratio: that takes the logit, log or "
        "cloglog link. margins() gives effects on the response's scale under any link."
    )


def references(design: Design) -> dict[str, Reference | None]:
    """For each factor with contrasts, its reference; None if its contrasts have no such level."""
    return {
        piece.variable.label: _reference(piece.variable)
        for term in design.columns
        for piece in term.pieces
        if piece.contrasted and isinstance(piece.variable, FactorVariable)
    }


def _reference(factor: FactorVariable) -> Reference | None:
    if factor.contrasts is None:
        return Reference(level_label(factor.levels[0]), 0)
    matrix = sparse.coo_array(factor.contrasts)
    rows, columns = matrix.nonzero()
    blank = np.setdiff1d(np.arange(len(factor.levels)), rows)
    is_indicators = len(rows) == len({*rows}) == len({*columns}) == matrix.shape[1]
    if len(blank) != 1 or not is_indicators or not np.isin(matrix.data, (0, 1)).all():
        return None
    return Reference(level_label(factor.levels[blank[0]]), int(blank[0]))
