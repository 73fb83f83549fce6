"""step and update."""

import numpy as np
import pandas as pd
import pytest
from compared import AIR, CASES, MTCARS, cases, lines, run
from oracle import assert_close

import glmkit as gk
from glmkit.errors import DataError, OptionError


@pytest.mark.parametrize("case", cases("gk.step"))
def test_the_trace_is_rs(case, capsys):
    fit, wanted = run(case), lines(CASES[case] + "\n")
    assert lines(capsys.readouterr().out) == wanted
    assert fit.formula == [line for line in wanted if " ~ " in line][-1]


def test_rows_stay_out_when_their_missing_variable_goes(capsys):
    fit = gk.lm("Ozone ~ Solar.R + Wind + Temp", AIR, weights="Month", subset="Day > 1")
    chosen = gk.step(fit, k=15, trace=False)
    assert chosen.formula == "Ozone ~ Wind + Temp"
    assert chosen.residuals.index.equals(fit.residuals.index)
    wanted = gk.lm(chosen.formula, AIR.dropna(), weights="Month", subset="Day > 1")
    assert_close(chosen.coefficients, wanted.coefficients)
    assert not capsys.readouterr().out


def test_step_refuses_other_rows_and_families_without_an_aic():
    with pytest.raises(DataError, match="same rows"):
        gk.step(gk.lm("Ozone ~ Wind", AIR), "~ . + Solar.R")
    with pytest.raises(DataError, match="quasipoisson"):
        gk.step(gk.glm("carb ~ wt", MTCARS, "quasipoisson"))
    with pytest.raises(OptionError, match="hp is not a term"):
        gk.step(gk.lm("mpg ~ wt", MTCARS), {"lower": "~ hp"})


def test_update_keeps_every_option():
    options = {
        "link": "probit",
        "method": "firth",
        "weights": MTCARS["carb"],
        "offset": "qsec / 20",
        "subset": "hp > least",
        "contrasts": {"factor(cyl)": "contr.sum"},
        "context": {"least": 60, "half": lambda v: v / 2},
    }
    fit = gk.glm("am ~ factor(cyl) + drat", MTCARS, "binomial", **options)
    wanted = gk.glm("am ~ factor(cyl) + half(wt)", MTCARS, "binomial", **options)
    assert str(fit.update(". ~ . - drat + half(wt)").summary()) == str(wanted.summary())
    assert fit.update("~ drat", subset=None).nobs == 32


def test_update_takes_other_data_but_not_with_old_arrays():
    fit, first = gk.lm("mpg ~ wt", MTCARS), MTCARS.head(20)
    assert "data = first" in repr(fit.update(data=first))
    weighted = fit.update(weights=np.arange(1.0, 33))
    assert weighted.update("~ . + new", MTCARS.assign(new=MTCARS["hp"])).rank == 3
    with pytest.raises(OptionError, match="weights was given as an array"):
        weighted.update(data=MTCARS.iloc[::-1].reset_index())
    with pytest.raises(OptionError, match="Did you mean 'weights'"):
        fit.update(weight="hp")


def test_update_reads_new_variables_from_the_caller():
    t, x, z = (pd.Series(MTCARS[name].to_numpy(copy=True)) for name in ("mpg", "wt", "hp"))
    fit, wanted = gk.lm("t ~ x"), gk.lm("t ~ x + z", {"t": t, "x": x, "z": z}).coefficients
    x[:] = 0
    assert_close(fit.update("~ . + z").coefficients, wanted)
    assert_close(gk.step(fit, "~ . + z", trace=False).coefficients, wanted)


@pytest.mark.parametrize("options", [{"type": "HC1"}, {"cluster": "Day", "type": "HC0"}])
def test_update_keeps_a_robust_covariance(options):
    fit = gk.lm("Ozone ~ Wind", AIR)
    for change in ({"formula": "~ . + Solar.R"}, {"data": AIR.iloc[:100]}):
        wanted = fit.update(**change).robust(**options).std_errors
        assert_close(fit.robust(**options).update(**change).std_errors, wanted)


def test_clusters_given_as_an_array_stay_with_their_rows():
    fit, days = gk.lm("Ozone ~ Wind", AIR), AIR["Day"].to_numpy(copy=True)
    wanted = fit.update("~ . + Solar.R").robust(cluster="Day").std_errors
    of_all, of_used = fit.robust(cluster=days), fit.robust(cluster=days[AIR["Ozone"].notna()])
    days[:] = 0
    for robust in (of_all, of_used):
        assert_close(robust.update("~ . + Solar.R").std_errors, wanted)
    with pytest.raises(DataError, match="missing in 37"):
        of_used.update("Temp ~ .")
    with pytest.raises(OptionError, match="other rows"):
        of_all.update(data=AIR.iloc[::-1].reset_index())


def test_clusters_come_from_the_callers_variables_too():
    y, x, z, firm = (MTCARS[name].to_numpy() for name in ("mpg", "wt", "hp", "carb"))  # noqa: RUF059
    wanted = gk.lm("mpg ~ wt + hp", MTCARS).robust(cluster="carb").std_errors.to_numpy()
    assert_close(gk.lm("y ~ x").robust(cluster="firm").update("~ . + z").std_errors, wanted)


def test_streamed_fits_are_updated_and_keep_their_rows_in_step():
    lazy = pytest.importorskip("polars").from_pandas(AIR).lazy()
    formula, options = "Ozone ~ Solar.R + Wind + Temp", {"weights": "Month", "subset": "Day > 1"}
    held, streamed = gk.lm(formula, AIR, **options), gk.lm(formula, lazy, **options)
    for change in (
        lambda fit: gk.step(fit, k=15, trace=False),
        lambda fit: fit.robust(cluster="Day").update("~ . - Solar.R"),
    ):
        assert change(streamed).nobs == change(held).nobs
        assert_close(change(streamed).std_errors, change(held).std_errors)
    everything = gk.lm("Ozone ~ .", AIR)
    assert_close(everything.update(data=lazy).coefficients, everything.coefficients)


def test_none_removes_an_option():
    fit = gk.glm("am ~ wt", MTCARS, "binomial", link="probit", method="firth")
    wanted = gk.glm("am ~ wt", MTCARS, "binomial", link="probit").coefficients
    assert_close(fit.update(method=None).coefficients, wanted)
    with pytest.raises(OptionError, match="part of the family"):
        fit.update(link=None)


def test_a_dropped_term_can_come_back():
    rng = np.random.default_rng(1345)
    x = rng.normal(size=(20, 7)) @ rng.normal(size=(7, 7))
    fit = gk.lm("y ~ .", pd.DataFrame(x, columns=list("yabcdef")))
    assert gk.step(fit, trace=False).aic < gk.step(fit, direction="backward", trace=False).aic
