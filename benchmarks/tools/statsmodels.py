"""statsmodels on a ready matrix, with its Newton models: faster than its formulas and its GLM."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from statsmodels.discrete.discrete_model import Logit, Poisson
from statsmodels.genmod.families import Tweedie
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.regression.linear_model import OLS
from statsmodels.robust.norms import HuberT, TukeyBiweight
from statsmodels.robust.robust_linear_model import RLM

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


def _on_a_matrix(frame: pd.DataFrame, model: Model, kind: type, **options: Any) -> Iterator[Way]:
    def run() -> Answer:
        x, names = encode(frame, model, intercept=True)
        result = kind(frame["y"].to_numpy(), x, hasconst=True, **options).fit(tol=1e-4)
        return Answer(result.params, result.bse, names)

    yield Way(run)


def rlm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    norm = {"huber": HuberT, "bisquare": TukeyBiweight}[model.options["psi"]]
    yield from _on_a_matrix(frame, model, RLM, M=norm())


def tweedie(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield from _on_a_matrix(frame, model, GLM, family=Tweedie(var_power=1.5))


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
