"""A large fit reads the frame's own memory. It gives what a copy would, or raises."""

import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import glmkit as gk
from glmkit.errors import DataError
from glmkit.labelled import has_copy_on_write
from glmkit.sources import borrowing
from glmkit.sources.borrowing import BorrowedSource

pytestmark = pytest.mark.skipif(not has_copy_on_write(), reason="pandas frames are then copied")

ROWS, NAMES = 33_001, ["a", "b", "c", "w", "y"]
FRAMES = {
    "one block": lambda m: pd.DataFrame(m.T, columns=NAMES, copy=False),
    "polars": lambda m: pl.DataFrame(dict(zip(NAMES, m, strict=True))),
    "arrow": lambda m: pa.table(dict(zip(NAMES, m, strict=True))),
}
LATER = {
    "fitted": lambda fit: fit.fitted_values,
    "robust": lambda fit: fit.robust().std_errors,
    "update": lambda fit: fit.update(". ~ . - c").coefficients,
    "drop1": lambda fit: fit.drop1().to_frame(),
    "augment": lambda fit: fit.augment(),
    "pickle": lambda fit: pickle.loads(pickle.dumps(fit)).fitted_values,
}


@pytest.fixture(autouse=True)
def _small_frames_lend(monkeypatch):
    monkeypatch.setattr(borrowing, "_LEAST_CELLS", 100_001)


def memory(rows=ROWS):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, rows))
    return np.vstack([x, rng.integers(1, 4, rows), rng.logistic(x[0] - x[1] / 2) > 0])


def logit(data, formula="y ~ a + b + c", **options):
    return gk.glm(formula, data, "binomial", **options)


def is_borrowed(fit):
    return isinstance(fit._data.source, BorrowedSource)


@pytest.mark.parametrize("family", ["gaussian", "binomial", "poisson"])
@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a + b + c", {}),
        ("y ~ c + b + a + g + h", {"weights": "w", "offset": "a / 9"}),
        ("y ~ 0 + a + b + c", {}),
        ("y ~ a + b + c + I(a + b) + far + b:g + factor(w)", {}),
    ],
)
@pytest.mark.filterwarnings("ignore:The errors of")
def test_it_gives_what_a_copy_gives(family, formula, options):
    frame, places = FRAMES["one block"](memory()), np.arange(ROWS)
    frame = frame.assign(far=1e6 + places % 11, g=pd.Categorical(places % 7))
    frame["h"] = (places % 13).astype(str)
    got, want = (gk.glm(formula, d, family, **options) for d in (frame, dict(frame.items())))
    assert is_borrowed(got)
    assert not is_borrowed(want)
    for name in ("coefficients", "std_errors", "fitted_values", "null_deviance", "loglik"):
        np.testing.assert_allclose(getattr(got, name), getattr(want, name), 1e-8, 1e-11)
    np.testing.assert_allclose(*(f.robust(cluster="h").std_errors for f in (got, want)), 1e-7)


@pytest.mark.parametrize("order", ["C", "F"])
def test_lm_borrows_beside_missing_rows_and_in_any_order(order):
    numbers = np.array(memory(), order=order)
    numbers[1, ::50] = np.nan
    fit = gk.lm("y ~ a + b + c", FRAMES["one block"](numbers), subset="w > 1")
    kept = numbers[:, (numbers[3] > 1) & ~np.isnan(numbers[1])]
    want = np.linalg.lstsq(np.vstack([np.ones(kept.shape[1]), kept[:3]]).T, kept[4])[0]
    assert is_borrowed(fit)
    np.testing.assert_allclose(fit.coefficients, want, 1e-9)


def test_a_few_rows_of_a_large_frame_are_still_centred():
    frame = FRAMES["one block"](memory()).round(2)
    far = frame.assign(b=frame.b * 100 + 1e12)
    got, want = (gk.lm("y ~ a + b + c", d, subset="a > 1") for d in (far, frame))
    np.testing.assert_allclose(got.coefficients["b"] * 100, want.coefficients["b"], 1e-9)


def test_an_infinite_value_is_still_refused():
    numbers = memory()
    numbers[2, -1] = np.inf
    with pytest.raises(DataError, match="c is infinite in row 33000"):
        logit(FRAMES["one block"](numbers))


def swap(column):
    column[[5, 5 + 1021]] = column[[5 + 1021, 5]]


def flip_two(column):
    column[[8, 9]] *= -1


def nudge_last(column):
    column[-1] = np.nextafter(column[-1], 9)


@pytest.mark.parametrize("kind", FRAMES)
@pytest.mark.parametrize("write", [swap, flip_two, nudge_last, np.ndarray.sort])
def test_a_write_behind_the_frame_raises(kind, write):
    numbers = memory()
    fit = logit(FRAMES[kind](numbers))
    new = {"a": 1.0, "b": 2.0, "c": 3.0}
    before = fit.predict(new)
    write(numbers[1])
    for result in LATER.values():
        with pytest.raises(DataError, match=r"^b has been changed"):
            result(fit)
    assert fit.predict(new).equals(before)


@pytest.mark.parametrize("name", ["y", "w"])
@pytest.mark.parametrize("figure", ["null_deviance", "loglik"])
def test_figures_that_read_only_the_response_check_it(name, figure):
    numbers = memory()
    fit = logit(FRAMES["one block"](numbers), weights="w")
    numbers[NAMES.index(name)].sort()
    with pytest.raises(DataError, match=f"^{name} has been changed"):
        getattr(fit, figure)


def test_an_array_of_weights_is_not_carried_to_rows_that_were_sorted_behind_the_frame():
    numbers = memory()
    frame = FRAMES["one block"](numbers).assign(unused=np.arange(ROWS))
    fit = logit(frame, weights=numbers[3])
    numbers[:] = numbers[:, numbers[0].argsort()]
    with pytest.raises(DataError, match=r"^y has been changed"):
        fit.update(data=frame)


@pytest.mark.parametrize("fitter", [gk.feols, partial(gk.feglm, family="poisson")])
def test_a_varying_slope_keeps_its_own_copy(fitter):
    numbers = memory()
    fits = [fitter("y ~ b + c | w[a]", FRAMES["one block"](m)) for m in (numbers, memory())]
    for _ in range(borrowing._MOST_VERIFIED_PASSES + 1):
        fits[0].model_matrix()
    numbers[0].sort()
    new = {"a": 1.0, "b": 2.0, "c": 3.0, "w": 2.0}
    np.testing.assert_allclose(*(fit.predict(new) for fit in fits), 1e-9)


def test_a_frames_own_edits_change_nothing():
    want = [result(logit(FRAMES["one block"](memory()))) for result in LATER.values()]
    pandas, polars = FRAMES["one block"](memory()), FRAMES["polars"](memory()) * 1
    fits = logit(pandas), logit(polars)
    pandas.loc[3, "a"] = 99.0
    pandas["b"] *= 2
    pandas.iloc[:, 4] = 0.0
    pandas *= 3
    polars[3, "a"] = 99.0
    polars.drop_in_place("b")
    for fit in fits:
        assert is_borrowed(fit)
        for result, expected in zip(LATER.values(), want, strict=True):
            np.testing.assert_allclose(result(fit), expected, 1e-7, 1e-10)


def test_what_the_caller_can_change_is_copied():
    numbers = memory()
    frame, outside = FRAMES["one block"](memory()), numbers[0]
    fits = [
        logit(dict(zip(NAMES, numbers, strict=True))),
        logit(frame, "y ~ z + b + c - w", context={"z": outside}),
        logit(frame, "y ~ f(a) + b + c", context={"f": lambda _: outside}),
    ]
    numbers[:] = 0
    for fit in fits:
        np.testing.assert_allclose(fit.fitted_values, logit(frame).fitted_values, 1e-8)


def test_blocks_that_are_kept_are_private():
    numbers = memory()
    source = logit(FRAMES["one block"](numbers))._data.source
    blocks = source.map(lambda block: block) + source.reduce(lambda block: [block])
    want = np.tile(numbers[[0, 1, 2, 4]], 2)
    numbers[:] = 0
    np.testing.assert_array_equal(np.hstack([[*b.x.dense[1:], b.y] for b in blocks]), want)


def test_the_fit_and_its_summary_hold_no_copy():
    numbers = memory(400_000)
    frame = FRAMES["one block"](numbers)
    tracemalloc.start()
    fit = logit(frame)
    fit.summary()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < numbers.nbytes / 4


def test_work_of_many_passes_gets_a_copy():
    numbers = memory()
    fit = logit(FRAMES["one block"](numbers))
    gk.anova(fit)
    numbers[:] = 0

    np.testing.assert_allclose(
        fit.fitted_values, logit(FRAMES["one block"](memory())).fitted_values, 1e-12
    )
