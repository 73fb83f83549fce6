"""glum, which keeps Categoricals as codes. Its formulas are used only where terms need them."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from glum import GeneralizedLinearRegressor, GeneralizedLinearRegressorCV

from tools.lasso_grid import curve_start, lasso_problem
from tools.shared import first_rows, gradient_tolerance
from workload import Answer, Model, Way


def _estimator(model: Model, tolerance: float) -> GeneralizedLinearRegressor:
    return GeneralizedLinearRegressor(
        family=model.family.lower(),
        link=model.link or "auto",
        alpha=0,
        solver="irls-ls",
        gradient_tol=tolerance,
        drop_first=True,
        robust=False,
        expected_information=True,
        formula=model.formula.removeprefix("y ~ ") if model.terms else None,
    )


def _predictors(frame: pd.DataFrame, model: Model) -> pd.DataFrame:
    if model.terms:
        return frame
    text = [name for name in model.factors if frame[name].dtype != "category"]
    predictors = frame[[*model.numbers, *model.factors]]
    return predictors.astype(dict.fromkeys(text, "category")) if text else predictors


def fit(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    tolerance, has_gaps = gradient_tolerance(frame, model), frame.isna().any(axis=None)
    # Left alone, glum estimates a dispersion for every family.
    dispersion = 1.0 if model.family in {"binomial", "poisson"} else None

    def run() -> Answer:
        rows = frame.dropna() if has_gaps else frame
        x, y = _predictors(rows, model), rows["y"].to_numpy()
        columns = {"sample_weight": model.weights, "offset": model.offset}
        columns = {key: rows[name].to_numpy() for key, name in columns.items() if name}
        result = _estimator(model, tolerance).fit(x, y, **columns)
        errors = result.std_errors(x, y, dispersion=dispersion, **columns)
        # glum multiplies the covariance by n / (n - columns), which no other tool does.
        count = np.sum(columns.get("sample_weight", len(y)))
        errors *= np.sqrt(1 - len(errors) / count)
        names = ["Intercept", *result.feature_names_]
        return Answer(np.r_[result.intercept_, result.coef_], errors, names)

    yield Way(run)


def lasso(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> GeneralizedLinearRegressorCV:
        x, y, grid, folds = lasso_problem(frame, model)
        search = GeneralizedLinearRegressorCV(
            family=model.family, l1_ratio=1, alphas=grid, cv=folds
        )
        return search.fit(x, y)

    yield Way(run, lambda fit: curve_start(fit.deviance_path_.mean(axis=(0, 1))))


def predict(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    train, new = frame.head(model.options["train"]), frame.head(model.options["new"])
    result = _estimator(model, 1e-8).fit(_predictors(train, model), train["y"])
    yield Way(lambda: result.predict(_predictors(new, model)), first_rows)
