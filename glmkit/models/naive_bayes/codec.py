"""What naive Bayes has learned."""

from glmkit.classify.codec import class_count
from glmkit.models.naive_bayes.densities import NaiveBayes, is_factor, numeric_columns
from glmkit.sources.model_data import ModelData
from glmkit.storage.record import Facts, Record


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
