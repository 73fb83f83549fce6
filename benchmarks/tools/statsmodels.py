"""statsmodels on a ready matrix, with its Newton models: faster than its formulas and its GLM."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from statsmodels.discrete.discrete_model import Logit, Poisson
from statsmodels.regression.linear_model import OLS

from tools.shared import encode, in_new_process
from workload import Answer, Model, Way


def _fitted(frame: pd.DataFrame, model: Model) -> tuple[Any, list[str]]:
    x, names = encode(frame, model, intercept=True)
    y = frame["y"].to_numpy()
    if model.family == "gaussian":
        return OLS(y, x, hasconst=True).fit(), names
    kind = {"binomial": Logit, "poisson": Poisson}[model.family]
    # The tolerance bounds the last step; Newton's error is about its square.
    return kind(y, x, hasconst=True, check_rank=False).fit(disp=False, tol=1e-4), names


def fit(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> Answer:
        result, names = _fitted(frame, model)
        return Answer(result.params, result.bse, names)

    yield Way(run)


def margins(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(
        lambda result: result.get_margeff(),
        lambda effects: Answer(effects.margeff, effects.margeff_se),
        fresh=lambda: _fitted(frame, model)[0],
    )


def hac(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run(fitted: tuple[Any, list[str]]) -> Answer:
        result = fitted[0].get_robustcov_results("HAC", maxlags=model.options["lags"])
        return Answer(result.params, result.bse, fitted[1])

    yield Way(run, fresh=lambda: _fitted(frame, model))


def first_summary(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    call = f"smf.poisson({model.formula!r}, frame).fit()"
    code = f"import statsmodels.formula.api as smf; print({call}.summary())"
    yield from in_new_process(frame, code)
