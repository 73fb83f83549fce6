"""pyGAM, with ten P-splines to a smooth and its search over one shared smoothing parameter."""

from collections.abc import Iterator

import pandas as pd
import pygam

from tools.shared import COMPARED_ROWS
from workload import Answer, Model, Way


def gam(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    kind = pygam.LinearGAM if model.family == "gaussian" else pygam.LogisticGAM
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    yield Way(
        lambda: kind(n_splines=10).gridsearch(x, y, progress=False),
        lambda fit: Answer(fit.predict_mu(x[:COMPARED_ROWS])),
        note="one smoothing parameter for all the smooths, from a grid",
    )
