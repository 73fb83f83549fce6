import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest
from large_data import MODELS, assert_same_fit, awkward_frame, pieces

import glmkit as gk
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
        ("amount ~ x", {"subset": "1:10"}, "must be a condition"),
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
    fit = gk.glm("count ~ x + shop", OPENERS["polars"](write(frame, tmp_path)), family="poisson")
    write(change(frame), tmp_path)
    with pytest.raises(gk.GlmkitError, match="changed between two passes"):
        fit.summary()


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
