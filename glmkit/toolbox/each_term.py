"""A fit, one term at a time: predictions, partial residuals, influence and pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from glmkit.errors import (
    InputTypeError,
    LimitError,
    OptionError,
    UnsupportedError,
    as_typed,
    check_choice,
    check_flag,
    check_level,
    listing,
)
from glmkit.formula.design import Design
from glmkit.formula.pieces import Columns
from glmkit.inference.diagnostics import influence
from glmkit.inference.diagnostics.term_panels import across, added_panel, term_panels
from glmkit.inference.diagnostics.term_values import TermValues, term_columns, term_quantiles
from glmkit.inference.effects.inputs import Inputs
from glmkit.report.plots import canvas
from glmkit.report.plots import terms as pictures
from glmkit.report.plots.diagnostics import draw_panel
from glmkit.results.coefficients import Coefficients
from glmkit.results.working_model import WorkingModel
from glmkit.toolbox.predictions import predicted
from glmkit.toolbox.scopes import TermScope, own_terms
from glmkit.toolbox.support import Part

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from glmkit.toolbox.fit import Fit
    from glmkit.toolbox.mean_fit import MeanFit

MAX_PANELS = 24


def _terms(fit: Fit, scope: TermScope | None = None) -> Sequence[Columns]:
    design = fit._data.design
    by_key = dict(zip(design.terms.by_key, design.columns, strict=True))
    terms = design.columns if scope is None else [by_key[key] for key in own_terms(fit, scope)]
    if not terms:
        raise OptionError(f"There is no term to show of {fit.formula}.")
    return [part for term in terms for part in _parts(design, term)]


def _parts(design: Design, term: Columns) -> list[Columns]:
    """A smooth term goes by mgcv's label, and has a part for each level of its `by`."""
    if not term.smoother:
        return [term]
    from glmkit.formula.smooths.penalties import smooths_of

    smooths = [smooth for smooth in smooths_of(design) if design.columns[smooth.term] is term]
    return [replace(term, label=smooth.label, span=smooth.span) for smooth in smooths]


def predict_terms(
    fit: Fit,
    found: Coefficients,
    newdata: Any,
    interval: str | None,
    level: float,
    se_fit: bool,
    **options: Any,
) -> Any:
    """A column for each term; with errors or an interval, such columns under each part's name.

    The `options` are those of `predict` for new rows.
    """
    check_choice("interval", interval, (None, "confidence"))
    level, se_fit, terms = check_level(level), check_flag("se_fit", se_fit), _terms(fit)
    values = TermValues.of(fit._data, found, fit._saved_means)
    columns = pd.Index([term.label for term in terms])
    errors = values.errors(terms, found) if interval or se_fit else []
    if errors:
        parts = ["fit", *["lwr", "upr"] * bool(interval), *["se_fit"] * se_fit]
        columns = pd.MultiIndex.from_product([parts, columns])
    multiples = term_quantiles(found, terms, level) if interval else None
    function = partial(term_columns, values, terms, errors, multiples, se_fit)
    frame = fit._predicted(newdata, function, columns, **options)
    if isinstance(frame, pd.DataFrame):
        frame.attrs["constant"] = values.constant
    return frame


def partial_residuals(fit: MeanFit) -> pd.DataFrame:
    """Each term plus the working residuals."""
    if Part.COVARIANCE not in fit._PARTS:
        raise UnsupportedError(
            f"A fit of {fit._call.function.__name__} is no sum of terms, so it has no partial "
            "residuals. plot_effect() shows what a variable does."
        )
    terms, values = _terms(fit), TermValues.of(fit._data, fit._coefficients)
    frame = fit._predicted(None, partial(values, terms), [term.label for term in terms])
    frame += fit.resid("working").to_numpy()[:, None]
    frame.attrs["constant"] = values.constant
    return frame


def dfbetas(fit: Fit, parm: str | Sequence[str] | None) -> pd.DataFrame:
    aliased = fit._coefficients.aliased
    places = np.arange(len(aliased)) if parm is None else fit._places(parm)
    places = places[~aliased[places]]
    model = fit._working
    return predicted(model.data, None, influence.dfbetas(model, places), fit._names[places])


def _as_observed(fit: Fit) -> WorkingModel:
    """A picture shows the real responses, where an M-estimate works with bounded ones."""
    return replace(fit._working, data=fit._data)


def plot_terms(fit: Fit, scope: TermScope | None, residuals: bool, level: float) -> Figure:
    residuals, level = check_flag("residuals", residuals), check_level(level)
    terms, inputs = _terms(fit, scope), Inputs.of(fit._data)
    if (count := sum(len(term.pieces) == 1 for term in terms)) > MAX_PANELS:
        raise LimitError(
            f"At most {MAX_PANELS} terms are drawn, not {count:,}. Name some in terms."
        )
    drawn = [(term, along) for term in terms if (along := across(inputs, term))]
    shown = [term for term, _ in drawn]
    left_out = listing((term.label for term in terms if term not in shown), 3)
    if not drawn or (left_out and scope is not None):
        raise OptionError(
            f"There is no one variable to draw {left_out} against. Use plot_effect(variable, by=) "
            "or plot_added(term)."
        )
    robust = f", {fit._robust.label}" if fit._robust else ""
    notes = [fit._terms.text, f"{100 * level:g}% intervals{robust}"]
    notes[1] += f"; not drawn: {left_out}" * bool(left_out)
    with np.errstate(all="ignore"):
        panels = term_panels(_as_observed(fit), fit._coefficients, drawn, level, residuals)
        return pictures.plot_terms(panels, len(drawn), notes)


def plot_added(fit: Fit, term: str, ax: Axes | None) -> Axes:
    if not isinstance(term, str):
        raise InputTypeError(f"term must name one term or coefficient, not {as_typed(term)}.")
    places = fit._places(term)
    if fit._data.design.terms.intercept and not places[0]:
        raise OptionError("The intercept is no variable to add. Name a term.")
    with np.errstate(all="ignore"):
        panel = added_panel(_as_observed(fit), fit._likelihood, term, places)
    ax = canvas.axes(ax)
    draw_panel(ax, panel, fit._data.index)
    return ax
