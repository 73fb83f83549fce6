"""What is wrong with a fit, and which call mends it.

A fault is reported only if it is both beyond chance and large enough to matter, so that a sound
model is left in peace at any size.
"""

from collections.abc import Iterator
from functools import partial
from math import inf, sqrt
from typing import NamedTuple

import numpy as np
from scipy import special

from glmkit.arrays import Floats
from glmkit.errors import BoundaryWarning, ConvergenceWarning, SeparationWarning, listing
from glmkit.formula.syntax import Call, Name, names_in
from glmkit.immutable import immutable
from glmkit.inference.collinearity import log_inflations
from glmkit.inference.fitting import concerns
from glmkit.inference.influence import Influence, LastSolve
from glmkit.inference.regression import Regression
from glmkit.sources.source import Block

CHANCE = 1e-3  # of a false alarm, for each test
MOST_DISPERSION = 1.2
MOST_INFLATION = 10.0
MOST_VARIATION = 0.25  # the standard deviation of the variance, as a share of its mean

_KINDS = {
    ConvergenceWarning: "convergence",
    SeparationWarning: "separation",
    BoundaryWarning: "boundary",
}


class Finding(NamedTuple):
    """One fault: a word or two for programs, and sentences for people."""

    kind: str
    message: str


def check(regression: Regression) -> list[Finding]:
    """The findings, gravest first."""
    estimate = regression.estimate
    found = [Finding(_KINDS[kind], text) for text, kind in concerns(regression.data, estimate)]
    found += _aliasing(regression)
    if not regression.df_residual:
        text = "The model has a coefficient for each row, so its fit cannot be checked."
        return [*found, Finding("saturated", f"{text} Drop terms with update().")]
    found += _collinearity(regression)
    is_exact = estimate.deviance < 1e-24 * regression.problem.scales.size
    # Away from an inner optimum, the residuals say nothing of the model.
    if estimate.converged and not estimate.on_boundary and not is_exact:
        dispersion, overdispersion = _overdispersion(regression)
        found += overdispersion
        found += _unequal_variance(regression)
        found += _influential_rows(regression, dispersion)
    return found


def _aliasing(regression: Regression) -> Iterator[Finding]:
    names = np.array(regression.data.design.names)[regression.estimate.aliased]
    if len(names):
        yield Finding(
            "aliasing",
            f"Aliasing: no coefficient can be estimated for {listing(names)}, because of an exact "
            "relation with other columns or an empty cell. vif() is infinite for the terms "
            "involved; drop one with update().",
        )


def _collinearity(regression: Regression) -> Iterator[Finding]:
    """Among main effects, with the terms of one variable together: x and x^2 are no fault."""
    design = regression.data.design
    groups: dict[object, tuple[str, list[int]]] = {}
    for term in (term for term in design.columns if len(term.pieces) == 1):
        node = design.terms.variables[term.pieces[0].position]
        if (
            isinstance(node, Name)
            and not hasattr(term.pieces[0].variable, "levels")
            and len(term.span) > 1
        ):
            groups |= {column: (design.names[column], [column]) for column in term.span}
        elif len(names := names_in(node)) == 1 or not _is_product(node):
            is_indexed = isinstance(node, Call) and "[" in term.label
            key = term.label if is_indexed else names
            groups.setdefault(key, (term.label, []))[1].extend(term.span)
    if len(groups) < 2 or not design.terms.intercept or regression.estimate.runaway:
        return
    labels, columns = zip(*groups.values(), strict=True)
    logs, counts = log_inflations(regression, columns)
    inflations = np.exp(logs / np.maximum(counts, 1))
    # Unrelated columns inflate each other too, when they are nearly as many as the rows.
    others = counts.sum() - 1
    by_chance = 1 / special.betaincinv(
        (regression.data.rows - 1 - others) / 2, max(others, 1) / 2, CHANCE / len(labels)
    )
    worst = [
        at for at in np.argsort(-inflations) if inflations[at] > max(MOST_INFLATION, by_chance)
    ]
    if worst:
        yield Finding(
            "collinearity",
            "Collinearity: the other predictors nearly determine "
            f"{listing(labels[at] for at in worst)}, which makes a standard error up to "
            f"{sqrt(inflations[worst[0]]):,.1f} times as large. "
            "Predictions are unharmed. See vif(); drop a term with update(), or use ridge().",
        )


def _is_product(node: object) -> bool:
    """Whether this is an interaction written by hand, as I(x * z)."""
    inner = node.args[0] if isinstance(node, Call) and node.function == "I" else None
    return isinstance(inner, Call) and inner.function == "*"


def _weights_are_frequencies(regression: Regression) -> bool:
    """Weights on whole responses count repeated rows. On rates and shares they are their sizes."""
    is_pair = getattr(regression.data.design.terms.response, "function", None) == "cbind"
    is_whole = not regression.problem.source.totals.fractions
    return regression.family.dispersion is not None and is_whole and not is_pair


def _overdispersion(regression: Regression) -> tuple[float, list[Finding]]:
    """The dispersion to judge residuals by, and the finding if it is not the family's."""
    family = regression.family
    if family.dispersion is None or regression.theta_error is not None:
        return regression.dispersion, []
    frequencies = _weights_are_frequencies(regression)
    function = partial(_dispersion_sums, LastSolve.of(regression), frequencies)
    squares, expected, variance = regression.problem.source.reduce(function)
    if not (expected > 1e-6 and variance > 0):
        return family.dispersion, []
    ratio, df = 1 + squares / expected, 2 * expected**2 / variance
    if ratio < MOST_DISPERSION or special.chdtrc(df, df * ratio) > CHANCE:
        return family.dispersion, []
    if regression.data.recipe.weights is None or not frequencies:
        # The figure that a quasi family would report.
        ratio = max(regression.pearson / regression.df_residual, MOST_DISPERSION)
    remedies = {
        "poisson": 'Refit with glm_nb() or family="quasipoisson"',
        "binomial": 'Refit with family="quasibinomial"',
    }
    message = (
        f"Overdispersion: the response varies {ratio:,.1f} times as much as the {family.name} "
        f"family allows, so the standard errors are about {sqrt(ratio):,.1f} times too small. "
        f"{remedies.get(family.name, 'Refit with glm_nb()')}, or use robust()."
    )
    return ratio, [] if regression.robust else [Finding("overdispersion", message)]


def _dispersion_sums(solve: LastSolve, frequencies: bool, block: Block) -> Floats:
    """Dean's score for extra variance, what a unit of dispersion adds to it, and its variance."""
    family = solve.kernel.family
    mu = family.link.inverse(solve.kernel.eta(solve.stored, block))
    ones = np.ones(len(mu))
    sizes = ones if frequencies else block.weighted(ones) if block.trials is None else block.trials
    repeats, rest = block.weighted(ones) / sizes, 1 - solve.leverages(block, solve.weights(block))
    # These differences are exact for variances up to quadratic, as those of counts are.
    below, variance, above = (family.variance(mu + step) for step in (-0.5, 0, 0.5))
    slope, bend, gap = above - below, 4 * (above + below - 2 * variance), block.y - mu
    noise = np.maximum(2 + bend / sizes, 0)  # zero for a single trial, which cannot overdisperse
    excess = (sizes * gap**2 - slope * gap) / variance - 1 + (1 - rest) / np.maximum(repeats, 1)
    # Rows that expect almost no events have wild residuals, and count for less.
    weights = np.where(noise > 1e-6, np.minimum(sizes * variance, 1) * repeats, 0)
    counted = weights > 1e-10
    terms = [weights * excess, weights * rest, weights**2 / repeats * noise * rest]
    return np.array([term[counted].sum() for term in terms])


def _unequal_variance(regression: Regression) -> Iterator[Finding]:
    """Koenker's test of the squared residuals: against every column, and against the fit."""
    family, root, rows = regression.family, regression.estimate.root, regression.data.rows
    if family.dispersion is not None or family.closed or regression.robust:
        return
    layout, solve = regression.problem.layout, LastSolve.of(regression)
    level = float(family.link.link(np.array([regression.problem.source.totals.mean]))[0])
    function = partial(_variance_sums, solve, regression.dispersion, np.nan_to_num(level, neginf=0))
    moments, with_squares, with_ones = regression.problem.source.reduce(function)
    means = moments[0] / rows
    spread = moments / rows - np.outer(means, means)
    pull = layout.contract(with_squares - means[1] * with_ones)
    explained = [(pull @ root.solve(pull) / rows, root.rank - regression.problem.intercept)]
    if spread[2, 2] > 1e-12 * moments[2, 2] / rows:
        explained.append((spread[1, 2] ** 2 / spread[2, 2], 1))
    for part, df in explained:
        is_large = part - df * spread[1, 1] / rows > (MOST_VARIATION * means[1]) ** 2
        if df and is_large and special.chdtrc(df, rows * part / spread[1, 1]) < CHANCE:
            yield Finding(
                "unequal variance",
                "Unequal variance: the spread of the residuals changes with the predictors, so the "
                "standard errors and intervals are off. robust() corrects them; weights= or a "
                "transformed response may fit better.",
            )
            return


def _variance_sums(
    solve: LastSolve, dispersion: float, level: float, block: Block
) -> tuple[Floats, Floats, Floats]:
    weights, x = solve.weights(block), solve.kernel.layout.view(block.x)
    rest = 1 - solve.leverages(block, weights)
    squares = np.where(rest > 0, solve.residuals("pearson", block) ** 2 / (dispersion * rest), 1)
    # Capped and damped, so that a heavy tail or one far row does not pass for a pattern.
    squares = 1 + (np.minimum(squares, 5) - 1) * rest
    columns = np.array([np.ones(x.rows), squares, solve.kernel.eta(solve.stored, block) - level])
    rooted = np.sqrt(weights)
    return columns @ columns.T, x.transposed_times(rooted * squares), x.transposed_times(rooted)


@immutable
class _Influential:
    """Finds the rows that sway the fit more than any row of a sound model would."""

    influence: Influence
    excess: float  # the dispersion found, over the one assumed
    frequencies: bool
    outlying: float  # a studentized residual that no row should reach by chance
    swaying: float  # a Cook's distance

    def __call__(self, block: Block) -> tuple[list[tuple[float, int]], list[int]]:
        hat, distance, _, studentized, _ = self.influence(block)
        repeats = (
            np.maximum(block.weights, 1) if self.frequencies and block.weights is not None else 1
        )
        distance = distance / (self.excess * repeats**2)
        size = np.abs(studentized) / np.sqrt(self.excess * repeats)
        shift = size * np.sqrt(hat / (repeats - hat))
        # A far row that agrees with the rest is no fault, unless nothing is left to check it by.
        sways = (distance > self.swaying) & ((size > 3) | (hat > 0.9))
        rows = np.flatnonzero(sways | ((size > self.outlying) & (shift > 1)))
        found = zip(distance[rows].tolist(), (block.start + rows).tolist(), strict=True)
        return list(found), (block.start + np.flatnonzero(hat == 1)).tolist()


def _influential_rows(regression: Regression, dispersion: float) -> Iterator[Finding]:
    df, tail = regression.df_residual, CHANCE / regression.data.rows
    if df < 2 or not regression.estimate.rank:
        return
    is_normal = regression.test_df == inf and dispersion == regression.dispersion
    finder = _Influential(
        Influence.of(regression),
        dispersion / regression.dispersion,
        _weights_are_frequencies(regression),
        -(special.ndtri(tail) if is_normal else special.stdtrit(df - 1, tail)),
        max(1, 50 * regression.estimate.rank / df),
    )
    swaying, exact = regression.problem.source.reduce(finder)
    if swaying:
        swaying.sort(reverse=True)
        yield Finding(
            "influential rows",
            f"Influential rows: the estimates depend heavily on "
            f"{_rows(regression, [row for _, row in swaying])}, with a Cook's distance of up to "
            f"{swaying[0][0]:,.2f}. See influence(), check the data there, and compare with a "
            "fit that leaves them out by subset=.",
        )
    if exact and regression.family.dispersion is None:
        yield Finding(
            "leverage",
            f"Leverage of 1: the fit passes through {_rows(regression, exact)} whatever the "
            "response, so some coefficient rests on a single row. Merge rare levels, or drop the "
            "term with update().",
        )


def _rows(regression: Regression, places: list[int]) -> str:
    plural = "s" * (len(places) > 1)
    if not regression.problem.source.in_memory:
        return f"{len(places):,} row{plural}"
    return f"row{plural} {listing(map(repr, regression.data.index[places].tolist()), 5)}"
