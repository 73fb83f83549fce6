"""The numbers in the pictures of single terms: partial residuals, and added variables."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError
from glmkit.formula.collation import level_label
from glmkit.formula.pieces import Columns
from glmkit.formula.values import Numeric
from glmkit.formula.variables import FactorVariable
from glmkit.inference.diagnostics.lowess import lowess
from glmkit.inference.diagnostics.panels import greatest_rows
from glmkit.inference.diagnostics.rows import reweighted
from glmkit.inference.diagnostics.term_values import TermValues, term_quantiles
from glmkit.inference.effects.grid import Axis
from glmkit.inference.effects.inputs import Inputs
from glmkit.report.plots.curves import Curve, Observations
from glmkit.report.plots.diagnostics import Panel
from glmkit.report.plots.terms import TermPanel
from glmkit.results.coefficients import Coefficients
from glmkit.results.likelihood import Likelihood
from glmkit.results.working_model import WorkingModel

_STEPS = 500  # along a curve


class Across(NamedTuple):
    """What a term is drawn against."""

    name: str
    values: Floats  # for each row used
    levels: list[str] | None = None
    axis: Axis | None = None

    def shown(self, values: Floats) -> Any:
        return self.axis.shown(values) if self.axis else values


def across(inputs: Inputs, term: Columns) -> Across | None:
    """Its levels, the one number that it is made from, or its one column; None if it has none."""
    if len(term.pieces) > 1:
        return None
    at, variable = term.pieces[0].position, term.pieces[0].variable
    if isinstance(variable, FactorVariable):
        levels = list(map(level_label, variable.levels))
        return Across(term.label, inputs.used(inputs.variable(at, {})), levels)
    names = inputs.read_by(inputs.data.design.terms.variables[at])
    raw = inputs.values[names[0]] if len(names) == 1 else None
    if isinstance(raw, Numeric) and raw.data.ndim == 1 and raw.kind != "logical":
        return Across(names[0], inputs.used(raw.data), axis=Axis(names[0], raw, None, 0))
    if len(term.span) == 1:
        return Across(term.label, inputs.used(inputs.variable(at, {}))[0])
    return None


def term_panels(
    model: WorkingModel,
    found: Coefficients,
    drawn: Sequence[tuple[Columns, Across]],
    level: float,
    with_residuals: bool,
) -> Iterator[TermPanel]:
    """A curve goes through rows of the data, so any term can be drawn as it was fitted."""
    values, block = TermValues.of(model.data, found), model.data.source.whole()
    residuals = model.rows.residuals("working", block)
    errors = values.errors([term for term, _ in drawn], found)
    for (term, along), error in zip(drawn, errors, strict=True):
        x, fit = along.values, values([term], block)[0]
        rows = _one_to_a_step(x, len(along.levels) - 1 if along.levels else _STEPS)
        half = term_quantiles(found, [term], level).item() * error(block.take(rows))
        curve = Curve(fit[rows], *(fit[rows] + np.outer([-1, 1], half)))
        points, smooth = Observations(along.shown(x), fit + residuals), None
        if with_residuals and not along.levels:
            # Smoothing the residuals alone leaves the term's own bends in the line.
            anchors, heights = lowess(x, residuals, 0)
            if len(anchors) > 2:
                smooth = fit[rows] + np.interp(x[rows], anchors, heights)
        yield TermPanel(
            term.label,
            along.name,
            along.shown(x[rows]),
            curve,
            points if with_residuals else None,
            smooth,
            along.levels,
        )


def _one_to_a_step(x: Floats, steps: int) -> Indices:
    """Rows in order of x: the two ends, and one near each of some even steps between them."""
    rows = np.flatnonzero(np.isfinite(x))
    x = x[rows].astype(float)
    chosen = np.full(steps + 1, -1)
    chosen[np.rint((x - x.min()) / (np.ptp(x) or 1) * steps).astype(np.intp)] = rows
    chosen[[0, -1]] = rows[[x.argmin(), x.argmax()]]
    return chosen[chosen >= 0]


def added_panel(model: WorkingModel, likelihood: Likelihood, name: str, places: Indices) -> Panel:
    """The working response against some columns, with the other columns taken out of both.

    One column is drawn in its own units, so that the slope is its coefficient. Several are drawn
    as their share of the fit (Sall, 1990), so that the slope is one.
    """
    found, working, data = model.coefficients, model.rows, model.data
    if found.aliased[places].all() or found.infinite[places].any():
        raise DataError(f"{name} has no finite estimate, and so no slope to draw. See check().")
    is_single, others = len(places) == 1, np.setdiff1d(found.free, places)
    factors = np.zeros(len(found.centred))
    factors[places] = 1 if is_single else found.centred[places]
    if len(others):
        root = likelihood.structure_on(reweighted(data, working.weights), others)
        sums = data.source.reduce(
            lambda b: working.sums(b, working.weights(b) * working.times(b, factors))
        )
        factors -= root.solve(sums)
    x = data.source.gather(lambda block: working.times(block, factors))
    residuals = data.source.gather(partial(working.residuals, "working"))
    slope = float(found.values[places[0]]) if is_single else 1.0
    pearson = data.source.gather(partial(working.residuals, "pearson"))
    response = data.response_label if model.family.linear else "Working response"
    return Panel(
        f"Added variable: slope {slope:.4g}" if is_single else "Added term: slope 1",
        f"{name}{'' if is_single else ', as fitted'} | others",
        f"{response} | others",
        x,
        slope * x + residuals,
        np.union1d(greatest_rows(pearson, 2), greatest_rows(x, 2)),
        line=(0, slope),
        is_fit=True,
    )
