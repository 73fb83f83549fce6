"""What lm, glm, ridge and Bayesian fits have learned."""

from collections.abc import Mapping
from dataclasses import fields, replace
from math import nan
from typing import Any, NoReturn, cast

import numpy as np
import pandas as pd

from glmkit.engine.estimate import Estimate
from glmkit.engine.firth import FirthProblem
from glmkit.engine.problem import Problem
from glmkit.immutable import immutable
from glmkit.linalg.aliasing import NullSpace
from glmkit.linalg.layout import Layout
from glmkit.linalg.root import Root
from glmkit.linalg.variance import Covariance
from glmkit.models.generalised.likelihood import Regression, ResidualDigest, Robust, SavedRegression
from glmkit.models.ridge.posterior import Posterior
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Source
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.record import Facts, Record, sparse_facts

LIMITS = ("no signal", "no noise", "separation")


def regression_facts(regression: Regression) -> Facts:
    estimate, robust = regression.estimate, regression.robust
    return {
        "family": family_facts(regression.family),
        "firth": isinstance(regression.problem, FirthProblem),
        "coefficients": estimate.coef,
        "sizes": regression.problem.layout.magnitudes,
        "covariance": _covariance_facts(regression.covariance),
        "robust": robust and _robust_facts(robust),
        "aliased": _direction_facts(estimate.aliasing),
        "separated": _direction_facts(estimate.recession),
        "deviance": estimate.deviance,
        "null_deviance": regression.null_deviance,
        "loglik": regression.loglik,
        "dispersion": regression.dispersion,
        "theta_std_error": regression.theta_error,
        "iterations": estimate.iterations,
        "converged": bool(estimate.converged),
        "on_boundary": bool(estimate.on_boundary),
        "many_peaks": bool(estimate.many_peaks),
        "residuals": _residual_facts(regression.residual_digest) if regression.is_lm else None,
    }


@immutable
class _AbsentRoot:
    """Stands for the factorised rows, which only refits and diagnostics read."""

    source: Source

    def __getattr__(self, name: str) -> NoReturn:
        # Copying and pickling probe for special methods.
        raise AttributeError(name) if name.startswith("__") else self.source.absence()


def read_regression(
    record: Record, data: ModelData, context: Mapping[str, Any], is_lm: bool
) -> Regression:
    size = data.design.size
    layout = replace(data.layout, magnitudes=record["sizes"].floats(size))
    aliasing = record["aliased"].maybe(_read_directions, size)
    problem = Problem.of(
        data.source, layout, read_family(record["family"], context), data.design.terms.intercept
    )
    if aliasing:
        problem = replace(problem, free=np.setdiff1d(problem.free, aliasing.columns))
    if record["firth"].flag():
        parts = {field.name: getattr(problem, field.name) for field in fields(problem)}
        problem = FirthProblem(**parts, model=problem)
    if len(problem.free) > data.rows:
        raise record["coefficients"].wrong("no more than the rows")
    coef = record["coefficients"].floats(size)
    estimate = Estimate(
        problem=problem,
        coef=coef,
        deviance=record["deviance"].number(),
        objective=nan,
        root=cast(Root, _AbsentRoot(data.source)),
        weights_at=coef,
        iterations=record["iterations"].count(),
        converged=record["converged"].flag(),
        on_boundary=record["on_boundary"].flag(),
        many_peaks=bool(record.get("many_peaks").maybe(Record.flag)),
        aliasing=aliasing,
        recession=record["separated"].maybe(_read_directions, size),
    )
    covariance = _read_covariance(record["covariance"], layout)
    robust = record["robust"].maybe(_read_robust, covariance, layout)
    return SavedRegression(
        data=data,
        estimate=estimate,
        is_lm=is_lm,
        robust=robust,
        theta_error=record["theta_std_error"].maybe(Record.number),
        covariance=robust.covariance if robust else covariance,
        dispersion=record["dispersion"].number(),
        null_deviance=record["null_deviance"].number(),
        loglik=record["loglik"].number(),
        residual_digest=record["residuals"].maybe(_read_residuals),
    )


def _robust_facts(robust: Robust) -> Facts:
    floor = robust.covariance.floor
    return {
        "label": robust.label,
        "caveats": robust.caveats,
        "df": robust.df,
        "floor": floor and _covariance_facts(floor),
    }


def _read_robust(record: Record, covariance: Covariance, layout: Layout) -> Robust:
    """A file without `df` was saved with the model's own, and keeps the tests that it had."""
    return Robust(
        replace(covariance, floor=record.get("floor").maybe(_read_covariance, layout)),
        record["label"].text(),
        record["caveats"].texts(),
        record.get("df").maybe(Record.count, 1),
    )


def _covariance_facts(covariance: Covariance) -> Facts:
    return {"factor": covariance.factor, "signs": covariance.signs, "diagonal": covariance.diagonal}


def _read_covariance(record: Record, layout: Layout) -> Covariance:
    factor = record["factor"].floats(None, layout.size)
    signs = record["signs"].maybe(Record.floats, len(factor))
    diagonal = record["diagonal"].floats(layout.size)
    # The diagonal part may lie only on the last coded part, which need not be what it was.
    start = layout.width - (layout.cells[-1] if layout.cells else 0)
    strays = np.flatnonzero((diagonal != 0) & (layout.picks < start))
    if not len(strays):
        return Covariance(factor, diagonal, signs)
    rows = np.zeros((len(strays), layout.size))
    rows[np.arange(len(strays)), strays] = np.sqrt(np.abs(diagonal[strays]))
    signs = np.append(np.ones(len(factor)) if signs is None else signs, np.sign(diagonal[strays]))
    diagonal[strays] = 0
    return Covariance(np.vstack([factor, rows]), diagonal, signs)


def _direction_facts(space: NullSpace | None) -> Facts | None:
    return {"columns": space.columns, "directions": sparse_facts(space.basis)} if space else None


def _read_directions(record: Record, size: int) -> NullSpace:
    columns = record["columns"].positions(size)
    return NullSpace(columns, record["directions"].sparse(len(columns), size))


def _residual_facts(digest: ResidualDigest | None) -> Facts | None:
    if digest is None:
        return None
    values = digest.values
    labels = [str(label) for label in values.index] if isinstance(values, pd.Series) else None
    return {"values": np.asarray(values), "labels": labels, "weighted": digest.weighted}


def _read_residuals(record: Record) -> ResidualDigest:
    labels = record["labels"].maybe(Record.texts)
    values = record["values"].floats(5 if labels is None else len(labels))
    shown = values if labels is None else pd.Series(values, list(labels))
    return ResidualDigest(shown, record["weighted"].flag())


def posterior_facts(posterior: Posterior) -> Facts:
    return {
        "family": family_facts(posterior.family),
        "coefficients": posterior.coef,
        "covariance": _covariance_facts(posterior.covariance),
        "penalty": posterior.penalty,
        "dispersion": posterior.dispersion,
        "free_intercept": bool(posterior.free_intercept),
        "deviance": posterior.deviance,
        "effective_df": posterior.effective_df,
        "converged": bool(posterior.converged),
        "on_boundary": bool(posterior.on_boundary),
        "many_peaks": bool(posterior.many_peaks),
        "chosen": posterior.chosen,
        "limit": posterior.limit,
        "loglik": posterior.loglik,
        "log_evidence": posterior.log_evidence,
        "rows_digest": str(posterior.observations),
    }


def read_posterior(record: Record, data: ModelData, context: Mapping[str, Any]) -> Posterior:
    return Posterior(
        family=read_family(record["family"], context),
        coef=record["coefficients"].floats(data.design.size),
        covariance=_read_covariance(record["covariance"], data.layout),
        penalty=record["penalty"].number(),
        dispersion=record["dispersion"].number(),
        free_intercept=record["free_intercept"].flag(),
        deviance=record["deviance"].number(),
        effective_df=record["effective_df"].number(),
        converged=record["converged"].flag(),
        on_boundary=record["on_boundary"].flag(),
        many_peaks=bool(record.get("many_peaks").maybe(Record.flag)),
        chosen=record["chosen"].texts(),
        limit=record["limit"].maybe(Record.choice, LIMITS),
        loglik=record["loglik"].number(),
        log_evidence=record["log_evidence"].number(),
        observations=int(record["rows_digest"].text()),
    )
