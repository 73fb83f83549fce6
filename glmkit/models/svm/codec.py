"""What a support vector machine has learned."""

import pandas as pd

from glmkit.classify.codec import class_count
from glmkit.formula.deparse import deparse
from glmkit.kernel_methods.codec import expansion_facts, read_expansion
from glmkit.kernel_methods.space import Space
from glmkit.models.svm.machines import Machines
from glmkit.sources.model_data import ModelData
from glmkit.sources.text import TextData
from glmkit.storage.labels import label_facts, read_labels
from glmkit.storage.record import Facts, Record


def machine_facts(state: Machines) -> Facts:
    return expansion_facts(state.expansion) | {
        "cost": state.cost,
        "margins": state.margins,
        "support": state.support,
        "support_counts": state.support_counts,
        "converged": bool(state.converged),
    }


def read_machines(record: Record, data: ModelData, space: Space) -> Machines:
    classes = class_count(data)
    pairs = classes * (classes - 1) // 2
    return Machines(
        expansion=read_expansion(record, space, pairs),
        classes=classes,
        cost=record["cost"].number(),
        margins=record["margins"].floats(pairs),
        support=record["support"].positions(data.rows),
        support_counts=record["support_counts"].positions(data.rows + 1, classes),
        converged=record["converged"].flag(),
    )


def vector_facts(vectors: pd.DataFrame, data: ModelData) -> Facts:
    return {
        "numbers": vectors.iloc[:, : data.design.size].to_numpy(float),
        "texts": vectors.iloc[:, -1].tolist() if isinstance(data, TextData) else None,
        "labels": label_facts(vectors.index),
    }


def read_vectors(record: Record, data: ModelData, names: pd.Index) -> pd.DataFrame:
    numbers = record["numbers"].floats(None, data.design.size)
    labels = read_labels(record["labels"], len(numbers))
    vectors = pd.DataFrame(numbers, labels, names)
    if isinstance(data, TextData):
        vectors[deparse(data.text)] = record["texts"].texts(len(numbers))
    return vectors
