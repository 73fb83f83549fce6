"""statsmodels on a ready matrix, with its Newton models: faster than its formulas and its GLM."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.discrete.count_model import ZeroInflatedNegativeBinomialP, ZeroInflatedPoisson
from statsmodels.discrete.discrete_model import Logit, Poisson
from statsmodels.discrete.truncated_model import TruncatedLFNegativeBinomialP, TruncatedLFPoisson
from statsmodels.genmod.families import Tweedie
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.regression.linear_model import OLS
from statsmodels.regression.mixed_linear_model import MixedLM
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


def mixed(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> Answer:
        x = encode(frame, model, intercept=True)[0]
        z = x[:, : 1 + model.options["has_slopes"]]
        fit = MixedLM(frame["y"].to_numpy(), x, frame["g1"].cat.codes.to_numpy(), z).fit()
        return Answer(fit.fe_params, fit.bse_fe)

    yield Way(run)


def rlm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    norm = {"huber": HuberT, "bisquare": TukeyBiweight}[model.options["psi"]]
    yield from _on_a_matrix(frame, model, RLM, M=norm())


def two_parts(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    """Its own hurdle has no logit for the zeros, so the two parts are fitted in turn."""
    has_theta = model.options["dist"] == "negbin"

    def inflated(y: Any, x: Any, z: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        kind = ZeroInflatedNegativeBinomialP if has_theta else ZeroInflatedPoisson
        result = kind(y, x, z).fit(**options)
        return np.split(np.array([result.params, result.bse]), [z.shape[1]], axis=1)[::-1]

    def hurdle(y: Any, x: Any, z: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        kind = TruncatedLFNegativeBinomialP if has_theta else TruncatedLFPoisson
        results = kind(y, x).fit(**options), Logit(1.0 * (y > 0), z).fit(disp=False, tol=1e-4)
        return tuple(np.array([result.params, result.bse]) for result in results)

    def run() -> Answer:
        x, names = encode(frame, model, intercept=True)
        width = 1 + len(model.numbers) if model.options["zero"] else len(names)
        fit = hurdle if model.options["function"] == "hurdle" else inflated
        options = {"disp": False, "maxiter": 1000, "gtol": 1e-6}
        count, zero = fit(frame["y"].to_numpy(), x, x[:, :width], options)
        names = ["(Intercept)", *names[1:]]
        labels = [f"count_{name}" for name in names] + [f"zero_{name}" for name in names[:width]]
        return Answer(*np.hstack([count[:, : len(names)], zero]), labels)

    yield Way(run)


def tweedie(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield from _on_a_matrix(frame, model, GLM, family=Tweedie(var_power=1.5))


def polr(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run(method: str, **tolerance: float) -> Answer:
        x, names = encode(frame, model)
        ordered = OrderedModel(frame["y"].to_numpy(), x, distr=model.link)
        result = ordered.fit(method=method, disp=False, maxiter=500, **tolerance)
        return Answer(result.params[: len(names)], result.bse[: len(names)])

    yield Way(lambda: run("bfgs", gtol=1e-6), label="bfgs")
    yield Way(lambda: run("lbfgs", factr=1e4), label="lbfgs")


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
