"""fixest's i(), in any model."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, numbers, reference

import glmkit as gk

R = reference("panels")
D = pd.DataFrame({name: v if name == "f" else numbers(v) for name, v in R["data"].items()})


@pytest.mark.parametrize("term", R["indicators"])
def test_as_fixest_in_memory_in_batches_and_from_a_file(term):
    wanted, lazy = R["indicators"][term], pl.from_pandas(D).lazy()
    for data in (D, lazy):
        fit = gk.lm(f"y ~ {term}", data)
        assert fit.coefficients.index.tolist() == list(wanted)
        assert_close(fit.coefficients, list(wanted.values()))
    fit.save(file := io.BytesIO())
    loaded = gk.load(io.BytesIO(file.getvalue()))
    assert_close(loaded.predict(D.tail(2)), gk.lm(f"y ~ {term}", D).predict().tail(2))


def test_margins_compare_its_levels():
    fit = gk.glm("count ~ i(t, z, ref = 3)", D, "poisson")
    found = fit.margins("t").to_frame()
    means = [fit.predict(D.assign(t=t), "response").mean() for t in range(1, 9)]
    assert_close(found["estimate"], np.subtract(means[1:], means[0]))


def test_bad_and_new_levels_are_named():
    with pytest.raises(gk.DataError, match="t has no level -1"):
        gk.lm("y ~ i(t, ref = -1)", D)
    with pytest.raises(gk.FormulaError, match=r"I\(x\^2\)"):
        gk.lm("y ~ i(x^2)", D)
    fit, new = gk.lm("y ~ i(t, x, ref = 1)", D), {"t": [9], "x": [1]}
    with pytest.raises(gk.DataError, match="did not have: '9'"):
        fit.predict(new)
    assert fit.predict(new, unseen="nan").isna().all()


@pytest.mark.parametrize(("term", "period"), [("i(t, x, ref = 3)", 3), ("i(t)", 1)])
def test_an_event_study_shows_its_reference(term, period):
    fit = gk.feols(f"y ~ z + {term} | id", D)
    ax = fit.plot_coefficients(keep="t")
    points, ring = (line.get_xydata() for line in ax.lines if line.get_marker() == "o")
    assert_close(points.T, [np.delete(np.arange(1, 9), period - 1), fit.coefficients.iloc[1:]])
    assert (ring.tolist(), ax.get_xlabel()) == ([[period, 0]], "t")
    plt.close("all")
