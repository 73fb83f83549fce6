"""skglm, which is started at each penalty from the fit before."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from skglm import Lasso, SparseLogisticRegression

from tools.lasso_grid import curve_start, lasso_problem
from workload import Model, Way


def lasso(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    is_logistic = model.family == "binomial"
    estimator = SparseLogisticRegression if is_logistic else Lasso

    def path(x: np.ndarray, y: np.ndarray, grid: np.ndarray, new: np.ndarray) -> np.ndarray:
        fit, x, etas = estimator(warm_start=True), np.asfortranarray(x), []
        for fit.alpha in grid:
            fit.fit(x, y)
            etas.append(new @ fit.coef_.ravel() + fit.intercept_)
        return np.array(etas)

    def run() -> np.ndarray:
        x, y, grid, folds = lasso_problem(frame, model)
        path(x, y, grid, x[:1])
        total = np.zeros(len(grid))
        for train, test in folds:
            eta = path(x[train], y[train], grid, x[test])
            losses = (
                2 * (np.logaddexp(0, eta) - y[test] * eta) if is_logistic else (y[test] - eta) ** 2
            )
            total += losses.sum(axis=1)
        return total / len(y)

    yield Way(run, curve_start)
