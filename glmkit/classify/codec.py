"""What several classifiers save."""

import numpy as np

from glmkit.classify.linear import LinearRule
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
    coef, bias = record["coefficients"].floats(classes, size), record["constants"].floats(classes)
    directions = [part for part in (first, others) if part is not None]
    unknowable = None if first is None else np.vstack(directions)
    return LinearRule(coef, bias, record["aliased"].flags(size), unknowable)
