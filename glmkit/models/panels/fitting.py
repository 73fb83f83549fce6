"""From a request to an estimate: the rows to leave out, then least squares or a family's fit."""

from dataclasses import replace

import numpy as np

from glmkit.arrays import Floats
from glmkit.engine.absorbed import Observations, fit_absorbed
from glmkit.engine.estimate import estimate
from glmkit.engine.fitting import convergence_of, problem_of
from glmkit.errors import DataError, FormulaError
from glmkit.families.distributions import GAUSSIAN
from glmkit.families.family import Family
from glmkit.formula.panel_terms import PanelTerms
from glmkit.linalg.absorption import prune
from glmkit.models.panels.estimate import PanelEstimate, Solution
from glmkit.models.panels.instruments import Stages
from glmkit.models.panels.regression import Regression, project
from glmkit.models.panels.rows import Panel, columns_of, vector_of, with_fixest_names
from glmkit.results.likelihood import Convergence
from glmkit.sources.model_data import ModelData
from glmkit.sources.threads import single_threaded_blas
from glmkit.toolbox.call import Request
from glmkit.toolbox.mean_fit import response_kind


def fit_least_squares(request: Request) -> tuple[PanelEstimate, Stages | None]:
    second, first = _stage_requests(request)
    data = second.encode("numbers", passes=1)
    with data.source.just_read():
        return _least_squares(data, first)


def _stage_requests(request: Request) -> tuple[Request, Request | None]:
    """For the regressors and for any first stage, each with the contrasts of its own factors."""
    terms = request.terms
    assert isinstance(terms, PanelTerms)
    if not terms.endogenous:
        return request, None
    first = terms.first_stage(terms.response, terms.variables + terms.offsets)

    def of(own: PanelTerms, other: PanelTerms) -> Request:
        foreign = set().union(*other.by_key).difference(*own.by_key)
        given = (request.contrasts or {}).items()
        contrasts = {name: contrast for name, contrast in given if name not in foreign}
        return replace(request, terms=own, contrasts=contrasts or None)

    return of(terms, first), of(first, terms)


def _least_squares(data: ModelData, first: Request | None) -> tuple[PanelEstimate, Stages | None]:
    problem_of(data, GAUSSIAN)  # for its checks of the response
    panel = Panel.of(with_fixest_names(data) if first else data)
    if panel.absorption:
        panel = panel.without(singletons=prune(panel.absorption.factors).singletons)
    weights, stages = vector_of(panel.data, "weights"), None
    with single_threaded_blas():
        # The projection comes first, so that its scratch space is free again for the columns.
        projection = panel.projection(weights)
        left = project(projection, columns_of(panel.data, with_response=True), with_response=True)
        if first:
            encoded = panel.beside(first.encode("numbers"))
            stages = Stages.of(panel.data, encoded, left[:-1], weights, projection)
        ending = Convergence(1, not projection or projection.converged)
        del projection
        found = (
            stages.second(left[:-1], left[-1])
            if stages
            else Regression.of(left[:-1], left[-1], weights)
        )
        return _linear_estimate(panel, found, ending), stages


def first_stages(main: PanelEstimate, stages: Stages) -> dict[str, PanelEstimate]:
    found = {}
    for stage, (name, fit) in enumerate(zip(stages.names, stages.fits, strict=True)):
        data, centre = stages.own_data(stage)
        if centre:
            fit = Regression.of(fit.x, fit.y + centre * fit.x[0], fit.weights)
        panel = replace(main.solution.panel, data=data)
        found[name] = replace(
            _linear_estimate(panel, fit, main.convergence), exact_df=main.exact_df
        )
    return found


def _linear_estimate(panel: Panel, found: Regression, ending: Convergence) -> PanelEstimate:
    eta = vector_of(panel.data, "y")
    eta -= found.residuals
    solution = Solution(panel, found, eta)
    return PanelEstimate.of(GAUSSIAN, solution, found.deviance, ending)


def fit_family(request: Request, family: Family) -> PanelEstimate:
    terms = request.terms
    assert isinstance(terms, PanelTerms)
    if terms.endogenous:
        raise FormulaError("Instruments are for feols(): two-stage least squares is linear.")
    panel = Panel.of(request.encode(response_kind(family), passes=1))
    problem, data = problem_of(panel.data, family), panel.data
    y, weights, offset = (vector_of(data, name) for name in ("y", "weights", "offset"))
    if not panel.absorption:
        plain = estimate(problem)
        if plain.recession:
            raise DataError(
                "The predictors fit some responses exactly, so some estimates are infinite. With "
                "no effects to absorb, use glm(), which says which, and robust(cluster=)."
            )
        eta = data.source.gather(
            lambda b: b.linear_predictor(data.layout, problem.stored(plain.coef))
        )
        _, scores, working = family.terms(y, eta)
        prior = np.ones(len(y)) if weights is None else weights
        working = prior if working is None else working * prior
        found = _at_optimum(columns_of(data), plain.coef, scores * prior, working)
        solution = Solution(panel, found, eta)
        return PanelEstimate.of(family, solution, plain.deviance, convergence_of(plain))
    with single_threaded_blas():
        rows = Observations(y, columns_of(data), panel.absorption, weights, offset)
        fit = fit_absorbed(family, rows)
        projection, coef = fit.within.projection, np.zeros(len(rows.x))
        coef[fit.columns] = fit.coefficients
        # Aliased columns are projected too, to learn which combinations can be estimated.
        x = fit.within.x if len(fit.columns) == len(coef) else project(projection, fit.rows.x)
        found = _at_optimum(x, coef, fit.scores, projection.weights)
    panel = panel.without(singletons=fit.singletons, constant=fit.constant, separated=fit.separated)
    flags = fit.converged, fit.on_boundary, fit.many_peaks
    ending = Convergence(fit.iterations, *map(bool, flags))
    return PanelEstimate.of(family, Solution(panel, found, fit.eta), fit.deviance, ending)


def _at_optimum(x: Floats, coef: Floats, scores: Floats, weights: Floats | None) -> Regression:
    """The regression that has these coefficients, and the working residuals."""
    if weights is not None:
        scores = np.divide(scores, weights, out=np.zeros(len(scores)), where=weights > 0)
    return replace(Regression.of(x, coef @ x, weights), residuals=scores)
