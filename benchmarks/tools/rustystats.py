"""rustystats, on the polars frame that it needs; the conversion is not timed."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
import polars as pl
import rustystats as rs

from tools.shared import first_rows, nothing
from workload import Answer, Model, Way


def _fitted(data: pl.DataFrame, model: Model) -> Any:
    terms = {name: {"type": "linear"} for name in model.numbers}
    terms |= {name: {"type": "categorical"} for name in model.factors}
    if model.family == "negative_binomial":
        return rs.glm_dict("y", terms, data, family="negbinomial", theta="estimate").fit()
    return rs.glm_dict("y", terms, data, family=model.family).fit()


def _estimates(result: Any) -> Answer:
    return Answer(result.params, result.bse(), result.feature_names)


def fit(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    data = pl.from_pandas(frame)

    def read(pair: tuple[Any, Answer]) -> Answer:
        result, answer = pair
        if model.family != "negative_binomial":
            return answer
        # rustystats scales these errors by an estimated dispersion; R fixes it at 1.
        return answer._replace(errors=answer.errors / result.scale() ** 0.5)

    yield Way(lambda: (result := _fitted(data, model), _estimates(result)), read)


def summary(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    data = pl.from_pandas(frame)
    yield Way(lambda: _fitted(data, model).summary(), nothing)


def loglik(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    data = pl.from_pandas(frame)
    yield Way(lambda: _fitted(data, model).llf(), Answer)


def predict(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    data = pl.from_pandas(frame)
    result, new = _fitted(data.head(model.options["train"]), model), data.head(model.options["new"])
    yield Way(lambda: result.predict(new), first_rows)


def groups(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    data, first = pl.from_pandas(frame), (frame["f1"].cat.categories[0],)
    yield Way(
        lambda: {key: _estimates(_fitted(group, model)) for key, group in data.group_by("f1")},
        lambda answers: answers[first],
    )
