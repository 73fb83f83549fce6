"""What a formula takes from its caller: `d$x`, and variables when data is left out."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from oracle import assert_close

import glmkit as gk

FRAME = pd.DataFrame({"g": list("AABBCC"), "n": [0, 0, 2, 1, 4, 3], "x": [1, 3, 2, 5, 4, 9]})
NEW = FRAME.assign(x=FRAME.x + 1)
R_COEFFICIENTS = [0.3508587, 1.8845072, 4.2935932, -0.6387308]  # of n ~ g + log(x)

u = np.arange(6.0)
v = 5 * u


@pytest.mark.parametrize("spelling", ["d${}", 'd[["{}"]]', 'd[, "{}"]', 'd["{}"]'])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas, pa.table, dict])
@pytest.mark.parametrize("has_data", [True, False])
def test_a_frames_columns(spelling, kind, has_data, tmp_path):
    d = kind(FRAME)
    n, g, x = map(spelling.format, "ngx")
    fit = gk.lm(f"{n} ~ {g} + log({x})", d if has_data else None)
    assert fit.coefficients.index.tolist() == ["(Intercept)", f"{g}B", f"{g}C", f"log({x})"]
    assert_close(fit.coefficients, R_COEFFICIENTS, atol=1e-6)
    fit.save(tmp_path / "fit")
    want = gk.lm("n ~ g + log(x)", FRAME).predict(NEW)
    for each in (fit, gk.load(tmp_path / "fit"), gk.lm(f"{n} ~ {g}", d).update(f"~ . + log({x})")):
        assert_close(each.predict(NEW), want)
        assert_close(each.predict({"g": "A", "x": 2}), want[:1])
        with pytest.raises(gk.FormulaError, match="no column 'x'"):
            each.predict(NEW[["g"]])
    assert_close(fit.predict(pl.from_pandas(NEW).lazy()).collect().to_numpy().ravel(), want)


def test_in_options_batches_and_other_models():
    d = FRAME
    want = gk.lm("n ~ x", FRAME, weights="x", subset="n < 4").coefficients
    for data in (d, None):
        assert_close(gk.lm("d$n ~ d$x", data, weights="d$x", subset="d$n < 4").coefficients, want)
    assert gk.lm("d$n ~ .", d).coefficients.index.tolist() == ["(Intercept)", "gB", "gC", "x"]
    assert_close(gk.kernel_lm("d$n ~ d$x", d).predict(NEW), gk.kernel_lm("n ~ x", d).predict(NEW))
    assert_close(gk.lm("d$n ~ d$x").predict({"d$x": NEW.x}), gk.lm("n ~ x", d).predict(NEW))
    assert gk.lda("d$g ~ d$x").predict(NEW).tolist() == gk.lda("g ~ x", d).predict(NEW).tolist()
    d = pl.from_pandas(FRAME).lazy()
    assert_close(gk.lm("d$n ~ d$g + log(d$x)", d).coefficients, R_COEFFICIENTS, atol=1e-6)


def test_another_frame_is_never_taken_for_the_data():
    d, other = FRAME, NEW
    fit = gk.lm("d$n ~ d$x", d)
    for attempt in (
        lambda: gk.lm("n ~ other$x", d),
        lambda: gk.lm("n ~ other$x", d, context={"other": other}),
        lambda: gk.lm("n ~ nowhere$x", d),
        lambda: gk.lm("n ~ x", d, weights="other$x"),
        lambda: fit.update("~ other$x"),
        lambda: fit.robust(cluster="other$g"),
    ):
        with pytest.raises(gk.FormulaError, match="alone"):
            attempt()


def test_several_frames_without_data():
    a, b = FRAME, NEW.assign(x=NEW.x**2).iloc[::-1]
    both = a.assign(z=b.x)
    fit = gk.lm("a$n ~ a$x").update("~ . + b$x")
    assert_close(fit.coefficients, gk.lm("n ~ x + z", both).coefficients)
    assert_close(fit.update("~ b$x").coefficients, gk.lm("n ~ z", both).coefficients)
    assert_close(fit.predict({"a$x": a.x, "b$x": both.z}), fit.fitted_values)
    with pytest.raises(gk.FormulaError, match=r"needs a column 'a\$x'"):
        fit.predict(NEW)


def test_nested_scopes_see_the_enclosing_functions_variables():
    u = np.arange(6.0)
    v = 2 * u  # noqa: F841

    def inner():
        return [[gk.lm(f) for f in ["v ~ u"]] for _ in "ab"][1][0]

    def elsewhere(function):
        v = 9 * u  # noqa: F841
        return function()

    fits = [inner(), next(gk.lm(f) for f in ["v ~ u"]), elsewhere(lambda: gk.lm("v ~ u"))]
    assert_close([fit.coefficients["u"] for fit in fits], [2, 2, 2])


def test_a_nested_scope_still_sees_globals():
    assert_close(next(gk.lm(f) for f in ["v ~ u"]).coefficients["u"], 5)


def test_variables_that_are_gone_are_not_replaced_by_globals():
    def later():
        v = 2 * u  # noqa: F841
        return (gk.lm(f) for f in ["v ~ u"])

    with pytest.raises(gk.FormulaError, match="which variable v"):
        next(later())
    v = 3 * u  # noqa: F841
    with ThreadPoolExecutor(1) as pool, pytest.raises(gk.FormulaError, match="data="):
        pool.submit(lambda: gk.lm("v ~ u")).result()


class Study:
    @staticmethod
    @cache
    def fitter():
        return lambda: gk.lm("v ~ u")


def test_globals_are_seen_from_other_threads_and_after_the_enclosing_function_returns():
    with ThreadPoolExecutor(1) as pool:
        for function in (lambda: gk.lm("v ~ u"), Study.fitter()):
            assert_close(pool.submit(function).result().coefficients["u"], 5)
        fit = pool.submit(lambda: gk.lm("FRAME$n ~ FRAME$g + log(FRAME$x)", FRAME)).result()
    assert_close(fit.coefficients, R_COEFFICIENTS, atol=1e-6)


def test_later_changes_to_the_options_do_not_reach_update():
    matrix, shift = np.array([[1, 0], [0, 1], [-1, -1.0]]), np.array([1.0])
    contrasts, context = {"g": matrix}, {"shift": shift}
    fit = gk.lm("n ~ g", FRAME, contrasts=contrasts, context=context)
    before = fit.update("~ . + log(x + shift)").coefficients
    matrix *= 5
    shift += 3
    contrasts["g"], context["shift"] = "contr.helmert", 7
    assert fit.update("~ . + log(x + shift)").coefficients.equals(before)


def test_effects_of_a_frames_column():
    d = gk.dataset("mtcars")
    want = gk.lm("mpg ~ wt + factor(cyl)", d).margins().to_frame()
    for data in (d, None):
        assert_close(gk.lm("d$mpg ~ d$wt + factor(d$cyl)", data).margins().to_frame(), want)
