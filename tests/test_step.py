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
        weighted.update(data=MTCARS.iloc[::-1])
    with pytest.raises(OptionError, match="Did you mean 'weights'"):
        fit.update(weight="hp")


def test_update_reads_new_variables_from_the_caller():
    t, x, z = (pd.Series(MTCARS[name].to_numpy(copy=True)) for name in ("mpg", "wt", "hp"))
    fit, wanted = gk.lm("t ~ x"), gk.lm("t ~ x + z", {"t": t, "x": x, "z": z}).coefficients
    x[:] = 0
    assert_close(fit.update("~ . + z").coefficients, wanted)
    assert_close(gk.step(fit, "~ . + z", trace=False).coefficients, wanted)


def test_update_never_loses_a_robust_covariance():
    fit = gk.lm("mpg ~ wt + hp", MTCARS)
    wanted = fit.update("~ wt").robust("HC1").std_errors
    assert_close(fit.robust("HC1").update("~ wt").std_errors, wanted)
    with pytest.raises(OptionError, match="clustered"):
        fit.robust(cluster="carb").update("~ wt")
