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


@pytest.mark.parametrize("levels", [3, 60])
@pytest.mark.parametrize("by", ["", ":z", ":g"])
def test_codes_are_the_columns_that_they_stand_for(levels, by):
    rng = np.random.default_rng(levels)
    d = pd.DataFrame(rng.normal(1, 1, size=(1500, 3)), columns=["x", "z", "y"])
    d["f"], d["g"] = np.arange(1500) % levels, rng.choice(["a", "b"], 1500)
    d.loc[:5, "x"] = [0, np.nan, 0, 0, np.nan, 0]
    packed = gk.lm(f"y ~ x + i(f, x, ref = 0){by}", d)
    spelled = [f"I(x * as.numeric(f == {level})){by}" for level in range(1, levels)]
    plain = gk.lm("y ~ x + " + " + ".join(spelled), d)
    assert_close(np.sort(packed.std_errors), np.sort(plain.std_errors))
    assert_close(packed.predict(d, se_fit=True), plain.predict(d, se_fit=True))
    assert_close(packed.margins("x").to_frame(), plain.margins("x").to_frame(), 1e-5)
    means = [packed.predict(d.assign(f=f, x=2.0, z=1.0, g="a")[:1]).item() for f in range(levels)]
    assert_close(
        packed.emmeans("f", at={"x": 2, **{":z": {"z": 1}, ":g": {"g": "a"}}.get(by, {})})
        .to_frame()
        .iloc[:, 0],
        means,
    )


@pytest.mark.parametrize("levels", [3, 50])
def test_naive_bayes_takes_its_columns_as_numbers(levels):
    rng, f = np.random.default_rng(0), np.arange(1000) % levels
    d = {"f": f, "x": rng.normal(size=1000), "c": np.arange(1000) // 500}
    d["g"] = rng.integers(45, size=1000).astype(str)
    spelled = " + ".join(f"I(x * (f == {level}))" for level in range(1, levels))
    packed, plain = (gk.naive_bayes(f"c ~ g + {x}", d) for x in ("i(f, x, ref = 0)", spelled))
    new = pd.DataFrame(d).iloc[:9].assign(g=["new", *d["g"][1:9]])
    assert_close(*(fit.predict(new, type="probs", unseen="average") for fit in (packed, plain)))


def test_inside_a_function_it_is_a_matrix():
    plain = gk.lm("y ~ i(t, x, ref = 1) + offset(z * (t == 2))", D)
    for data in (D, pl.from_pandas(D).lazy()):
        fit = gk.lm("y ~ I(2 * i(t, x, ref = 1)) + offset(i(t, z, keep = 2))", data)
        assert_close(2 * fit.coefficients.to_numpy()[1:], plain.coefficients.to_numpy()[1:])
        assert_close(fit.predict(D), plain.predict(D))
    counts = gk.glm("cbind(i(t, keep = 2:3)) ~ x", D, "binomial")
    chosen = gk.glm("t == 2 ~ x", D, "binomial", subset="t %in% 2:3")
    assert_close(counts.coefficients, chosen.coefficients, 1e-5)


def test_thousands_of_levels():
    f, (x, y) = np.arange(30_000) % 3000, np.random.default_rng(0).normal(size=(2, 30_000))
    fit = gk.lm("y ~ 0 + i(f, x, ref = 0)", {"f": f, "x": x, "y": y})
    assert_close(fit.coefficients, (np.bincount(f, x * y) / np.bincount(f, x * x))[1:])


def test_bad_and_new_levels_are_named():
    with pytest.raises(gk.DataError, match="t has no level -1"):
        gk.lm("y ~ i(t, ref = -1)", D)
    with pytest.raises(gk.FormulaError, match=r"I\(x\^2\)"):
        gk.lm("y ~ i(x^2)", D)
    with pytest.raises(gk.FormulaError, match="inside cbind"):
        gk.glm("i(t, keep = 2:3) ~ x", D, "binomial")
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


def test_a_users_own_function_named_i_takes_its_place():
    cars, context, file = gk.dataset("cars"), {"i": np.power}, io.BytesIO()
    fit = gk.lm("dist ~ i(speed, 2) + log(i(speed, 3))", cars, context=context)
    wanted = gk.lm("dist ~ I(speed^2) + log(speed^3)", cars)
    assert fit.coefficients.index[1] == "i(speed, 2)"
    fit.save(file)
    file.seek(0)
    assert_close(gk.load(file, context=context).predict(cars), wanted.fitted_values, 1e-10)
