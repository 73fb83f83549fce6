"""A likelihood ratio test of each random effect."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from glmkit.errors import ConvergenceWarning, warn
from glmkit.formula.deparse import deparse
from glmkit.formula.random_terms import RandomTerm, product_of
from glmkit.formula.syntax import Number, sum_of
from glmkit.formula.terms import terms_of_side
from glmkit.formula.variables import FactorVariable
from glmkit.inference.diagnostics.verdicts import Verdict
from glmkit.inference.hypotheses.significance import boundary_p
from glmkit.inference.hypotheses.single_terms import droppable
from glmkit.models.mixed.design import Effects, learn_effects
from glmkit.models.mixed.likelihood import MixedLikelihood, Search, covariance_count
from glmkit.progress import progress
from glmkit.sources.used_rows import passes_over

_BOUNDARY = (
    "A variance of zero is on the boundary, so each p-value is the mean of the chi-square's on df "
    "and on df - 1."
)


class _Reduction(NamedTuple):
    label: str
    terms: list[RandomTerm]


def random_effect_tests(found: MixedLikelihood) -> Verdict:
    """As lmerTest's `ranova`, by the fit's own criterion.

    The mixture is Stram and Lee's (1994) for one effect, and an upper bound for several.
    """
    rows = {}
    for label, random in progress(list(_reductions(found)), "random effects"):
        minimum, df = _without(found, random)
        # Rounding must not pass for a gain, which would halve a p-value of one.
        ratio = gain if (gain := minimum - found.minimum) > 1e-6 else 0.0
        rows[label] = -minimum / 2, ratio, df, boundary_p(ratio, df) if ratio else 1.0
    columns = ["loglik", "statistic", "df", "p_value"]
    title = f"{'REML likelihood' if found.method.is_reml else 'Likelihood'} ratio tests"
    frame = pd.DataFrame(rows.values(), list(rows), columns)
    return Verdict(f"{title} of random effects", frame, [_BOUNDARY])


def _without(found: MixedLikelihood, random: list[RandomTerm]) -> tuple[float, int]:
    """The criterion of a model with these terms, and how many parameters it saves."""
    data, method, (plain, optimum, _) = found.data, found.method, found.search
    if not random:
        return method.without_effects(data, plain, optimum), covariance_count(found.terms)
    terms = learn_effects(random, passes_over(data))
    refit = Search.of(data, method, plain, terms).optimum
    if not refit.convergence.converged:
        warn("A refit did not converge, so its test is not reliable.", ConvergenceWarning)
    return refit.point.value, covariance_count(found.terms) - covariance_count(terms)


def _reductions(found: MixedLikelihood) -> Iterator[_Reduction]:
    """Without each slope that no interaction contains, or without a term that has none."""
    whole = found.data.recipe.terms.random
    for term in whole:
        side, text = terms_of_side(term.effects), f"({deparse(term.node)})"
        others = [other for other in whole if other != term]
        if not side.terms:
            yield _Reduction(text, others)
        for key in droppable(side.by_key):
            kept = (each.variables for other, each in side.by_key.items() if other != key)
            parts = [product_of([side.variables[at] for at in each]) for each in kept]
            # A factor's levels stand for the intercept, which stays when their differences go.
            has_intercept = side.intercept or _is_factor(found.terms, side.by_key[key].label)
            smaller = term._replace(
                effects=sum_of(("+", part) for part in [Number(int(has_intercept)), *parts])
            )
            is_gone = not (parts or has_intercept) or smaller in others
            yield _Reduction(
                f"{side.by_key[key].label} in {text}", others + [smaller] * (not is_gone)
            )


def _is_factor(terms: Sequence[Effects], label: str) -> bool:
    variables = (v for term in terms for v in term.design.variables.values())
    return any(isinstance(v, FactorVariable) and v.label == label for v in variables)
