import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from threadpoolctl import threadpool_info

import glmkit as gk
from glmkit.sources.threads import in_parallel

FORMULA = "y ~ x + year + log(z) + factor(k)"
SHARING = {
    "mapping": dict,
    "pandas": lambda columns: pd.DataFrame(columns, copy=False),
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


def columns(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=rows)
    y = rng.poisson(np.exp(x / 2)).astype(float)
    x[3] = np.nan
    year, z = rng.integers(1990, 2020, rows).astype(float), rng.uniform(1, 2, rows)
    return {"y": y, "x": x, "year": year, "z": z, "k": rng.integers(0, 3, rows).astype(float)}


def results(fit):
    tables = [fit.summary(), fit.drop1(), fit.margins(), fit.update(". ~ . - x").summary()]
    return [*map(str, tables), fit.augment().to_csv(), fit.model_matrix().to_csv()]


@pytest.mark.parametrize("library", SHARING)
def test_changing_the_data_after_a_fit_changes_no_result(library):
    arrays, weights = columns(), np.linspace(1, 2, 300)
    fit = gk.glm(FORMULA, SHARING[library](arrays), family="poisson", weights=weights)
    twin = gk.glm(FORMULA, SHARING[library](columns()), family="poisson", weights=weights.copy())
    for array in [*arrays.values(), weights]:
        array[:] = 1
    assert results(fit) == results(twin)


def test_a_function_that_reorders_the_frame_during_the_fit_changes_no_result():
    def meddle(values):
        cars["qsec"], cars.index = cars["qsec"].to_numpy()[::-1], cars.index[::-1]
        return values

    cars = gk.dataset("mtcars")
    want = gk.lm("mpg ~ wt + qsec", cars).fitted_values
    fit = gk.lm("mpg ~ meddle(wt) + qsec", cars, context={"meddle": meddle})
    pd.testing.assert_series_equal(fit.fitted_values, want)


def test_renaming_the_index_of_a_series_in_a_mapping_changes_no_result():
    y = pd.Series([1.0, 2, 4])
    fit = gk.lm("y ~ x", {"y": y, "x": [1, 2, 3]})
    y.index.name = "renamed"
    assert fit.residuals.index.name is None


def test_a_fit_leaves_the_data_as_it_was():
    arrays = columns()
    for array in arrays.values():
        array.flags.writeable = False
    results(gk.glm(FORMULA, arrays, family="poisson"))
    pd.testing.assert_frame_equal(pd.DataFrame(arrays), pd.DataFrame(columns()))


def test_a_constant_from_the_context_is_kept_as_it_was():
    knots, data = np.array([1.3, 1.6]), columns()
    fit = gk.lm("y ~ ns(z, knots = knots)", data, context={"knots": knots})
    knots += 0.2
    np.testing.assert_allclose(fit.predict(data), fit.fitted_values)


def test_results_are_copies_and_a_fit_cannot_be_set():
    fit = gk.lm(FORMULA, columns())
    before = results(fit)
    for result in (fit.coefficients, fit.std_errors, fit.vcov, fit.residuals, fit.model_matrix()):
        result.iloc[:] = 0.0
        result.index.name = "changed"
    assert results(fit) == before
    with pytest.raises(AttributeError):
        fit.coefficients = 0


@pytest.mark.parametrize("library", SHARING)
def test_a_fit_pickles(library):
    fit = gk.glm(FORMULA, SHARING[library](columns()), family="poisson")
    assert results(pickle.loads(pickle.dumps(fit))) == results(fit)


def test_an_interrupt_cancels_the_blocks_not_begun_and_restores_the_blas():
    begun, before = [], threadpool_info()

    def work(item):
        begun.append(item)
        if item == 3:
            _thread.interrupt_main()
        threading.Event().wait(0.005)

    with pytest.raises(KeyboardInterrupt):
        list(in_parallel(work, range(5000)))
    assert len(begun) < 2500
    assert threadpool_info() == before
