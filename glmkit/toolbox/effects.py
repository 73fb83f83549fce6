"""The arguments of `margins` and `emmeans`, and the table that effects are shown in."""

from __future__ import annotations

from collections.abc import Container, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.errors import InputTypeError, OptionError, as_typed, check_choice, check_level
from glmkit.formula.deparse import deparse
from glmkit.formula.frames import Data
from glmkit.formula.syntax import Call, Name, Node, Number, parse
from glmkit.inference.effects import adjustments, contrasts, reference_grid
from glmkit.inference.effects import emmeans as marginal_means
from glmkit.inference.effects import margins as marginal_effects
from glmkit.report.table import Table
from glmkit.results.predictive import LinearPredictive
from glmkit.toolbox.estimate_tables import presentation

if TYPE_CHECKING:
    from glmkit.toolbox.fit import Fit


def margins(
    fit: Fit, variables: Any, by: Any, at: Any, newdata: Any, comparison: str, level: float
) -> Table:
    check_choice("comparison", comparison, ("difference", "ratio"))
    names = [] if variables is None else [variables] if isinstance(variables, str) else variables
    if not (np.iterable(names) and all(isinstance(name, str) for name in names)):
        raise InputTypeError(f"variables must be a name or a list of names, not {variables!r}.")
    new = None if newdata is None else Data(newdata)
    columns = new or fit._data.data or ()
    asked = marginal_effects.Question(
        variables=list(names),
        by=[] if by is None else _names(by, columns),
        at=_checked_at(at),
        newdata=new,
        as_ratios=comparison == "ratio",
        level=check_level(level),
    )
    with np.errstate(all="ignore"):
        frame, notes = marginal_effects.margins(fit._predictive, asked)
    heading = "Ratios of mean predictions" if asked.as_ratios else "Average marginal effects"
    return _table(fit, frame, heading, level, notes)


def emmeans(
    fit: Fit,
    term: Any,
    pairwise: bool,
    by: Any,
    at: Any,
    type: str | None,
    contrast: Any,
    ref: Any,
    adjust: str | None,
    weights: str,
    trend: Any,
    level: float,
) -> Table:
    check_choice("type", type, (None, "link", "response"))
    check_choice("adjust", adjust, (None, *adjustments.METHODS))
    check_choice("weights", weights, reference_grid.WEIGHTS)
    if not isinstance(trend, str | None):
        raise InputTypeError(f"trend must be the name of a variable, not {as_typed(trend)}.")
    model, columns = fit._predictive, fit._data.table
    assert isinstance(model, LinearPredictive)
    # As in R, "pairwise ~ a" names the contrast too.
    left, tilde, right = term.partition("~") if isinstance(term, str) else ("", "", "")
    if tilde and left.strip() in contrasts.KINDS:
        if pairwise or contrast is not None:
            raise OptionError(f"{term!r} names a contrast already. Give only one.")
        term, contrast = right, left.strip()
    compared, within = _sides(term, columns)
    within += [] if by is None else _names(by, columns)
    is_latent = model.is_latent and model.data.response_label not in (*compared, *within)
    asked = marginal_means.Question(
        compared=compared,
        by=within,
        at=_checked_at(at),
        weights=weights,
        trend=trend,
        on_response_scale=type == "response" if type else not (model.family or is_latent),
        contrast=_checked_contrast(contrast, pairwise, ref),
        ref=ref,
        adjust=adjust,
        level=check_level(level),
    )
    with np.errstate(all="ignore"):
        frame, notes = marginal_means.emmeans(model, asked)
    what = "marginal means" if trend is None else f"slopes in {trend}"
    heading = f"Estimated {what}"
    if asked.contrast:
        heading = "Pairwise comparisons" if asked.contrast in contrasts.ALL_PAIRS else "Contrasts"
        heading += f" of {what}" * (trend is not None)
    return _table(fit, frame, heading, level, notes)


def _table(fit: Fit, frame: pd.DataFrame, heading: str, level: float, notes: list[str]) -> Table:
    model, notes = fit._predictive, [*notes, *fit._effect_notes]
    if not isinstance(model, LinearPredictive):
        return Table(frame, heading=heading, notes=notes, digits=4, shown=frame[["estimate"]])
    if model.coefficients.is_posterior and not (model.family and model.family.linear):
        notes.append("Estimates are at the posterior's mode, not averages over it.")
    return Table(frame, **presentation(fit, frame, heading, level, notes))


def _checked_at(at: Any) -> Mapping[str, Any]:
    if not isinstance(at, Mapping | None):
        raise InputTypeError(f"at must be a dict of variables and their values, not {at!r}.")
    return at or {}


def _checked_contrast(contrast: Any, pairwise: bool, ref: Any) -> Any:
    if isinstance(pairwise, str | Mapping):
        raise OptionError(f"Name the contrast, as in contrast={as_typed(pairwise)}.")
    check_choice("pairwise", pairwise, (False, True))
    if not (isinstance(contrast, Mapping) and contrast):
        if not isinstance(contrast, str | None):
            raise InputTypeError(
                'contrast must be a name such as "pairwise", or a dict of names and weights such '
                f'as {{"low": [1, -0.5, -0.5]}}, not {as_typed(contrast)}.'
            )
        check_choice("contrast", contrast, (None, *contrasts.KINDS))
    if pairwise and contrast is not None:
        raise OptionError('pairwise=True is short for contrast="pairwise". Give only one of them.')
    if ref is not None and contrast != "trt.vs.ctrl":
        raise OptionError('ref= names the control of contrast="trt.vs.ctrl".')
    return "pairwise" if pairwise else contrast


def _sides(given: Any, columns: Container[str]) -> tuple[list[str], list[str]]:
    """The variables before and after the bar, in a list or in text such as "a * b | c"."""
    if isinstance(given, list | tuple):
        parts = [_sides(each, columns) for each in given]
        return [n for part in parts for n in part[0]], [n for part in parts for n in part[1]]
    if not isinstance(given, str):
        raise InputTypeError(f"term and by take the names of variables, not {as_typed(given)}.")
    if given in columns:
        return [given], []
    node = parse(given.strip().removeprefix("~"))
    if isinstance(node, Call) and node.function == "|":
        return _operands(node.args[0]), _operands(node.args[1])
    return _operands(node), []


def _names(by: Any, columns: Container[str]) -> list[str]:
    names, after_bar = _sides(by, columns)
    if after_bar:
        raise OptionError(f"by takes no bar, as {by!r} has. Write a condition inside I().")
    return names


def _operands(node: Node) -> list[str]:
    if isinstance(node, Call) and node.function in ("+", "*", ":", "("):
        return [name for argument in node.args for name in _operands(argument)]
    if node == Number(1):
        return []
    return [node.name if isinstance(node, Name) else deparse(node)]
