"""What fits do to the process. Most tests have a new one, in which nothing came before."""

import os
import subprocess
import sys
from contextlib import nullcontext
from textwrap import dedent
from time import sleep

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_limits

import glmkit as gk
from glmkit.sources import threads

START = """
import threading
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits
import glmkit as gk
from glmkit.sources import threads

rng = np.random.default_rng(0)
data = {"x": rng.normal(size=60_000), "y": rng.poisson(2, 60_000)}

def fit(_=None):
    return gk.glm("y ~ x", data, "poisson").coefficients.tolist()

def counts(_=None):
    return {found["num_threads"] for found in threadpool_info() if found["user_api"] == "blas"}

def elsewhere(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()

def obeys():
    with threadpool_limits(1):
        return counts() <= {1}

before = counts()
"""


def run(code, start=START, **settings):
    command = [sys.executable, "-c", dedent(start) + dedent(code)]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout.split()


def test_the_last_fit_out_restores_what_the_first_lowered():
    code = """
    first, second = threads.single_threaded_blas(), threads.single_threaded_blas()
    with ThreadPoolExecutor(1) as other:
        allowed = first.__enter__()
        print(other.submit(second.__enter__).result() == allowed)
        first.__exit__(None, None, None)
        print(other.submit(counts).result() <= {1})
        other.submit(second.__exit__, None, None, None).result()
        print(counts() == other.submit(counts).result() == before, obeys())
    """
    assert run(code) == ["True"] * 4


def test_fits_leave_blas_as_it_was_and_free_for_any_thread():
    code = """
    alone = fit()
    print(counts() == before, elsewhere(obeys))
    with ThreadPoolExecutor(4) as pool:
        print(all(together == alone for together in pool.map(fit, range(12))))
        print(counts() == pool.submit(counts).result() == before, obeys())
    print(set().union(*threads.in_parallel(counts, range(8))) <= {1})
    with threadpool_limits(1):
        fit()
        print(counts() <= {1})
    print(counts() == before)
    """
    assert run(code) == ["True"] * 8


def test_dask_fits_leave_blas_as_it_was():
    pytest.importorskip("dask.dataframe")
    code = """
    import dask.dataframe as dd, pandas as pd
    for _ in range(3):
        gk.glm("y ~ x", dd.from_pandas(pd.DataFrame(data), npartitions=8), "poisson")
        print(counts() == before, obeys(), elsewhere(obeys))
    """
    assert run(code) == ["True"] * 9


def test_a_blas_without_a_count_follows_the_environment():
    code = """
    from threadpoolctl import ThreadpoolController
    threads._blas = lambda per_thread: ThreadpoolController().select(user_api=[])
    with threads.single_threaded_blas() as allowed:
        print(allowed, len(fit()))
    """
    assert run(code, OMP_NUM_THREADS="3", VECLIB_MAXIMUM_THREADS="") == ["3", "2"]


@pytest.mark.parametrize("earlier", ["", "work()"])
def test_fits_after_the_main_thread_has_ended(earlier):
    start = """
    import atexit, threading
    import numpy as np
    import glmkit as gk

    def work():
        x = np.arange(60_000) % 7
        print(round(gk.lm("y ~ x", {"x": x, "y": 3 * x}).coefficients["x"], 6))

    def late():
        threading.main_thread().join()
        work()
    """
    code = f"{earlier}\natexit.register(work)\nthreading.Thread(target=late).start()"
    assert run(code, start) == ["3.0"] * (3 if earlier else 2)


@pytest.mark.parametrize("count", [1, 2, 5])
def test_shared_work_keeps_its_order_and_raises_the_earliest_error(count, monkeypatch):
    monkeypatch.setattr(threads, "single_threaded_blas", lambda: nullcontext(count))

    def work(at):
        sleep(0.002 * (at % 4 == 0))
        if at >= 40:
            raise ValueError(f"item {at}")
        return at

    assert list(threads.in_parallel(work, range(40))) == list(range(40))
    with pytest.raises(ValueError, match="item 40"):
        list(threads.in_parallel(work, range(80)))


@pytest.mark.parametrize("rows", [100_000, 600_000])
def test_borrowed_fits_do_not_depend_on_the_number_of_threads(rows):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((rows, 2**22 // rows + 1))).add_prefix("x")
    found = []
    for count in (1, 3):
        with threadpool_limits(count):
            fit = gk.glm("x0 ~ .", frame, "quasipoisson")
            found.append([*fit.coefficients, *fit.std_errors, fit.deviance])
    assert found[0] == found[1]


@pytest.mark.parametrize(("formula", "rows"), [("y ~ s(x)", 30_000), ("y ~ s(x, z)", 500)])
def test_the_signs_of_a_smooth_do_not_depend_on_the_number_of_threads(formula, rows):
    for seed in range(6):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame({"x": rng.normal(size=rows), "z": rng.normal(size=rows)})
        frame["y"] = rng.poisson(np.exp(0.3 * frame["x"]))
        found = []
        for count in (1, 2):
            with threadpool_limits(count):
                found.append(gk.gam(formula, frame).coefficients)
        np.testing.assert_allclose(*found, rtol=0, atol=1e-8)
