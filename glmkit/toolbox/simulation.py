"""New responses for a fit's rows, drawn from the model."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from glmkit.errors import check_count
from glmkit.inference.resampling.attempts import each
from glmkit.inference.resampling.samples import MAX_DRAWN_VALUES, streams
from glmkit.results.distribution import Distribution
from glmkit.sources.model_data import ModelData
from glmkit.sources.observed import counted_columns, own_response


def simulate(
    data: ModelData, distribution: Distribution, n: int, seed: Any, counts_rows: bool = False
) -> pd.DataFrame:
    response, counted = own_response(data), counted_columns(data, data.table)
    count = check_count("n", n, 1, MAX_DRAWN_VALUES // (data.rows * (len(counted) or 1)))
    if counted and response.trials is None:
        response = response._replace(trials=response.weights)
    elif data.classes or counts_rows:
        # A label is no mean of several draws, and neither is a row whose weight counts its copies.
        response = response._replace(weights=None)
    with np.errstate(all="ignore"):
        draw = partial(distribution.draw, data.source.gather(distribution.parameters), response)
    drawn = np.vstack(list(each(draw, streams(seed, count), "simulating", count)))
    names, index = [f"sim_{number + 1}" for number in range(count)], data.index.view()
    if counted:
        return pd.DataFrame(drawn.T, index, pd.MultiIndex.from_product([names, counted]))
    if distribution.classes is None:
        return pd.DataFrame(drawn.T, index, names, copy=False)
    labels = (distribution.classes.take(codes.astype(np.intp)) for codes in drawn)
    return pd.DataFrame(dict(zip(names, labels, strict=True)), index)
