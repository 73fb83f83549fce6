"""Whether the residuals' variance changes: Breusch and Pagan (1979), and Koenker (1981)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError, UnsupportedError, check_flag
from glmkit.families.family import Family
from glmkit.inference.diagnostics.rows import reweighted
from glmkit.inference.diagnostics.verdicts import Verdict, chi_square
from glmkit.results.likelihood import Likelihood
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

Squares = Callable[[Block], Floats]
_Values = Callable[[Block], tuple[Floats, Floats]]


class Explained(NamedTuple):
    """A regression of the squared residuals. The variances are means over the rows."""

    mean: float
    variance: float
    explained: float  # of that variance
    df: int


def is_continuous(family: Family) -> bool:
    """The squared residuals of counts vary more at some means than at others, even if sound."""
    return family.dispersion is None and not family.closed


def breusch_pagan(
    model: WorkingModel, likelihood: Likelihood, columns: ModelData | None, studentize: bool
) -> Verdict:
    """Against the `columns` of a design on the same rows or, with none, against the fit."""
    family = model.family
    if not is_continuous(family):
        raise UnsupportedError(
            f"The Breusch-Pagan test is for a continuous response, not the {family.name} family. "
            'For counts, use test("dispersion"), or look at the scale-location panel of plot().'
        )
    is_normal = family.variance_power == 0 and not np.isnan(likelihood.loglik)
    if not check_flag("studentize", studentize) and not is_normal:
        raise UnsupportedError(
            f"studentize=False is for normal errors, not for {likelihood.distribution}."
        )
    squares: Squares = partial(_squares, model.rows, model.dispersion)
    if columns is None or columns is model.data:
        found = against_model(model, likelihood, squares)[columns is None]
    else:
        known = model.data.source.gather(squares)
        found = _regressions(
            model, likelihood, columns, lambda b: (known[b.places], np.zeros(len(b.y)))
        )[0]
    if not found.df:
        raise DataError("The variance has no predictor to depend on. Name some in varformula.")
    if studentize and found.variance < 1e-12:
        raise DataError("The residuals are all of one size, so their squares have no variance.")
    unit = found.variance if studentize else 2 * found.mean**2
    title = f"{'Studentized ' * studentize}Breusch-Pagan test"
    return Verdict.of(
        title, "Chisq", chi_square(model.data.rows * found.explained / unit, found.df)
    )


def _squares(working: WorkingRows, dispersion: float, block: Block) -> Floats:
    return working.residuals("pearson", block) ** 2 / dispersion


def against_model(model: WorkingModel, likelihood: Likelihood, squares: Squares) -> list[Explained]:
    """The squares against the model's columns, and against its linear predictor."""
    level = model.family.link.link(np.array([model.data.source.totals.mean]))
    values = partial(_with_fit, model.rows, squares, float(np.nan_to_num(level[0], neginf=0)))
    return _regressions(model, likelihood, model.data, values)


def _with_fit(
    working: WorkingRows, squares: Squares, level: float, block: Block
) -> tuple[Floats, Floats]:
    return squares(block), working.eta(block) - level


def _regressions(
    model: WorkingModel, likelihood: Likelihood, data: ModelData, values: _Values
) -> list[Explained]:
    """Of the first of the `values` on a constant and the data's columns, and on the second."""
    if data is model.data and model.family.linear and data.recipe.weights is None:
        root, rank = model.information, int(model.rank)
    else:
        root = likelihood.structure_on(reweighted(data, None), range(data.layout.size))
        rank = root.size - len(root.dropped)
    sums = partial(_sums, replace(model.rows, layout=data.layout), values)
    rows, (moments, with_ones, with_squares) = data.rows, data.source.reduce(sums)
    means = moments[0] / rows
    spread = moments / rows - np.outer(means, means)
    pull = with_squares - means[1] * with_ones
    slopes = root.solve(pull)
    explained, df = pull @ slopes, rank - 1
    # The constant is one more column, unless the others span it.
    new = 0 if data.design.terms.intercept else rows - with_ones @ root.solve(with_ones)
    if new > 1e-8 * rows:
        explained, df = explained + (with_ones @ slopes) ** 2 / new, df + 1
    varies = spread[2, 2] > 1e-12 * moments[2, 2] / rows and df > 0
    by_fit = (spread[1, 2] ** 2 / spread[2, 2], 1) if varies else (0.0, 0)
    return [Explained(means[1], spread[1, 1], *each) for each in ((explained / rows, df), by_fit)]


def _sums(working: WorkingRows, values: _Values, block: Block) -> tuple[Floats, Floats, Floats]:
    columns = np.array([np.ones(len(block.y)), *values(block)])
    return columns @ columns.T, working.sums(block, columns[0]), working.sums(block, columns[1])
