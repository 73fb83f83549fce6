"""Comparisons between separate fits."""

from collections.abc import Sequence
from itertools import pairwise
from math import isclose, nan

import numpy as np
import pandas as pd

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.inference.hypotheses.analysis import Analysis
from glmkit.inference.hypotheses.significance import Columns, Test, padded
from glmkit.report.comparisons import nested_table
from glmkit.report.table import Table
from glmkit.results.likelihood import Likelihood
from glmkit.results.restrictions import places, restriction
from glmkit.results.wald import Restriction
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block


def _same_rows(first: ModelData, second: ModelData) -> bool:
    """As far as can be told: streamed data has only its count."""
    if first.rows != second.rows or not (first.source.in_memory and second.source.in_memory):
        return first.rows == second.rows
    masks = first.used, second.used
    if masks[0] is not None and masks[1] is not None and len(masks[0]) == len(masks[1]):
        return np.array_equal(masks[0], masks[1]) and first.index.equals(second.index)
    # A frame that was filtered and numbered afresh is left to the check of the responses.
    is_renumbered = any(d.index.equals(pd.RangeIndex(d.rows)) for d in (first, second))
    return is_renumbered or first.index.equals(second.index)


def _responses(block: Block) -> Floats:
    return block.y if block.shares is None else block.shares


def _difference(lead: Analysis, first: Likelihood, second: Likelihood) -> str | None:
    one, two = first.data, second.data
    if not _same_rows(one, two):
        return (
            f"rows ({one.rows:,} and {two.rows:,} of them). Missing values are the usual cause: "
            "fit each to the rows that are complete for all"
        )
    if not (lead.is_comparable(first) and lead.is_comparable(second)):
        return f"families or links: {first.distribution} and {second.distribution}"
    if first.penalty != second.penalty:
        return f"methods: only one has {first.penalty or second.penalty}"
    a, b = one.source.totals, two.source.totals
    weights = isclose(a.weight, b.weight)
    responses = isclose(a.sum_y_squared, b.sum_y_squared) and isclose(
        a.sum_y, b.sum_y, abs_tol=1e-9 * (a.weight * a.sum_y_squared) ** 0.5
    )
    if one.source.in_memory and two.source.in_memory:
        weights, responses = (
            np.allclose(one.source.gather(part), two.source.gather(part), rtol=1e-12, atol=0)
            for part in (Block.prior_weights, _responses)
        )
    if not weights:
        return "weights"
    return None if responses else "responses, or to the rows in another order"


@np.errstate(all="ignore")
def nested(analyses: Sequence[Analysis], test: Test) -> Table:
    """Each fit against the one before it."""
    lead, fits = max(analyses, key=lambda each: each.precedence), [a.likelihood for a in analyses]
    for number, other in enumerate(fits[1:], 2):
        if difference := _difference(lead, fits[0], other):
            raise DataError(f"Models 1 and {number} were fitted with different {difference}.")
    if (own := lead.between(analyses, test)) is not None:
        return own
    largest = min(analyses, key=lambda analysis: analysis.likelihood.df_residual)
    residual_df = np.array([fit.df_residual for fit in fits], dtype=float)
    df, measure = padded(-np.diff(residual_df)), lead.measure
    if is_wald(analyses, test):
        table = {"Res.Df": residual_df + largest.repeats, "Df": df}
        table |= _wald_tests(analyses, largest, np.abs(df), test)
        measure = largest.measure
    else:
        deviances = _deviances(fits, largest.likelihood)
        falls = padded(-np.diff(deviances))
        table = dict(zip(lead.nested_columns, (residual_df, deviances, df, falls), strict=True))
        if test == "Rao" and "Deviance" in table:
            largest.check_plain('test="Rao"')
            table["Rao"] = falls = padded([_score(*pair) for pair in pairwise(fits)])
        table |= largest.deviance_tests(test, df, falls, (residual_df, deviances))
    frame = pd.DataFrame(table, [str(number + 1) for number in range(len(fits))])
    formulas = [fit.data.recipe.terms.expanded for fit in fits]
    return nested_table(frame, formulas, measure, largest.notes(frame))


def is_wald(analyses: Sequence[Analysis], test: Test) -> bool:
    return test == "Wald" or any(analysis.only_wald for analysis in analyses)


def _neighbours(fits: Sequence[Likelihood]) -> list[list[Likelihood]]:
    return [sorted(pair, key=lambda fit: fit.rank) for pair in pairwise(fits)]


def _deviances(fits: Sequence[Likelihood], largest: Likelihood) -> Floats:
    """Under a penalty, that of the largest model holds for all."""
    if not largest.penalty:
        return np.array([fit.deviance for fit in fits])
    for pair in _neighbours(fits):
        places(*pair)
    refits = largest.refits()
    return np.array([refits.fit(np.sort(places(fit, largest))).deviance for fit in fits])


def _wald_tests(analyses: Sequence[Analysis], largest: Analysis, df: Floats, test: Test) -> Columns:
    """From each model's statistic against the largest."""
    if {a.robust.label for a in analyses if a.robust} - {largest.robust and largest.robust.label}:
        raise OptionError(
            "The tests use the largest model's covariance, but a smaller model has another robust "
            "one. Call robust() on the largest model, in the same way or on it alone."
        )
    fits, large = [analysis.likelihood for analysis in analyses], largest.likelihood
    for pair in _neighbours(fits):
        if large not in pair:
            check_nested(*pair)

    own = largest.coefficients

    def restricted(small: Likelihood) -> Restriction:
        if small is large:
            return own.restriction(np.arange(large.data.design.size))
        return restriction(small, large) or own.restriction(places(small, large))

    found = {id(fit): restricted(fit) for fit in fits}
    rises = padded(np.abs(np.diff([own.restriction_test(found[id(fit)])[0] for fit in fits])))
    steps = (own.denominator(found[id(a)], found[id(b)]) for a, b in _neighbours(fits))
    return largest.wald_tests(rises, df, test, [(nan, nan), *steps])


def check_nested(small: Likelihood, large: Likelihood) -> None:
    if restriction(small, large) is None:
        places(small, large)


def _score(first: Likelihood, second: Likelihood) -> float:
    if first.rank > second.rank:
        return -_score(second, first)
    coefficients = np.zeros(len(second.coefficients.names))
    known = first.coefficients.multipliers[first.coefficients.places(range(first.data.design.size))]
    coefficients[second.coefficients.places(places(first, second))] = known
    statistic, deviance = second.score_test(coefficients)
    if not isclose(deviance, first.deviance, rel_tol=1e-6, abs_tol=1e-6):
        raise DataError("Rao's test needs models whose shared columns hold the same values.")
    return statistic
