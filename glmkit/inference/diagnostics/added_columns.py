"""Tests of columns that the model lacks: powers (Ramsey, 1969) and lagged residuals.

They are added to the last weighted least-squares solve. For an lm that is the refit, and for a
glm it is the score test.
"""

from collections.abc import Callable
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from glmkit.arrays import Floats, Indices
from glmkit.errors import DataError, LimitError, OptionError, check_choice, check_whole
from glmkit.formula.variables import NumericVariable
from glmkit.inference.diagnostics.durbin_watson import null_moments
from glmkit.inference.diagnostics.rows import Sums, series_sums
from glmkit.inference.diagnostics.verdicts import Verdict, chi_square, f_ratio
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.source import Block

MAX_LAGS = 500
MAX_POWER = 10
# In standard deviations. At these, a test at 5% rejects a tenth and a third of sound models.
_SLIGHT_BIAS, _GROSS_BIAS = 0.5, 1.5

# From a block and the roots of its working weights, to columns that those have multiplied.
_Columns = Callable[[Block, Floats], Floats]


class _Fall(NamedTuple):
    """What the columns take from the sum of squared Pearson residuals."""

    explained: float
    df: int
    squares: float
    df_residual: float  # before the columns are added

    def f_test(self) -> dict[str, float]:
        if self.df >= self.df_residual:
            raise DataError(f"The test adds {self.df:,} columns, which leaves no residual.")
        rest = self.squares - self.explained, self.df_residual - self.df
        return f_ratio(self.explained, self.df, *rest)


def _fall(model: WorkingModel, columns: _Columns, reach: int = 0) -> _Fall:
    """The second pass takes the model out of the columns row by row, which keeps their digits."""
    source, working = model.data.source, model.rows
    sums, lengths = series_sums(source, partial(_with_model, working, columns), reach)
    slopes = np.array([model.information.solve(each) for each in sums])
    (products,) = series_sums(source, partial(_beyond_model, working, columns, slopes), reach)
    new = np.flatnonzero(products.diagonal()[:-1] > 1e-14 * lengths)
    scales = products.diagonal()[new] ** -0.5
    values, vectors = np.linalg.eigh(products[np.ix_(new, new)] * np.outer(scales, scales))
    pulls, kept = products[new, -1] * scales @ vectors, values > 1e-12
    if not kept.any():
        raise DataError("The model already spans the columns that this test would add.")
    explained = float((pulls[kept] ** 2 / values[kept]).sum())
    return _Fall(explained, int(kept.sum()), products[-1, -1], model.df_residual)


def _with_model(working: WorkingRows, columns: _Columns, block: Block) -> Sums:
    rooted = np.sqrt(working.weights(block))
    added = columns(block, rooted)
    return np.array([working.sums(block, rooted * each) for each in added]), np.vecdot(added, added)


def _beyond_model(working: WorkingRows, columns: _Columns, slopes: Floats, block: Block) -> Sums:
    rooted = np.sqrt(working.weights(block))
    new = columns(block, rooted) - rooted * working.times(block, slopes)
    stacked = np.vstack([new, working.residuals("pearson", block)])
    return (stacked @ stacked.T,)


def breusch_godfrey(model: WorkingModel, order: int, type: str) -> Verdict:
    """Of the Pearson residuals against their lags, which are zero before the first row."""
    check_choice("type", type, ("Chisq", "F"))
    if (order := check_whole("order", order)) > MAX_LAGS:
        raise LimitError(f"order is limited to {MAX_LAGS:,}, not {order:,}.")
    if order >= model.df_residual:
        raise DataError(f"order must be below the {model.df_residual:,} residual df, not {order}.")
    fall = _fall(model, partial(_lags, model.rows, order), order)
    statistic = model.data.rows * fall.explained / fall.squares
    columns = fall.f_test() if type == "F" else chi_square(statistic, fall.df)
    # The test takes the Durbin-Watson statistic of independent errors to be about 2.
    mean, deviation = null_moments(model)
    bias = abs(mean - 2) / deviation
    columns |= {"p_value": np.nan} if bias > _GROSS_BIAS else {}
    title = f"Breusch-Godfrey test of autocorrelation up to order {order}"
    note = (
        f"{'There is no p-value' if bias > _GROSS_BIAS else 'The p-value tends to be too small'}: "
        f"fitting alone gives neighbouring residuals a correlation of about {1 - mean / 2:.2f}. "
    )
    instead = 'test("durbin-watson")' if model.family.linear else "check()"
    notes = [f"{note}{instead} allows for that."] if bias > _SLIGHT_BIAS else []
    return Verdict.of(title, type, columns).noting(*notes)


def _lags(working: WorkingRows, order: int, block: Block, _: Floats) -> Floats:
    padded = np.append(np.zeros(order), working.residuals("pearson", block)[:-1])
    return np.array([padded[start : start + len(block.y)] for start in range(order)])


def reset(model: WorkingModel, power: Any, type: str) -> Verdict:
    """Of powers of the linear predictor, or of each numeric main effect."""
    check_choice("type", type, ("fitted", "regressor"))
    given = power if np.iterable(power) and not isinstance(power, str) else [power]
    powers = sorted({check_whole("power", each, 2) for each in given})
    if not powers or powers[-1] > MAX_POWER:
        raise OptionError(f"power must hold numbers from 2 to {MAX_POWER}, not {power!r}.")
    data, working = model.data, model.rows
    if type == "fitted":
        bases, named = partial(_fit, working), "the linear predictor"
    else:
        bases, named = partial(_regressors, working, _numeric_columns(model)), "each regressor"
    means, sizes = data.source.reduce(partial(_moments, bases)) / data.rows
    # Centring keeps digits, and changes nothing if the model has all the lower powers.
    has_offset = type == "fitted" and data.source.totals.offset_range != (0, 0)
    is_free = data.design.terms.intercept and not has_offset and powers[-1] == len(powers) + 1
    scaled = partial(_powers, bases, means * is_free, np.where(sizes > 0, sizes, 1), powers)
    fall = _fall(model, scaled)
    title = f"RESET test of {named} to the power {', '.join(map(str, powers))}"
    if model.family.dispersion is None:
        return Verdict.of(title, "F", fall.f_test())
    return Verdict.of(title, "Chisq", chi_square(fall.explained / model.dispersion, fall.df))


def _numeric_columns(model: WorkingModel) -> Indices:
    terms = (term for term in model.data.design.columns if len(term.pieces) == 1)
    spans = [term.span for term in terms if isinstance(term.pieces[0].variable, NumericVariable)]
    if not spans:
        raise DataError('type="regressor" needs a numeric main effect, and the model has none.')
    return np.concatenate(spans)


def _fit(working: WorkingRows, block: Block) -> Floats:
    return working.eta(block)[None]


def _regressors(working: WorkingRows, columns: Indices, block: Block) -> Floats:
    layout = working.layout
    centre = 0 if layout.centre is None else layout.centre[columns, None]
    return layout.view(block.x).dense[layout.picks[columns]] + centre


def _moments(bases: Callable[[Block], Floats], block: Block) -> Floats:
    values = bases(block)
    return np.array([values.sum(axis=1), np.abs(values).sum(axis=1)])


def _powers(
    bases: Callable[[Block], Floats],
    centres: Floats,
    sizes: Floats,
    powers: list[int],
    block: Block,
    rooted: Floats,
) -> Floats:
    values = (bases(block) - centres[:, None]) / sizes[:, None]
    raised = list(accumulate([values] * powers[-1], np.multiply))
    return rooted * np.vstack([raised[power - 1] for power in powers])
