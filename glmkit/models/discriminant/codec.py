"""What a discriminant analysis has learned."""

from typing import Any

from glmkit.classify.codec import class_count, read_rule, rule_facts
from glmkit.models.discriminant.gaussians import Fisher, Gaussians, Quadratic
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record


def _normal_facts(state: Gaussians) -> Facts:
    return {"prior": state.prior, "means": state.means, "covariances": state.covariances}


def _predictor_count(data: ModelData) -> int:
    return data.design.size - data.design.terms.intercept


def _read_normals(record: Record, data: ModelData, covariances: int) -> dict[str, Any]:
    classes, predictors = class_count(data), _predictor_count(data)
    return {
        "prior": record["prior"].floats(classes),
        "means": record["means"].floats(classes, predictors),
        "covariances": record["covariances"].floats(covariances, predictors, predictors),
    }


def lda_facts(state: Fisher) -> Facts:
    directions = {"scaling": state.scaling, "separations": state.separations}
    flat = {"collinear": list(state.collinear), "separated": state.separated}
    return _normal_facts(state) | rule_facts(state.rule) | directions | flat


def read_lda(record: Record, data: ModelData) -> Fisher:
    separations = record["separations"].floats(None)
    return Fisher(
        **_read_normals(record, data, 1),
        rule=read_rule(record, data),
        scaling=record["scaling"].floats(_predictor_count(data), len(separations)),
        separations=separations,
        collinear=record["collinear"].texts(),
        separated=record["separated"].flag(),
    )


def qda_facts(state: Quadratic) -> Facts:
    scores = {"whiteners": state.whiteners, "centres": state.centres, "constants": state.constants}
    return _normal_facts(state) | scores


def read_qda(record: Record, data: ModelData) -> Quadratic:
    classes, predictors = class_count(data), _predictor_count(data)
    return Quadratic(
        **_read_normals(record, data, classes),
        whiteners=record["whiteners"].floats(classes, predictors, data.design.size),
        centres=record["centres"].floats(classes, predictors),
        constants=record["constants"].floats(classes),
    )
