"""GPBoost's grouped random effects, by maximum likelihood: it has no REML."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from gpboost import GPModel

from tools.shared import encode
from workload import Answer, Model, Way


def mixed(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    likelihood = "bernoulli_logit" if model.family == "binomial" else model.family
    has_slopes = model.options["has_slopes"]

    def run() -> Answer:
        groups = np.column_stack([frame[name].cat.codes for name in model.options["groups"]])
        slopes = {"group_rand_coef_data": frame["x1"], "ind_effect_group_rand_coef": [1]}
        fit = GPModel(group_data=groups, likelihood=likelihood, **(slopes if has_slopes else {}))
        fit.fit(y=frame["y"], X=encode(frame, model, intercept=True)[0])
        return Answer(*fit.get_coef(std_err=True).to_numpy())

    yield Way(run, note="no correlation of intercepts and slopes" * has_slopes)
