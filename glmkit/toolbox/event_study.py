"""The coefficients of one call of `i()`, along its levels and beside its reference."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from glmkit.formula.collation import level_label
from glmkit.formula.deparse import deparse
from glmkit.formula.functions.indicators import references_key
from glmkit.formula.syntax import is_indicators
from glmkit.formula.values import Level
from glmkit.formula.variables import FactorVariable
from glmkit.sources.model_data import ModelData


class EventStudy(NamedTuple):
    name: str  # of the periods
    periods: list[Level]
    coefficients: list[str | None]  # for each period; None at a reference

    @staticmethod
    def of(data: ModelData, labels: Mapping[str, str]) -> EventStudy | None:
        """If the coefficients with these labels are one term's, and stand for a period each."""
        design = data.design
        for term in design.columns:
            (piece, *others), names = term.pieces, design.names[term.span.start : term.span.stop]
            node = design.terms.variables[piece.position]
            if others or not is_indicators(node) or not labels.keys() <= set(names):
                continue
            name = deparse(node.args[0])
            if isinstance(piece.variable, FactorVariable):
                levels = piece.variable.levels
                references = levels[: piece.contrasted and piece.contrasts is None]
            else:
                levels = data.learned.get(f"used levels of {name}", ())
                references = data.learned.get(references_key(deparse(node)), ())
            found: dict[Level, str | None] = {}
            for level in levels:
                stem = f"{name}::{level_label(level)}"
                own = [n for n in labels if f"{n.removeprefix('fit_')}:".startswith(f"{stem}:")]
                if own or level in references:
                    found[level] = own[0] if own else None
            if set(filter(None, found.values())) == labels.keys():
                return EventStudy(name, list(found), list(found.values()))
        return None
