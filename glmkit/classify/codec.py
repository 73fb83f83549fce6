"""What the classifiers that have no kernel have learned."""

from typing import Any

import numpy as np

from glmkit.classify.linear import LinearRule
from glmkit.models.discriminant.gaussians import Fisher, Gaussians, Quadratic
from glmkit.models.linear_classifiers.perceptron import Perceptron
from glmkit.models.multinomial.likelihood import Multinomial
from glmkit.models.naive_bayes.densities import NaiveBayes, is_factor, numeric_columns
from glmkit.sources.model_data import ModelData
from glmkit.storage.archive import damaged
from glmkit.storage.record import Facts, Record


def class_count(data: ModelData) -> int:
    if (count := len(data.classes or ())) < 2:
        raise damaged("a classifier should have two or more classes")
    return count


def rule_facts(rule: LinearRule) -> Facts:
    return {
        "coefficients": rule.coef,
        "constants": rule.bias,
        "aliased": rule.aliased,
        "unknowable": None if rule.unknowable is None else rule.unknowable[0],
        "also_unknowable": None if rule.unknowable is None else rule.unknowable[1:],
    }


def read_rule(record: Record, data: ModelData) -> LinearRule:
    classes, size = class_count(data), data.design.size
    first = record["unknowable"].maybe(Record.floats, size)
    others = record.get("also_unknowable").maybe(Record.floats, None, size)
    return LinearRule(
        coef=record["coefficients"].floats(classes, size),
        bias=record["constants"].floats(classes),
        aliased=record["aliased"].flags(size),
        unknowable=None
        if first is None
        else np.vstack([first] if others is None else [first, others]),
    )


def perceptron_facts(state: Perceptron) -> Facts:
    return rule_facts(state.rule) | {"passes": state.passes, "mistakes": state.mistakes}


def read_perceptron(record: Record, data: ModelData) -> Perceptron:
    passes, mistakes = record["passes"].count(), record["mistakes"].number()
    return Perceptron(rule=read_rule(record, data), passes=passes, mistakes=mistakes)


def multinom_facts(state: Multinomial) -> Facts:
    return rule_facts(state.rule) | {
        "covariance_factor": state.factor,
        "infinite": state.infinite,
        "deviance": float(state.deviance),
        "weight": float(state.weight),
        "iterations": state.iterations,
        "converged": bool(state.converged),
    }


def read_multinom(record: Record, data: ModelData) -> Multinomial:
    shape = class_count(data) - 1, data.design.size
    return Multinomial(
        rule=read_rule(record, data),
        factor=record["covariance_factor"].floats(None, *shape),
        infinite=record["infinite"].flags(*shape),
        deviance=record["deviance"].number(),
        weight=record["weight"].number(),
        iterations=record["iterations"].count(),
        converged=record["converged"].flag(),
    )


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


def naive_bayes_facts(state: NaiveBayes) -> Facts:
    return {
        "weights": state.weights,
        "means": state.means,
        "deviations": state.deviations,
        "tables": state.tables,
    }


def read_naive_bayes(record: Record, data: ModelData) -> NaiveBayes:
    classes, numbers = class_count(data), len(numeric_columns(data.design))
    widths = [term.pieces[0].stored for term in data.design.columns if is_factor(term)]
    tables = zip(record["tables"].each(len(widths)), widths, strict=True)
    return NaiveBayes(
        weights=record["weights"].floats(classes),
        means=record["means"].floats(classes, numbers),
        deviations=record["deviations"].floats(classes, numbers),
        tables=tuple(table.floats(classes, width) for table, width in tables),
    )
