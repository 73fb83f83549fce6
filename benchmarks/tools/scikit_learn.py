"""scikit-learn. It reads no formula, so the encoding is timed with the fit."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import linear_model
from sklearn.base import clone
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

from tools.lasso_grid import curve_start, lasso_problem
from tools.shared import COMPARED_ROWS, encode, first_rows, gradient_tolerance, level_counts
from workload import NO_ERRORS, Answer, Model, Way

# Sparse storage is tried from the first width up, and dense storage up to the second.
SPARSE_FROM, DENSE_UP_TO = 20, 150
LBFGS_FROM = 1000  # columns, whose cross-products cost more than its many steps


def _estimators(frame: pd.DataFrame, model: Model) -> list:
    newton = {"solver": "newton-cholesky", "tol": gradient_tolerance(frame, model)}
    return {
        "gaussian": [
            linear_model.Ridge(alpha=0, solver="cholesky"),
            linear_model.LinearRegression(),
        ],
        "binomial": [linear_model.LogisticRegression(C=np.inf, **newton)],
        "poisson": [linear_model.PoissonRegressor(alpha=0, **newton)],
        "Gamma": [linear_model.GammaRegressor(alpha=0, **newton)],
    }[model.family]


def lasso(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def run() -> Any:
        x, y, grid, folds = lasso_problem(frame, model)
        return linear_model.LassoCV(alphas=grid, cv=folds).fit(x, y)

    yield Way(run, lambda fit: curve_start(fit.mse_path_.mean(axis=1)))


def _ways(
    frame: pd.DataFrame, model: Model, estimators: list, read: Callable, note: str = ""
) -> Iterator[Way]:
    """Each estimator on a dense matrix; `read` takes the estimator and the columns' names."""

    def run(estimator: Any) -> tuple[Any, list[str]]:
        x, names = encode(frame, model)
        y = frame["y"].cat.codes if model.family == "classes" else frame["y"]
        return estimator.fit(x, y.to_numpy()), names

    for estimator in estimators:
        yield Way(partial(run, estimator), lambda pair: read(*pair), repr(estimator), note)


def _coefficients(estimator: Any, names: list[str]) -> Answer:
    values = np.r_[estimator.intercept_, estimator.coef_.ravel()]
    return Answer(values, names=["Intercept", *names])


def fit(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    estimators, indicators = _estimators(frame, model), sum(level_counts(frame, model))

    def on_sparse() -> Answer:
        x, names = encode(frame, model, sparse=True)
        return _coefficients(estimators[0].fit(x, frame["y"].to_numpy()), names)

    if len(model.numbers) >= LBFGS_FROM:
        tolerance = gradient_tolerance(frame, model) / 20
        estimators.append(clone(estimators[0]).set_params(solver="lbfgs", tol=tolerance))
    if indicators >= SPARSE_FROM:
        yield Way(on_sparse, label=f"{estimators[0]!r}, sparse", note=NO_ERRORS)
    if indicators <= DENSE_UP_TO:
        yield from _ways(frame, model, estimators, _coefficients, NO_ERRORS)


def matrix(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    x, y = np.array(frame[model.numbers], order=model.options["order"]), frame["y"].to_numpy()
    read = partial(_coefficients, names=model.numbers)
    for estimator in _estimators(frame, model):
        yield Way(partial(estimator.fit, x, y), read, repr(estimator), NO_ERRORS)


def fitted_values(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    [estimator] = _estimators(frame, model)

    def run() -> np.ndarray:
        x = encode(frame, model)[0]
        return estimator.fit(x, frame["y"].to_numpy()).predict_proba(x)[:, 1]

    yield Way(run, first_rows, note=NO_ERRORS)


def predict(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    train, new = frame.head(model.options["train"]), frame.head(model.options["new"])
    result = _estimators(train, model)[0].fit(encode(train, model)[0], train["y"])
    yield Way(lambda: result.predict_proba(encode(new, model)[0])[:, 1], first_rows)


def ten_fold(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    [estimator] = _estimators(frame, model)

    def run(jobs: int) -> np.ndarray:
        x, y = encode(frame, model)[0], frame["y"].to_numpy()
        return cross_val_score(estimator, x, y, cv=10, scoring="neg_brier_score", n_jobs=jobs)

    for jobs in (1, -1):
        yield Way(partial(run, jobs), lambda scores: Answer([-scores.mean()]), f"n_jobs={jobs}")


def multinom(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    def against_first_class(estimator: Any, _: list[str]) -> Answer:
        weights = np.column_stack([estimator.intercept_, estimator.coef_])
        return Answer(weights[1:] - weights[0])

    tolerance = gradient_tolerance(frame, model)
    estimators = [
        linear_model.LogisticRegression(C=np.inf, solver=solver, tol=tol, max_iter=1000)
        for solver, tol in [("newton-cholesky", tolerance), ("lbfgs", tolerance / 50)]
    ]
    return _ways(frame, model, estimators, against_first_class, NO_ERRORS)


def _on_first_rows(frame: pd.DataFrame, model: Model, method: str) -> Callable:
    x = encode(frame.head(COMPARED_ROWS), model)[0]
    return lambda estimator, _: Answer(getattr(estimator, method)(x))


def lda(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    estimators = [LinearDiscriminantAnalysis(solver=solver) for solver in ["lsqr", "svd"]]
    return _ways(frame, model, estimators, _on_first_rows(frame, model, "predict_proba"))


def qda(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    estimators = [QuadraticDiscriminantAnalysis(solver=solver) for solver in ["eigen", "svd"]]
    return _ways(frame, model, estimators, _on_first_rows(frame, model, "predict_proba"))


def ridge(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    estimator = linear_model.Ridge(alpha=model.options["penalty"], solver="cholesky")
    return _ways(frame, model, [estimator], _coefficients)


def kernel_glm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    """Ten penalties by five folds. On 1,000 landmarks it is quicker than a search with SVC."""
    features = Nystroem(gamma=0.5 / model.options["sigma"] ** 2, n_components=1000, random_state=0)
    searches = [
        make_pipeline(features, linear_model.LogisticRegressionCV(scoring="neg_log_loss", n_jobs=n))
        for n in (1, -1)
    ]
    x = encode(frame.head(COMPARED_ROWS), model)[0]
    return _ways(frame, model, searches, lambda search, _: Answer(search.predict_proba(x)[:, 1]))


def kernel_lm(frame: pd.DataFrame, model: Model) -> Iterator[Way]:
    penalty, gamma = model.options["penalty"], 0.5 / model.options["sigma"] ** 2
    if rank := model.options.get("rank"):
        features = Nystroem(gamma=gamma, n_components=rank, random_state=0)
        pipeline = make_pipeline(features, linear_model.Ridge(alpha=penalty, copy_X=False))
        yield from _ways(frame, model, [pipeline], _on_first_rows(frame, model, "predict"))
        return

    # KernelRidge has no intercept. A second target of ones, solved with the same factorisation,
    # gives the model that has one.
    def run() -> KernelRidge:
        targets = np.column_stack([frame["y"], np.ones(len(frame))])
        return KernelRidge(penalty, kernel="rbf", gamma=gamma).fit(encode(frame, model)[0], targets)

    def with_intercept(estimator: KernelRidge) -> Answer:
        intercept = np.divide(*estimator.dual_coef_.sum(axis=0))
        for_y, for_ones = estimator.predict(encode(frame.head(COMPARED_ROWS), model)[0]).T
        return Answer(for_y + intercept * (1 - for_ones))

    yield Way(run, with_intercept)
