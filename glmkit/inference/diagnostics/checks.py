"""What is wrong with a fit, and which call mends it.

A fault is reported only if it is both beyond chance and large enough to matter, so that a sound
model is left in peace at any size.
"""

from collections.abc import Iterator
from functools import partial
from math import prod, sqrt

import numpy as np
from scipy import special

from glmkit.arrays import Floats, Indices
from glmkit.errors import (
    BoundaryWarning,
    Concerns,
    ConvergenceWarning,
    GlmkitWarning,
    SeparationWarning,
    listing,
)
from glmkit.families.family import Family
from glmkit.formula.syntax import Call, Name, names_in
from glmkit.formula.variables import FactorVariable
from glmkit.inference.diagnostics.dispersion import dean, spread_is_fitted, weights_are_frequencies
from glmkit.inference.diagnostics.durbin_watson import Neighbours, null_moments
from glmkit.inference.diagnostics.influential import Influential, advice_to_drop, named_rows
from glmkit.inference.diagnostics.rows import series_sums
from glmkit.inference.diagnostics.variance import against_model, is_continuous
from glmkit.inference.diagnostics.zeros import Zeros, zeros
from glmkit.linalg.inflation import log_inflations
from glmkit.linalg.root import Root
from glmkit.report.findings import Finding
from glmkit.results.coefficients import Coefficients, Robust
from glmkit.results.likelihood import Likelihood
from glmkit.results.working_model import WorkingModel, WorkingRows
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block

CHANCE = 1e-3  # of a false alarm, for each test
MOST_DISPERSION = 1.2
MOST_INFLATION = 10.0
MOST_VARIATION = 0.25  # the standard deviation of the variance, as a share of its mean
MOST_ZEROS = 0.01  # beyond those expected, as a share of the rows
MOST_CORRELATION = 0.2  # of neighbouring residuals
_SORTED = 0.9  # the share of steps that go one way, in rows that count as sorted
_SPARSEST = 4  # cells to a row, in a table that lacks some

_KINDS = {
    ConvergenceWarning: "convergence",
    SeparationWarning: "separation",
    BoundaryWarning: "boundary",
    GlmkitWarning: "caution",
}


def check_estimates(coefficients: Coefficients, concerns: Concerns) -> list[Finding]:
    """What the search for the optimum met, and what any robust errors warned of."""
    caveats = coefficients.robust.caveats if coefficients.robust else ()
    concerns = [*concerns, *((caveat, GlmkitWarning) for caveat in caveats)]
    return [*(Finding(_KINDS[kind], text) for text, kind in concerns), *_aliasing(coefficients)]


def check_residuals(
    model: WorkingModel, likelihood: Likelihood, robust: Robust | None
) -> list[Finding]:
    """The findings, gravest first."""
    if not model.df_residual:
        text = "The model has a coefficient for each row, so its fit cannot be checked."
        return [Finding("saturated", f"{text} Drop terms with update().")]
    found = list(collinearity(model.data, model.coefficients, model.information))
    ending = likelihood.convergence
    # Away from an inner optimum, the residuals say nothing of the model.
    if ending.converged and not ending.on_boundary and not model.is_exact:
        dispersion = model.dispersion if spread_is_fitted(likelihood) else _dispersion(model)
        is_table = _is_table(model)
        is_plain = likelihood.penalty is None
        is_overdispersed = dispersion > model.dispersion and not robust
        if is_overdispersed:
            found.append(
                _lack_of_fit(model, is_plain) if is_table else _excess(model, dispersion, is_plain)
            )
        found += () if robust or is_table else _excess_zeros(model, likelihood, is_overdispersed)
        found += () if robust else _unequal_variance(model, likelihood)
        # A table's cells are in no order, and one that sways the fit is no error to be dropped.
        if not is_table:
            found += () if robust and robust.allows_dependence else _autocorrelation(model)
            found += _influential_rows(model, dispersion)
    return found


def _aliasing(coefficients: Coefficients) -> Iterator[Finding]:
    names = np.array(coefficients.names)[coefficients.aliased]
    if len(names):
        yield Finding(
            "aliasing",
            f"Aliasing: no coefficient can be estimated for {listing(names)}, because of an exact "
            "relation with other columns or an empty cell. The fit is sound without those "
            "columns; to choose which go, drop a term with update() or merge levels.",
        )


def collinearity(
    data: ModelData, coefficients: Coefficients, information: Root
) -> Iterator[Finding]:
    """Among main effects, with the terms of one variable together: x and x^2 are no fault."""
    design = data.design
    groups: dict[object, tuple[str, list[int]]] = {}
    pairs = zip(design.terms.terms, design.columns, strict=True)
    for part, term in ((own.part, term) for own, term in pairs if len(term.pieces) == 1):
        node = design.terms.variables[term.pieces[0].position]
        if (
            isinstance(node, Name)
            and not hasattr(term.pieces[0].variable, "levels")
            and len(term.span) > 1
        ):
            groups |= {column: (design.names[column], [column]) for column in term.span}
        elif len(names := names_in(node)) == 1 or not _is_product(node):
            is_indexed = isinstance(node, Call) and "[" in term.label
            key = term.label if is_indexed else (part, names)
            groups.setdefault(key, (term.label, []))[1].extend(term.span)
    if len(groups) < 2 or not design.terms.intercept or coefficients.recession:
        return
    labels, columns = zip(*groups.values(), strict=True)
    logs, counts = log_inflations(information, design.intercepts, columns)
    inflations = np.exp(logs / np.maximum(counts, 1))
    # Unrelated columns inflate each other too, when they are nearly as many as the rows.
    others = counts.sum() - 1
    by_chance = 1 / special.betaincinv(
        (data.rows - 1 - others) / 2, max(others, 1) / 2, CHANCE / len(labels)
    )
    worst = [
        at for at in np.argsort(-inflations) if inflations[at] > max(MOST_INFLATION, by_chance)
    ]
    remedy = "See vif(); drop a term with update(), or use ridge()."
    remedy = "Drop a term with update()." if coefficients.predictors else remedy
    if worst:
        yield Finding(
            "collinearity",
            "Collinearity: the other predictors nearly determine "
            f"{listing(labels[at] for at in worst)}, which makes a standard error up to "
            f"{sqrt(inflations[worst[0]]):,.1f} times as large. "
            f"Predictions near the data are unharmed. {remedy}",
        )


def _is_product(node: object) -> bool:
    """Whether this is an interaction written by hand, as I(x * z)."""
    inner = node.args[0] if isinstance(node, Call) and node.function == "I" else None
    return isinstance(inner, Call) and inner.function == "*"


def _is_table(model: WorkingModel) -> bool:
    """Whether the rows are counts for the cells of two or more factors, one row to a cell."""
    data, nodes = model.data, model.data.design.terms.variables
    variables = data.design.variables
    factors = {at: v for at, v in variables.items() if isinstance(v, FactorVariable)}
    classifying = {name for at in factors for name in names_in(nodes[at])}
    cells = prod(len(factor.levels) for factor in factors.values())
    if not (
        model.family.closed
        and len(factors) > 1
        and data.rows <= cells <= _SPARSEST * data.rows
        and all(classifying.issuperset(names_in(nodes[at])) for at in variables)
    ):
        return False
    source, bounds = data.grouped([nodes[at] for at in factors])
    return len(np.unique(np.concatenate(source.reduce(partial(_cells, bounds))))) == data.rows


def _cells(bounds: list[int], block: Block) -> list[Indices]:
    return [np.asarray(np.ravel_multi_index(block.groups, bounds))]


def _dispersion(model: WorkingModel) -> float:
    """The dispersion to judge residuals by: the model's, unless the data plainly has more."""
    found = dean(model)
    if not found or found.ratio < MOST_DISPERSION or found.p_value() > CHANCE:
        return model.dispersion
    ratio = found.ratio
    if model.data.recipe.weights is None or not weights_are_frequencies(model):
        # The figure that a quasi family would report.
        pearson = model.data.source.reduce(partial(_pearson, model.rows))
        ratio = max(pearson / model.df_residual, MOST_DISPERSION)
    return ratio


def _pearson(working: WorkingRows, block: Block) -> float:
    return float((working.residuals("pearson", block) ** 2).sum())


def _quasi_family(family: Family) -> str | None:
    """The name of the one with the same variance and a free dispersion."""
    if family.counts_trials:
        return "quasibinomial"
    return "quasipoisson" if family.variance_power == 1 else None


def _excess(model: WorkingModel, ratio: float, is_plain: bool) -> Finding:
    family = model.family
    # The negative binomial is for whole counts, and Firth's penalty for the plain binomial.
    takes_theta = not (family.counts_trials or model.data.source.totals.fractions)
    refits = ["glm_nb()"] * takes_theta
    if (quasi := _quasi_family(family)) and is_plain:
        refits.append(f'family="{quasi}"')
    remedy = f"refit with {' or '.join(refits)}, or use robust()" if refits else "use robust()"
    if _are_too_many(zeros(model, fits_theta=False)):
        remedy += ". For its many zeros, see also zeroinfl() and hurdle()"
    return Finding(
        "overdispersion",
        f"Overdispersion: the response varies {ratio:,.1f} times as much as the {family.name} "
        f"family allows, so the standard errors are about {sqrt(ratio):,.1f} times too small. "
        f"If no term or interaction is missing, {remedy}.",
    )


def _are_too_many(found: Zeros | None) -> bool:
    if found is None or not found.p_value() < CHANCE:
        return False
    return found.observed - found.expected > MOST_ZEROS * found.rows


def _excess_zeros(
    model: WorkingModel, likelihood: Likelihood, is_overdispersed: bool
) -> Iterator[Finding]:
    """Overdispersion makes zeros too, so it is allowed for."""
    found = zeros(model, likelihood.fits_shape, is_overdispersed)
    if found and _are_too_many(found):
        source = "overdispersion would explain" if is_overdispersed else "the model expects"
        yield Finding(
            "excess zeros",
            f"Excess zeros: {found.observed:,.0f} of the counts are zero, where {source} "
            f"{found.expected:,.0f}. If some rows could never have had a count, refit with "
            "zeroinfl(); if having any is a step of its own, with hurdle().",
        )


def _lack_of_fit(model: WorkingModel, is_plain: bool) -> Finding:
    terms, df = model.data.design.terms, model.df_residual
    quasi = _quasi_family(model.family) or "quasipoisson"
    variables = model.data.design.variables.items()
    factors = [terms.labels[at] for at, v in variables if isinstance(v, FactorVariable)]
    cells = 'resid("pearson") shows in which cells. ' * model.data.source.in_memory
    message = (
        f"Lack of fit: the table departs from the model, with a deviance of "
        f"{model.deviance:,.1f} on {df:,} degree{'s' * (df > 1)} of freedom. {cells}"
        f'If each cell is a unit of its own, such as a plot in a block, family="{quasi}" allows '
        "for their spread. In a contingency table, it means that the factors interact"
    )
    call = f':\nadd1({"~ " + " * ".join(factors)!r}, test="Chisq")'
    return Finding("lack of fit", message + (call if is_plain else "."))


def _unequal_variance(model: WorkingModel, likelihood: Likelihood) -> Iterator[Finding]:
    """The studentized Breusch-Pagan test: against every column, and against the fit."""
    if not is_continuous(model.family):
        return
    squares = partial(_damped_squares, model.rows, model.dispersion)
    for mean, variance, explained, df in against_model(model, likelihood, squares):
        # Rows that share a coefficient have residuals of like size, and count for fewer.
        unit = variance / model.df_residual
        is_large = explained - df * unit > (MOST_VARIATION * mean) ** 2
        if df and is_large and special.chdtrc(df, explained / unit) < CHANCE:
            yield Finding(
                "unequal variance",
                "Unequal variance: the spread of the residuals changes with the predictors, so the "
                "standard errors and intervals are off. robust() corrects them, though not "
                "prediction intervals; weights=, another family or a transformed response may fit "
                "better.",
            )
            return


def _damped_squares(working: WorkingRows, dispersion: float, block: Block) -> Floats:
    """Capped and damped, so that a heavy tail or one far row does not pass for a pattern."""
    rest = 1 - working.leverages(block, working.weights(block))
    squares = np.where(rest > 0, working.residuals("pearson", block) ** 2 / (dispersion * rest), 1)
    return 1 + (np.minimum(squares, 5) - 1) * rest


def _autocorrelation(model: WorkingModel) -> Iterator[Finding]:
    """The Durbin-Watson test of the Pearson residuals, in the data's order."""
    if model.coefficients.recession:
        return
    neighbours = Neighbours.of(model)
    correlation = neighbours.correlation
    # In skewed residuals, one pair of rare events can make all of a correlation.
    by_pairs = -special.ndtri(CHANCE) * sqrt(neighbours.squared_products / 3) / neighbours.squares
    if not abs(correlation) > max(MOST_CORRELATION, by_pairs) or _is_sorted(model):
        return
    # Fitting alone makes neighbours unlike, most of all where they share a coefficient.
    mean, deviation = null_moments(model)
    fall = (mean - neighbours.durbin_watson) * np.sign(correlation)
    if not (fall / 2 > MOST_CORRELATION and 2 * special.ndtr(-fall / deviation) < CHANCE):
        return
    message = (
        f"Autocorrelation: each residual has a correlation of {correlation:.2f} with the next. If "
        "the rows are in order of time or of groups, the standard errors are too "
        f"{'small' if correlation > 0 else 'large'}. Look for a missing trend, curve or group "
        "first. Otherwise give robust(cluster=) the groups"
    )
    series = ' or, for one series, use Newey-West errors:\nrobust("HAC")'
    yield Finding("autocorrelation", message + (series if model.data.source.in_memory else "."))


def _is_sorted(model: WorkingModel) -> bool:
    """Sorting rows by their response puts like residuals together, unless the fit follows suit."""
    steps, fit_steps = series_sums(model.data.source, partial(_rises_and_falls, model.rows), 1)
    return bool(((steps > _SORTED * steps.sum()) & (fit_steps < _SORTED * model.data.rows)).any())


def _rises_and_falls(working: WorkingRows, block: Block) -> tuple[Indices, ...]:
    """Of the response, and of the fit."""
    steps = np.diff(block.y), np.diff(working.eta(block))
    return tuple(np.count_nonzero([step > 0, step < 0], axis=1) for step in steps)


def _influential_rows(model: WorkingModel, dispersion: float) -> Iterator[Finding]:
    if model.df_residual < 2 or not model.rank:
        return
    frequencies = weights_are_frequencies(model)
    finder = Influential.of(model, dispersion, frequencies, CHANCE)
    swaying, exact = model.data.source.reduce(finder)
    data = model.data
    if swaying:
        swaying.sort(reverse=True)
        places = [row for _, row in swaying]
        advice = "To find them, look for large residuals and far predictors in the data."
        if data.source.in_memory:
            advice = f"See influence(), check the data there, and {advice_to_drop(data, places)}"
        yield Finding(
            "influential rows",
            f"Influential rows: the estimates depend heavily on {named_rows(data, places)}, with a "
            f"Cook's distance of up to {swaying[0][0]:,.2f}. {advice}",
        )
    if exact and model.family.dispersion is None:
        yield Finding(
            "leverage",
            f"Leverage of 1: the fit passes through {named_rows(data, exact)} whatever the "
            "response, so some coefficient rests on a single row. Merge rare levels, or drop the "
            "term with update().",
        )
