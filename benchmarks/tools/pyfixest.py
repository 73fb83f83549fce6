"""pyfixest, with the factors absorbed as fixed effects."""

from collections.abc import Iterator
from functools import partial

import pandas as pd
import pyfixest as pf

from workload import ABSORBED, Answer, Model, Way


def fit(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    unadjusted = pf.ssc(k_adj=False)
    estimate = {
        "gaussian": pf.feols,
        "binomial": partial(pf.feglm, family="logit", ssc=unadjusted),
        "poisson": partial(pf.fepois, ssc=unadjusted),
    }[model.family]
    parts = [" + ".join(names) for names in [model.numbers, model.factors] if names]
    formula = "y ~ " + " | ".join(parts)

    def run() -> Answer:
        result = estimate(formula, frame, vcov="iid", copy_data=False, store_data=False, lean=True)
        coefficients = result.coef()
        return Answer(coefficients, result.se(), coefficients.index)

    yield Way(run, note=ABSORBED if model.factors else "")


def panel(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    estimate = pf.fepois if model.family == "poisson" else pf.feols
    settings = {"vcov": {"CRV1": "firm"}, "copy_data": False, "store_data": False, "lean": True}

    def run() -> Answer:
        result = estimate(model.panel_formula, frame, **settings)
        return Answer(result.coef(), result.se(), result.coef().index)

    yield Way(run)
