import os
from pathlib import Path

import dask
import dask.dataframe as dd
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from large_data import MODELS, assert_same_fit, awkward_frame, pieces

import glmkit as gk


def partitioned(frame):
    return dd.from_map(lambda piece: piece, pieces(frame), meta=frame.iloc[:0])


@pytest.fixture(scope="module")
def frame():
    return awkward_frame(30_000)


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with (
        LocalCluster(host="127.0.0.1", processes=True, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def on_cluster(client):
    with dask.config.set(scheduler=client):
        yield client


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_on_a_cluster_is_the_fit_in_memory(on_cluster, frame, name):
    assert_same_fit(MODELS[name](partitioned(frame)), MODELS[name](frame))


@pytest.mark.parametrize("scheduler", ["threads", "synchronous"])
def test_any_scheduler_serves(frame, scheduler):
    with dask.config.set(scheduler=scheduler):
        got = MODELS["poisson"](dd.from_pandas(frame, npartitions=20))
        assert_same_fit(got, MODELS["poisson"](frame))


def test_predictions_are_a_dask_collection(on_cluster, frame):
    fit = MODELS["aliased"](frame)
    lazy = fit.predict(partitioned(frame), type="response")
    assert isinstance(lazy, dd.Series)
    pd.testing.assert_series_equal(lazy.compute(), fit.predict(frame, type="response"))


def test_an_error_on_a_worker_reaches_the_user(on_cluster, frame):
    with pytest.raises(gk.GlmkitError, match=r"log\(x\)"):
        gk.lm("amount ~ log(x)", partitioned(frame))


def test_the_fit_survives_the_death_of_a_worker(on_cluster, frame, tmp_path):
    test_process = os.getpid()

    def die_in_third_pass(piece):
        if len(piece) and piece.index[0] == 0 and os.getpid() != test_process:
            passes = len(list(Path(tmp_path).iterdir()))
            (Path(tmp_path) / str(passes)).touch()
            if passes == 2:
                os._exit(1)
        return piece

    before = set(on_cluster.run(os.getpid).values())
    fragile = partitioned(frame).map_partitions(die_in_third_pass, meta=frame.iloc[:0])
    assert_same_fit(MODELS["poisson"](fragile), MODELS["poisson"](frame))
    assert before - set(on_cluster.run(os.getpid).values())
