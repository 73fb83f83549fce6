"""What `check` finds in rows, series and tables, and that its advice works as it is pasted."""

import numpy as np
import pandas as pd
import pytest
from diagnostic_cases import simulated
from scipy.signal import lfilter

import glmkit as gk


def pasted(fit, kind):
    """The result of the call that is printed for a finding."""
    call = dict(fit.check())[kind].splitlines()[-1]
    assert f"\n    {call}" in str(fit.check())
    return eval(f"fit.{call}", {"fit": fit})


@pytest.mark.parametrize("subset", [None, 'g != "a"', "3:90", np.arange(100) > 4])
@pytest.mark.parametrize("labels", [np.arange(100), np.arange(100)[::-1], np.arange(100) // 2])
def test_the_advice_drops_the_row_named_and_no_other(labels, subset):
    data = simulated(100)
    data.loc[7, ["x", "normal"]] = 6, -8
    data.loc[5, "x"] = np.nan
    fit = gk.lm("normal ~ x", data.set_axis(labels), subset=subset)
    assert f"row {labels[7]}," in dict(fit.check())["influential rows"]
    before = fit.model_matrix()["x"]
    assert pasted(fit, "influential rows").model_matrix()["x"].equals(before[before != 6])


def test_a_distance_near_two_is_reported_on_35_rows():
    data = simulated(35)
    data.loc[3, ["x", "normal"]] = 5, -0.3
    fit = gk.lm("normal ~ x + z", data)
    assert 1 < fit.influence()["cooks_distance"].max() < 2.5
    assert "row 3," in dict(fit.check())["influential rows"]


@pytest.mark.parametrize("correlation", [0.6, -0.6])
def test_autocorrelation_and_its_remedy(correlation):
    noise = lfilter([1], [1, -correlation], np.random.default_rng(0).normal(size=150))
    fit = gk.lm("y ~ t", {"t": np.arange(150), "y": np.arange(150) / 9 + noise})
    assert ("too small" if correlation > 0 else "too large") in dict(fit.check())["autocorrelation"]
    assert "autocorrelation" in dict(fit.robust().check())
    assert "Newey-West" in str(pasted(fit, "autocorrelation").summary())
    assert not pasted(fit, "autocorrelation").check()


def test_a_rising_series_is_not_taken_for_sorted_rows():
    growth = np.cumsum(np.random.default_rng(0).exponential(size=100))
    assert "autocorrelation" in dict(gk.lm("y ~ t", {"t": range(100), "y": growth}).check())


def test_sorted_and_paired_rows_are_no_fault():
    data = simulated(400).assign(pair=np.arange(400) // 2)
    assert not gk.lm("normal ~ x + g", data.sort_values("normal")).check()
    assert not gk.glm("binary ~ x + g", data.sort_values("binary"), "binomial").check()
    assert not gk.lm("normal ~ x + factor(pair)", data).check()


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("counts", [[60, 20, 15, 70], [90, 30, 10, 25, 40, 35, 8, 30, 80]])
def test_a_table_that_does_not_fit_is_told_to_add_the_interaction(counts, lazy):
    a, b = np.divmod(np.arange(len(counts)), int(len(counts) ** 0.5))
    data = pd.DataFrame({"n": counts, "a": a.astype(str), "b": b})
    data = pytest.importorskip("polars").from_pandas(data).lazy() if lazy else data
    fit = gk.glm("n ~ a + factor(b)", data, "poisson")
    assert list(dict(fit.check())) == ["lack of fit"]
    assert "glm_nb" not in str(fit.check())
    assert pasted(fit, "lack of fit").to_frame().loc["a:factor(b)", "Deviance"] < 1e-6
