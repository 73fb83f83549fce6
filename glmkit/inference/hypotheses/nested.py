"""Comparisons between separate fits."""

from collections.abc import Sequence
from itertools import pairwise
from math import isclose

import numpy as np
import pandas as pd
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import DataError, OptionError
from glmkit.inference.hypotheses.anova import Test, default_test, deviance_tests
from glmkit.inference.hypotheses.restrictions import places, restriction
from glmkit.inference.hypotheses.significance import chi_square_p, padded, wald_columns
from glmkit.inference.hypotheses.submodels import (
    Submodels,
    check_plain_likelihood,
    is_firth,
    score_test,
)
from glmkit.models.generalised.likelihood import Regression
from glmkit.results.wald import restriction_test, wald_test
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


def _weights(block: Block) -> Floats:
    return block.weighted(np.ones(len(block.y)))


def _difference(first: Regression, second: Regression) -> str | None:
    one, two = first.data, second.data
    if not _same_rows(one, two):
        return (
            f"rows ({one.rows:,} and {two.rows:,} of them). Missing values are the usual cause: "
            "fit each to the rows that are complete for all"
        )
    kinds = [
        "negative binomial, theta estimated" if r.theta_error is not None else r.family.r_call
        for r in (first, second)
    ]
    are_counts = all(is_poisson(r) or r.theta_error is not None for r in (first, second))
    if kinds[0] != kinds[1] and not are_counts:
        return f"families or links: {kinds[0]} and {kinds[1]}"
    if first.family.link.name != second.family.link.name:
        return f"families or links: {first.family.link.name} and {second.family.link.name}"
    if is_firth(first) != is_firth(second):
        return "methods: only one is Firth's"
    a, b = one.source.totals, two.source.totals
    weights = isclose(a.weight, b.weight)
    responses = isclose(a.sum_y_squared, b.sum_y_squared) and isclose(
        a.sum_y, b.sum_y, abs_tol=1e-9 * (a.weight * a.sum_y_squared) ** 0.5
    )
    if one.source.in_memory and two.source.in_memory:
        weights, responses = (
            np.allclose(one.source.gather(part), two.source.gather(part), rtol=1e-12, atol=0)
            for part in (_weights, lambda block: block.y)
        )
    if not weights:
        return "weights"
    return None if responses else "responses, or to the rows in another order"


def check_comparable(fits: Sequence[Regression]) -> None:
    """Refuse fits whose likelihoods are not of the same data."""
    for number, other in enumerate(fits[1:], 2):
        if difference := _difference(fits[0], other):
            raise DataError(f"Models 1 and {number} were fitted with different {difference}.")


@np.errstate(all="ignore")
def nested(fits: Sequence[Regression], test: Test) -> pd.DataFrame:
    """Each fit against the one before it."""
    largest = min(fits, key=lambda fit: fit.df_residual)
    is_wald = test == "Wald" or any(fit.robust for fit in fits)
    if is_wald and {f.robust.label for f in fits if f.robust} - {_covariance_label(largest)}:
        raise OptionError(
            "The tests use the largest model's covariance, but a smaller model has another robust "
            "one. Call robust() on the largest model, in the same way or on it alone."
        )
    residual_df = np.array([fit.df_residual for fit in fits], dtype=float)
    deviances = np.array([fit.estimate.deviance for fit in fits])
    pairs = [sorted(pair, key=lambda fit: fit.estimate.rank) for pair in pairwise(fits)]
    if is_wald:
        for pair in pairs:
            if largest not in pair:
                _check_nested(*pair)
        deviances = np.array([_wald_statistic(fit, largest) for fit in fits])
    elif is_firth(largest):
        models = Submodels(largest)
        for pair in pairs:
            places(*pair)
        deviances = np.array([models.fit(np.sort(places(f, largest))).deviance for f in fits])
    df, falls = padded(-np.diff(residual_df)), padded(-np.diff(deviances))
    index = [str(number + 1) for number in range(len(fits))]
    if is_wald:
        tests = wald_columns(largest, np.abs(falls), np.abs(df), test)
        return pd.DataFrame({"Res.Df": residual_df, "Df": df} | tests, index)

    is_lm = all(fit.is_lm for fit in fits)
    names = (
        ("Res.Df", "RSS", "Df", "Sum of Sq")
        if is_lm
        else ("Resid. Df", "Resid. Dev", "Df", "Deviance")
    )
    table = dict(zip(names, (residual_df, deviances, df, falls), strict=True))
    if test == "Rao" and not is_lm:
        check_plain_likelihood(largest, 'test="Rao"')
        table["Rao"] = falls = padded([_score(*pair) for pair in pairwise(fits)])
    test = default_test(largest, test)
    table |= deviance_tests(largest, test, df, falls, (residual_df, deviances))
    return pd.DataFrame(table, index)


def _covariance_label(fit: Regression) -> str | None:
    return fit.robust.label if fit.robust else None


def _wald_statistic(small: Regression, large: Regression) -> float:
    if small is large:
        return 0.0
    if found := restriction(small, large):
        return restriction_test(large.estimate, large.covariance, found)[0]
    return wald_test(large.estimate, large.covariance, places(small, large))[0]


def _check_nested(small: Regression, large: Regression) -> None:
    if restriction(small, large) is None:
        places(small, large)


def _score(first: Regression, second: Regression) -> float:
    if first.estimate.rank > second.estimate.rank:
        return -_score(second, first)
    coefficients = np.zeros(second.data.design.size)
    coefficients[places(first, second)] = first.estimate.coefficients
    statistic, deviance = score_test(second.problem, coefficients)
    if not isclose(deviance, first.estimate.deviance, rel_tol=1e-6, abs_tol=1e-6):
        raise DataError("Rao's test needs models whose shared columns hold the same values.")
    return statistic


def is_poisson(fit: Regression) -> bool:
    """Whether it is the limit of a negative binomial fit, and not itself such a fit."""
    return fit.family.name == "poisson" and fit.theta_error is None


def theta_ratios(fits: Sequence[Regression]) -> pd.DataFrame:
    """MASS's likelihood ratio tests, smallest model first, each with its own theta.

    A Poisson fit has theta at the end of its range. Against it, the ratio is an equal mixture of
    chi-squares with and without theta's degree of freedom (Self and Liang, 1987).
    """
    fits = sorted(fits, key=lambda fit: (not is_poisson(fit), fit.estimate.rank))
    residual_df = np.array([fit.df_residual for fit in fits])
    twice = np.array([2 * fit.loglik for fit in fits])
    df, ratios = padded(np.diff([fit.parameters for fit in fits])), padded(np.diff(twice))
    p_values = chi_square_p(ratios, df)
    if first := sum(map(is_poisson, fits)):
        _check_nested(fits[first - 1], fits[first])
        ratios[first] = max(ratios[first], 0)
        without = special.chdtrc(df[first] - 1, ratios[first]) if df[first] > 1 else 0
        p_values[first] = (special.chdtrc(df[first], ratios[first]) + without) / 2
    table = {
        "Model": [fit.data.recipe.terms.expanded.partition(" ~ ")[2] for fit in fits],
        "theta": [fit.family.parameter or np.inf for fit in fits],
        "Resid. df": residual_df,
        "   2 x log-lik.": twice,
        "Test": ["", *(f"{number} vs {number + 1}" for number in range(1, len(fits)))],
        "   df": df,
        "LR stat.": ratios,
        "Pr(Chi)": p_values,
    }
    return pd.DataFrame(table, [str(number + 1) for number in range(len(fits))])
