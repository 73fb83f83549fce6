import itertools
import pickle
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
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
from glmkit import progress
from glmkit.sources import batches

OPENERS = {"polars": lambda folder: pl.scan_parquet(folder / "*.parquet"), "arrow": ds.dataset}


def write(frame, folder):
    schema = pa.Schema.from_pandas(frame, preserve_index=False)
    for number, piece in enumerate(pieces(frame)):
        table = pa.Table.from_pandas(piece, schema, preserve_index=False)
        pq.write_table(table, folder / f"{number}.parquet")
    return folder


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 4000)


@pytest.fixture(scope="module", params=[1000, 40_000])
def stored(request, tmp_path_factory):
    frame = awkward_frame(request.param)
    return frame, write(frame, tmp_path_factory.mktemp("files"))


@pytest.fixture(params=OPENERS)
def opened(request):
    return OPENERS[request.param]


@pytest.fixture
def small(tmp_path, opened):
    frame = awkward_frame(1000)
    return frame, opened(write(frame, tmp_path))


@pytest.mark.parametrize("name", MODELS)
def test_a_streamed_fit_is_the_fit_in_memory(stored, opened, name):
    frame, folder = stored
    assert_same_fit(MODELS[name](opened(folder)), MODELS[name](frame))


@pytest.mark.parametrize("name", ANALYSES)
def test_a_streamed_analysis_is_the_one_in_memory(small, name):
    assert_same_analysis(name, small[1], small[0])


@pytest.mark.parametrize("name", SEPARATED)
def test_separation_is_reported_as_in_memory(small, name):
    assert_same_separation(name, small[1], small[0])


def test_a_query_with_a_filter_and_a_join_over_csv(tmp_path):
    awkward_frame(1000).to_csv(tmp_path / "rows.csv", index=False)
    rates = pl.LazyFrame({"size": [1, 2, 3], "rate": [0.1, 0.7, 0.2]})
    query = pl.scan_csv(tmp_path / "rows.csv").filter(pl.col("x") > -1).join(rates, on="size")
    query = query.with_columns(pl.col("z") + pl.col("rate"))
    assert_same_fit(MODELS["poisson"](query), MODELS["poisson"](query.collect()))


def test_a_filtered_dataset_with_hive_partitions(tmp_path):
    frame, keys = awkward_frame(1000), {"partitioning": ["size"], "partitioning_flavor": "hive"}
    ds.write_dataset(pa.table(frame), tmp_path, format="parquet", **keys)
    folders = ds.HivePartitioning.discover(infer_dictionary=True)
    chosen = ds.dataset(tmp_path, partitioning=folders).filter(ds.field("x") > 0)
    model = MODELS["text response"]
    assert_same_fit(model(chosen), model(frame[frame.x > 0]))


def test_a_date_keeps_its_unit_when_new_rows_bring_datetimes():
    frame = pl.from_pandas(awkward_frame(200)).cast({"day": pl.Date})
    lazy = frame.lazy()
    new = {"day": pd.to_datetime(["2021-03-04"])}
    got, want = (gk.lm("amount ~ as.numeric(day)", d).predict(new) for d in (lazy, frame))
    np.testing.assert_allclose(got, want)


@pytest.mark.parametrize("term", ["rep(1:2, 100)", "gl(2, 100)", "I(1:200)", "log(v)", "rank(x)"])
def test_values_that_go_by_row_order_are_refused_even_if_they_fit_each_batch(tmp_path, term):
    files = ds.dataset(write(awkward_frame(1000), tmp_path))
    with pytest.raises(gk.GlmkitError, match="Make it a column"):
        gk.lm(f"amount ~ {term}", files, context={"v": np.arange(1.0, 201)})


@pytest.mark.parametrize(
    "function",
    [lambda x: x - x.mean(), np.cumsum, lambda x: np.where(x > np.median(x), "high", "low")],
)
def test_a_function_that_looks_at_other_rows_is_refused(small, function):
    with pytest.raises(gk.GlmkitError, match=r"f\(w\): a row's value depends on the other rows"):
        gk.lm("amount ~ x + f(w):z", small[1], context={"f": function})


def test_functions_that_work_row_by_row_are_fitted(small):
    context = {"side": np.vectorize(lambda x: "left" if x < 0 else "right"), "gap": np.subtract}
    formula = "amount ~ side(x) + gap(z, mean(w))"
    assert_same_fit(*(gk.lm(formula, data, context=context) for data in small))


def test_a_constant_changed_after_the_fit_changes_nothing(small):
    frame, lazy = small
    context = {"edges": np.array([-2.0, 0, 2])}
    got, want = (
        gk.glm("count ~ cut(x, edges)", d, family="poisson", context=context) for d in (lazy, frame)
    )
    context["edges"][1] = 1
    assert_same_fit(got, want)


@pytest.mark.parametrize(
    ("cluster", "words"), [("region", "missing in 201 of"), ("shpo", "Did you mean 'shop'")]
)
def test_a_bad_cluster_is_described_from_all_the_data(small, cluster, words):
    with pytest.raises(gk.GlmkitError, match=words):
        gk.lm("amount ~ x", small[1]).robust(cluster=cluster)


@pytest.mark.parametrize("at_terminal", [True, False])
def test_short_passes_show_progress_once_they_add_up(monkeypatch, capsys, at_terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: at_terminal)
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr(progress, "monotonic", itertools.count(step=0.3).__next__)
    MODELS["poisson"](pl.from_pandas(awkward_frame(1000)).lazy())
    shown = capsys.readouterr().err
    assert "Pass 1," not in shown
    assert "Pass 5," in shown if at_terminal else not shown


def test_no_rows_are_refused(small):
    lazy = small[1]
    none = pl.col("x") > 9 if isinstance(lazy, pl.LazyFrame) else ds.field("x") > 9
    with pytest.raises(gk.GlmkitError, match="no rows"):
        gk.lm("amount ~ x", lazy.filter(none))


def test_a_scanner_is_pointed_to_its_dataset():
    with pytest.raises(gk.GlmkitError, match="Give a pyarrow Dataset"):
        gk.lm("amount ~ x", ds.dataset(pa.table(awkward_frame(100))).scanner())


def test_the_summary_is_the_same_and_counts_the_missing_rows(small):
    frame, lazy = small
    got, want = (
        str(MODELS["poisson"](d).summary()).split("Coefficients")[1] for d in (lazy, frame)
    )
    assert got == want
    assert "deleted due to missingness" in got


def test_dot_stands_for_the_schema(small):
    frame, lazy = small
    assert_same_fit(gk.lm("amount ~ .", lazy), gk.lm("amount ~ .", frame))


def test_declared_levels_keep_their_order():
    frame = pl.from_pandas(awkward_frame(500)).cast({"region": pl.Enum(["west", "south", "north"])})
    names = gk.lm("amount ~ region", frame.lazy()).coefficients.index
    assert names.tolist() == ["(Intercept)", "regionsouth", "regionnorth"]


def test_separation_is_found(tmp_path, opened):
    frame = awkward_frame(30_000)
    frame.loc[frame.shop == "s3", "count"] = 0
    with pytest.warns(gk.SeparationWarning, match="shops3"):
        fit = gk.glm("count ~ x + shop", opened(write(frame, tmp_path)), family="poisson")
    others = gk.glm("count ~ x + shop", frame, family="poisson", subset="shop != 's3'")
    assert abs(fit.coefficients["x"] - others.coefficients["x"]) < 0.002 * others.std_errors["x"]


def test_predictions_for_a_lazy_frame_are_lazy(small):
    frame, lazy = small
    fit = MODELS["learned state"](lazy)
    result = fit.predict(lazy, interval="confidence")
    assert isinstance(result, pl.LazyFrame | pa.RecordBatchReader)
    got = result.collect() if isinstance(result, pl.LazyFrame) else result.read_all()
    want = fit.predict(frame, interval="confidence")
    assert want["fit"].isna().any()
    pd.testing.assert_frame_equal(got.to_pandas(), want)


@pytest.mark.parametrize(
    "use",
    [
        lambda fit: fit.fitted_values,
        lambda fit: fit.residuals,
        lambda fit: fit.model_matrix(),
        lambda fit: fit.augment(),
        lambda fit: fit.predict(),
    ],
)
def test_results_by_row_say_that_they_need_memory(small, use):
    with pytest.raises(gk.GlmkitError, match="in memory"):
        use(gk.lm("amount ~ x", small[1]))


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("amount ~ ns(x, 4)", {}, "knots"),
        ("amount ~ I(x - median(x))", {}, "median"),
        ("amount ~ regoin", {}, "Did you mean 'region'"),
        ("amount ~ log(x)", {}, r"log\(x\) is not a number in rows 0, 1"),
        ("amount ~ x", {"weights": np.ones(1000)}, "not arrays"),
        ("amount ~ x", {"subset": "1:10"}, "order of the rows"),
        ("amount ~ x", {"subset": "size"}, "must be a condition"),
        ("amount ~ x", {"subset": "x > 5"}, "None of the 1,000 rows"),
    ],
)
def test_what_cannot_be_streamed_is_refused(small, formula, options, words):
    with pytest.raises(gk.GlmkitError, match=words):
        gk.lm(formula, small[1], **options)


def test_a_one_shot_iterator_is_refused():
    frame = awkward_frame(100)
    for once in (iter(pieces(frame)), pa.table(frame).to_reader()):
        with pytest.raises(gk.GlmkitError, match="only once"):
            gk.lm("amount ~ x", once)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.assign(x=d.x.where(d.index != 7, 0.0)),
        lambda d: d.assign(count=d["count"].to_numpy()[::-1]),
        lambda d: d.assign(shop=d.shop.replace("s1", "new")),
        lambda d: d.iloc[1:],
    ],
)
def test_data_that_changes_between_passes_is_an_error(tmp_path, change):
    frame = awkward_frame(1000)
    # Not polars, which keeps the files' old sizes and panics before a row is read.
    fit = gk.glm("count ~ x + shop", ds.dataset(write(frame, tmp_path)), family="poisson")
    write(change(frame), tmp_path)
    with pytest.raises(gk.GlmkitError, match="changed between two passes"):
        fit.summary()


def test_a_file_that_goes_between_passes_is_an_error(small, tmp_path):
    fit = gk.glm("count ~ x", small[1], family="poisson")
    (tmp_path / "3.parquet").unlink()
    with pytest.raises(gk.GlmkitError, match="could not be read"):
        fit.summary()


def test_clusters_that_change_between_passes_are_an_error():
    frame, shifts = pl.from_pandas(awkward_frame(1000)), itertools.count()
    restless = frame.lazy().map_batches(
        lambda rows: rows.with_columns((pl.int_range(1000) + next(shifts)).alias("size") % 7),
        projection_pushdown=False,
    )
    fit = gk.lm("amount ~ x", restless)
    with pytest.raises(gk.GlmkitError, match="changed between two passes"):
        fit.robust(cluster="size")


def test_a_streamed_fit_pickles(small):
    fit = MODELS["poisson"](small[1])
    assert str(pickle.loads(pickle.dumps(fit)).summary()) == str(fit.summary())


@pytest.mark.parametrize("response", ["answer", "size", "flag"])
def test_lazy_classes_keep_their_type_where_a_batch_is_all_missing(small, response):
    frame, lazy = small
    fit = gk.lda(f"{response} ~ z", frame)
    result = fit.predict(lazy)
    got = result.collect().to_arrow() if isinstance(result, pl.LazyFrame) else result.read_all()
    want = fit.predict(frame).to_numpy(dtype=object, na_value=None).tolist()
    assert repr(got["class"].to_pylist()) == repr(want)


def test_a_polars_that_hides_read_errors_is_refused(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.36.1")
    with pytest.raises(gk.GlmkitError, match=r"polars 1\.37"):
        gk.lm("y ~ x", pl.LazyFrame({"y": [1.0, 2, 4], "x": [1, 2, 3]}))
