import os
from pathlib import Path

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from large_data import (
    ANALYSES,
    MODELS,
    SEPARATED,
    assert_same_analysis,
    assert_same_fit,
    assert_same_separation,
    awkward_frame,
    pieces,
)

import glmkit as gk
from glmkit.sources.batches import _Dask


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
    with client.as_current():
        yield client


@pytest.mark.parametrize("name", MODELS)
def test_a_fit_on_a_cluster_is_the_fit_in_memory(on_cluster, frame, name):
    assert_same_fit(MODELS[name](partitioned(frame)), MODELS[name](frame))


@pytest.fixture(scope="module")
def few():
    return awkward_frame(1000)


@pytest.mark.parametrize("name", ANALYSES)
def test_an_analysis_on_a_cluster_is_the_one_in_memory(on_cluster, few, name):
    assert_same_analysis(name, dd.from_pandas(few, npartitions=2), few)


@pytest.mark.parametrize("name", SEPARATED)
def test_separation_is_reported_as_in_memory(few, name):
    assert_same_separation(name, partitioned(few), few)


def test_unknown_categories_in_a_persisted_frame_with_empty_partitions(on_cluster, few):
    rows = dd.from_pandas(few, npartitions=5).astype({"shop": "category", "region": "category"})
    kept = rows[rows.x > 0].persist()
    assert_same_fit(MODELS["lm"](kept), MODELS["lm"](kept.compute()))


def test_ordered_categories_from_parquet(few, tmp_path):
    frame = few.assign(size=pd.Categorical(few["size"], [4, 1, 3, 2], ordered=True))
    frame["size"] = frame["size"].cat.rename_categories(str)
    dd.from_pandas(frame, npartitions=3).to_parquet(tmp_path)
    stored = dd.read_parquet(tmp_path)
    got, want = (gk.lm("amount ~ size", data) for data in (stored, frame))
    assert_same_fit(got, want)
    pd.testing.assert_series_equal(got.predict(stored).compute(), want.predict(frame))


def test_only_small_things_go_to_and_from_workers(frame, monkeypatch):
    sizes, reduce = [], _Dask.reduce

    def measured(self, *task):
        result = reduce(self, *task)
        sizes.append(len(cloudpickle.dumps((task, result))))
        return result

    monkeypatch.setattr(_Dask, "reduce", measured)
    context = {"unused": frame, "x": frame["x"], "edge": 0.5}
    fit = gk.glm("count ~ x + I(z > edge)", partitioned(frame), family="poisson", context=context)
    str(fit.robust(cluster="shop").summary())
    fit.drop1()
    assert 0 < max(sizes) < len(frame)


@pytest.mark.parametrize("name", ["lm", "text response", "glm_nb", "learned state"])
def test_a_fit_on_dask_is_saved_and_loaded(few, name, tmp_path):
    fit = MODELS[name](partitioned(few))
    fit.save(tmp_path / "fit.glmkit")
    loaded = gk.load(tmp_path / "fit.glmkit")
    assert str(loaded.summary()) == str(fit.summary())
    lazy = loaded.predict(partitioned(few), interval="confidence")
    pd.testing.assert_frame_equal(lazy.compute(), fit.predict(few, interval="confidence"))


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


def test_separation_brings_back_no_more_rows_from_more_data(monkeypatch):
    sizes, reduce = {}, _Dask.reduce

    def measured(self, *task):
        result = reduce(self, *task)
        sizes[rows] = max(sizes.get(rows, 0), len(cloudpickle.dumps(result)))
        return result

    monkeypatch.setattr(_Dask, "reduce", measured)
    for rows in (4000, 16_000):
        frame = awkward_frame(rows)
        assert_same_separation("a combination", dd.from_pandas(frame, npartitions=2), frame)
    assert sizes[16_000] < 1.2 * sizes[4000]


def test_lazy_predictions_send_only_the_context_in_use_and_spare_it_empty_partitions(few):
    context = {"square": np.vectorize(lambda x: x * x), "unused": (row for row in few)}
    fit = gk.lm("amount ~ square(x)", few, context=context)
    lazy = cloudpickle.loads(cloudpickle.dumps(fit.predict(partitioned(few))))
    pd.testing.assert_series_equal(lazy.compute(), fit.predict(few))


def test_what_works_only_in_memory_says_so(few):
    with pytest.raises(gk.GlmkitError, match="in memory"):
        gk.kernel_lm("amount ~ x", partitioned(few))
    with pytest.raises(gk.GlmkitError, match="in memory"):
        gk.lm("amount ~ x", few).augment(partitioned(few))


def test_the_limits_of_all_coefficients_share_their_passes(frame, monkeypatch):
    fit = gk.glm("count ~ x + shop", partitioned(frame), family="poisson")
    passes, reduce = [], _Dask.reduce
    monkeypatch.setattr(_Dask, "reduce", lambda *task: passes.append(1) or reduce(*task))
    fit.confint()
    assert len(passes) <= 5
