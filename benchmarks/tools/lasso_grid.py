"""glmnet's penalties and fixed folds, for the tools that must be given them."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from workload import Answer, Model


def lasso_problem(frame: pd.DataFrame, model: Model) -> tuple[Any, np.ndarray, np.ndarray, list]:
    """The columns, with one for every level; the response; the penalties; and the folds' rows."""
    x, y, rows = frame[list(model.numbers)].to_numpy(), frame["y"].to_numpy(), np.arange(len(frame))
    if model.factors:
        codes = (frame[name].array.codes for name in model.factors)
        indicators = (sparse.csc_matrix((np.ones(len(y)), (rows, each))) for each in codes)
        x = sparse.hstack([sparse.csc_matrix(x), *indicators], format="csc")
    largest = np.abs(x.T @ (y - y.mean())).max() / len(y)
    grid = largest * np.geomspace(1, 1e-2 if len(y) < x.shape[1] else 1e-4, 100)
    return x, y, grid, [(rows[rows % 10 != fold], rows[fold::10]) for fold in range(10)]


def curve_start(deviances: Any) -> Answer:
    """The mean deviance out of fold, at the penalties that every tool's path reaches."""
    return Answer(np.asarray(deviances)[:30])
