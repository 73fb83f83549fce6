"""glmkit, with its default settings."""

import io
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import glmkit as gk
from tools.lasso_grid import curve_start
from tools.shared import COMPARED_ROWS, first_rows, in_new_process, nothing, on_cluster
from workload import Answer, Model, Way


def fitted(data: Any, model: Model) -> Any:
    columns = {"weights": model.weights, "offset": model.offset}
    if model.family == "gaussian":
        return gk.lm(model.formula, data, **columns)
    if model.family == "negative_binomial":
        return gk.glm_nb(model.formula, data, **columns)
    return gk.glm(model.formula, data, family=model.family, link=model.link, **columns)


def estimates(fit: Any) -> Answer:
    coefficients = fit.coefficients
    return Answer(coefficients, fit.std_errors, coefficients.index)


def lasso(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    options = {"folds": np.arange(len(frame)) % 10, "scale": False}
    yield Way(
        lambda: gk.lasso("y ~ .", frame, model.family, **options),
        lambda fit: curve_start(fit.cv_table().to_frame()["deviance"]),
    )


def _on_a_fit(operation: Callable, read: Callable = lambda answer: answer) -> Callable:
    """A task that times `operation` alone, on a new fit each time."""

    def task(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
        yield Way(operation, read, fresh=lambda: fitted(frame, model))

    return task


def _with_its_fit(operation: Callable, read: Callable) -> Callable:
    """A task that times the fit and `operation` together."""

    def task(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
        yield Way(lambda: operation(fitted(frame, model)), read)

    return task


def _columns(*names: str) -> Callable[[Any], Answer]:
    return lambda table: Answer(*(table.to_frame()[name] for name in names))


def _save_plot(fit: Any) -> None:
    import matplotlib.pyplot as plt

    figure = np.ravel(fit.plot())[0].figure
    figure.savefig(io.BytesIO(), format="png", dpi=100)
    plt.close(figure)


confint = _on_a_fit(lambda fit: fit.confint(), Answer)
drop1 = _on_a_fit(lambda fit: fit.drop1(test="Chisq"), _columns("LRT"))
anova = _on_a_fit(lambda fit: gk.anova(fit, test="Chisq"), _columns("Deviance"))
step = _on_a_fit(lambda fit: estimates(gk.step(fit)))
hc0 = _on_a_fit(lambda fit: estimates(fit.robust("HC0")))
hc3 = _on_a_fit(lambda fit: estimates(fit.robust("HC3")))
clustered = _on_a_fit(lambda fit: estimates(fit.robust(cluster=["f1"])))
margins = _on_a_fit(lambda fit: fit.margins(), _columns("estimate", "std_error"))
augment = _on_a_fit(lambda fit: fit.augment(), nothing)
ten_fold = _on_a_fit(lambda fit: gk.cross_validate(fit).scores[["brier"]], Answer)
leave_one_out = _on_a_fit(lambda fit: gk.cross_validate(fit, "loo").scores[["rmse"]], Answer)
bootstrap = _on_a_fit(lambda fit: fit.bootstrap(1000).std_errors, Answer)
plot = _on_a_fit(_save_plot, nothing)
summary = _with_its_fit(lambda fit: str(fit.summary()), nothing)
fitted_values = _with_its_fit(lambda fit: fit.fitted_values, first_rows)
cr2 = _with_its_fit(
    lambda fit: fit.robust("CR2", cluster="f2").coef_table(),
    lambda table: Answer(table["Estimate"], table["Std. Error"], table.index),
)
loglik = _with_its_fit(lambda fit: fit.loglik, Answer)


def fit(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    match model.options.get("frame"):
        case "polars":
            import polars as pl

            frame = pl.from_pandas(frame)
        case "pyarrow":
            import pyarrow as pa

            frame = pa.Table.from_pandas(frame)
    yield Way(lambda: estimates(fitted(frame, model)))


def hac(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    return _on_a_fit(lambda fit: estimates(fit.robust("HAC", **model.options)))(frame, model)


def matrix(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    x = np.array(frame[model.numbers], order=model.options["order"])
    data = {"t": frame["y"].to_numpy(), "X": x}
    yield Way(lambda: estimates(gk.lm("t ~ X", data)))


def predict(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    fit, new = fitted(frame.head(model.options["train"]), model), frame.head(model.options["new"])
    yield Way(lambda: fit.predict(new, type="response"), first_rows)


def groups(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(
        lambda: [
            estimates(fitted(group, model)) for _, group in frame.groupby("f1", observed=True)
        ],
        lambda answers: answers[0],
    )


def first_summary(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    call = f"glmkit.glm({model.formula!r}, frame, family='poisson')"
    yield from in_new_process(frame, f"import glmkit; print({call}.summary())")


def multinom(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> Answer:
        fit = gk.multinom(model.formula, frame)
        return Answer(fit.coefficients, fit.std_errors)

    yield Way(run)


def polr(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> Answer:
        fit = gk.polr(model.formula, frame, model.link)
        return Answer(fit.coefficients, fit.std_errors)

    yield Way(run)


def _probabilities(frame: pd.DataFrame) -> Callable[[Any], Answer]:
    return lambda fit: Answer(fit.predict(frame.head(COMPARED_ROWS), type="prob"))


def lda(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(lambda: gk.lda(model.formula, frame), _probabilities(frame))


def qda(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(lambda: gk.qda(model.formula, frame), _probabilities(frame))


def mixed(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    fit = gk.lmer if model.family == "gaussian" else partial(gk.glmer, family=model.family)
    # GPBoost names no coefficients, so all are compared by position.
    yield Way(lambda: estimates(fit(model.formula, frame))._replace(names=None))


def gam(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(
        lambda: gk.gam(model.formula, frame, model.family),
        lambda fit: Answer(fit.predict(frame.head(COMPARED_ROWS), "response")),
    )


def rlm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(lambda: estimates(gk.rlm(model.formula, frame, **model.options)))


def two_parts(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    function, dist = getattr(gk, model.options["function"]), model.options["dist"]
    yield Way(lambda: estimates(function(model.formula + model.options["zero"], frame, dist)))


def tweedie(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(lambda: estimates(gk.glm(model.formula, frame, gk.families.tweedie(1.5))))


def tweedie_power(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(
        lambda: gk.glm(model.formula, frame, "tweedie"), lambda fit: Answer([fit.power, fit.loglik])
    )


def ridge(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    yield Way(
        lambda: gk.ridge(model.formula, frame, **model.options).coefficients,
        lambda coefficients: Answer(coefficients, names=coefficients.index),
    )


def kernel_lm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    options = dict(model.options)
    kernel = gk.kernels.Gaussian(options.pop("sigma"))
    yield Way(
        lambda: gk.kernel_lm(model.formula, frame, kernel=kernel, scale=False, **options),
        lambda fit: Answer(fit.predict(frame.head(COMPARED_ROWS))),
    )


def kernel_glm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    kernel = gk.kernels.Gaussian(model.options["sigma"])
    yield Way(
        lambda: gk.kernel_glm(model.formula, frame, model.family, kernel, scale=False),
        lambda fit: Answer(fit.predict(frame.head(COMPARED_ROWS), "response")),
    )


def polars_scan(folder: Path, model: Model) -> Iterator[Way]:
    import polars as pl

    yield Way(lambda: estimates(fitted(pl.scan_parquet(folder / "*.parquet"), model)))


def arrow_dataset(folder: Path, model: Model) -> Iterator[Way]:
    import pyarrow.dataset as ds

    yield Way(lambda: estimates(fitted(ds.dataset(folder), model)))


def dask_cluster(folder: Path, model: Model) -> Iterator[Way]:
    with on_cluster(folder) as frame:
        yield Way(lambda: estimates(fitted(frame, model)))


def panel(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    estimate = gk.feols if model.family == "gaussian" else partial(gk.feglm, family=model.family)
    yield Way(lambda: estimates(estimate(model.panel_formula, frame, cluster="firm")))
