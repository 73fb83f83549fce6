"""All that a lasso has learned, and its place in a saved file."""

from functools import partial
from math import nan
from typing import NamedTuple

import numpy as np

from glmkit.arrays import Floats
from glmkit.errors import DataError
from glmkit.families.family import Family
from glmkit.linalg.layout import Layout
from glmkit.models.lasso.path import Curve, Path, settle
from glmkit.models.lasso.tracker import ElasticNet, Tracker
from glmkit.results.residuals import residuals
from glmkit.sources.model_data import ModelData
from glmkit.sources.source import Block
from glmkit.storage.families import family_facts, read_family
from glmkit.storage.record import Facts, Record, sparse_facts


class Solution(NamedTuple):
    """The fit at one penalty."""

    lambda_: float
    coef: Floats  # the engine's
    deviance: float
    dispersion: float
    converged: bool


class LassoEstimate(NamedTuple):
    model: ElasticNet
    path: Path
    solution: Solution


def solution_at(model: ElasticNet, path: Path, lambda_: float, tracker: Tracker) -> Solution:
    settle(tracker, path, lambda_)
    (coef, deviance, *_), data, family = tracker.point, model.data, model.family
    dispersion, df = family.dispersion, data.rows - int(np.count_nonzero(coef))
    if dispersion is None:
        pearson = partial(_pearson, family, data.layout, data.layout.expand(coef))
        squares = deviance if family.linear else data.source.reduce(pearson)
        dispersion = squares / df if df > 0 else nan
    return Solution(lambda_, coef, float(deviance), float(dispersion), tracker.converged)


def solution_on_path(model: ElasticNet, path: Path, lambda_: float) -> Solution:
    """For a loaded fit, which has no rows to find any other from."""
    place = int(np.abs(path.lambdas - lambda_).argmin())
    if lambda_ != (nearest := float(path.lambdas[place])):
        raise DataError(
            "A loaded fit has no training rows, so it has only the penalties of its path. The "
            f"nearest to {lambda_:g} is {nearest!r}. For others, call update(data=) first."
        )
    deviance = float(path.deviances[place])
    return Solution(lambda_, path.coef(place), deviance, model.family.dispersion or nan, True)


def _pearson(family: Family, layout: Layout, stored: Floats, block: Block) -> float:
    found = residuals(family, block, block.linear_predictor(layout, stored), "pearson")
    return float(found.dot(found))


def estimate_facts(estimate: LassoEstimate) -> Facts:
    model, path, solution = estimate
    curve = path.curve and path.curve._asdict()
    return {
        "family": family_facts(model.family),
        "penalised": model.penalised,
        "l1_ratio": model.l1_ratio,
        "scale": model.scale,
        "path": path._asdict() | {"coefs": sparse_facts(path.coefs), "curve": curve},
        **solution._asdict(),
        "since": 3,
    }


def read_estimate(record: Record, data: ModelData) -> LassoEstimate:
    size = data.design.size
    model = ElasticNet(
        data,
        read_family(record["family"]),
        record["penalised"].flags(size),
        record["l1_ratio"].number(),
        record["scale"].flag(),
    )
    solution = Solution(
        record["lambda_"].number(),
        record["coef"].floats(size),
        record["deviance"].number(),
        record["dispersion"].number(),
        record["converged"].flag(),
    )
    return LassoEstimate(model, _read_path(record["path"], size), solution)


def _read_path(record: Record, size: int) -> Path:
    lambdas = record["lambdas"].floats(None)
    return Path(
        lambdas,
        record["coefs"].sparse(len(lambdas), size),
        record["deviances"].floats(len(lambdas)),
        record["null_deviance"].number(),
        record["separated"].flags(size),
        record["is_cut"].flag(),
        record["curve"].maybe(_read_curve, len(lambdas)),
    )


def _read_curve(record: Record, length: int) -> Curve:
    means, errors = (record[name].floats(length) for name in ("means", "errors"))
    return Curve(means, errors, record["folds"].count(2))
