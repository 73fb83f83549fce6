"""Cross-validation agrees with R and with loops by hand, and learns nothing from held-out rows."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import DATA, fit_of
from oracle import assert_close, reference
from threadpoolctl import threadpool_limits

import glmkit as gk
from glmkit.inference.resampling import attempts
from glmkit.inference.resampling.learning import learns_from_rows
from glmkit.toolbox import held_out

R = reference("validation")
CARS = gk.dataset("mtcars")
FOLDS = np.arange(len(DATA)) % 3


def through_the_formula(monkeypatch):
    monkeypatch.setattr(held_out, "learns_from_rows", lambda data: True)


def by_hand(fitted, data, folds):
    parts = [fitted(data[folds != k]).predict(data[folds == k], "response") for k in set(folds)]
    return pd.concat(parts).loc[data.index]


@pytest.mark.parametrize("name", R["folds"])
def test_predictions_are_those_of_a_loop_in_r(name):
    case = R["folds"][name]
    data = gk.dataset(case["data"])
    fit = getattr(gk, case["model"])(case["formula"], data, **case["options"])
    found = gk.cross_validate(fit, np.arange(len(data)) % 4).predictions
    assert found.index.equals(fit.predict().index)
    assert_close(found, case["predictions"], 1e-4)


def test_leave_one_out_is_cv_glm():
    linear = gk.cross_validate(gk.lm("mpg ~ poly(wt, 2) + factor(cyl)", CARS), "loo")
    assert linear.scores["rmse"] ** 2 == pytest.approx(R["leave_one_out"]["lm"], rel=1e-10)
    logit = gk.glm("case ~ spontaneous + induced", gk.dataset("infert"), "binomial")
    brier = gk.cross_validate(logit, "loo").scores["brier"]
    assert brier == pytest.approx(R["leave_one_out"]["logit"], rel=1e-6)


def test_leverages_equal_refits(monkeypatch):
    options = {"weights": "gear", "offset": "log(hp)", "subset": "mpg < 33"}
    fit = gk.lm("mpg ~ scale(wt) * factor(am) + I(2 * wt) + factor(carb)", CARS, **options)
    assert held_out.HeldOut(fit).has_closed_form
    with pytest.warns(gk.GlmkitWarning, match="No prediction for 2 of the 31 rows"):
        quick = gk.cross_validate(fit, "loo")
        through_the_formula(monkeypatch)
        slow = gk.cross_validate(fit, "loo")
    assert_close(quick.predictions, slow.predictions)
    assert_close(quick.to_frame(), slow.to_frame())


def many_rows(count=24_000):
    rng = np.random.default_rng(3)
    x, g = rng.normal(50, 2, count), rng.integers(8, size=count)
    y = rng.random(count) < 1 / (1 + np.exp(25 - x / 2 - g / 8))
    return pd.DataFrame({"x": x, "g": g.astype(str), "y": y, "w": rng.integers(1, 4, count)})


QUICK = {
    "lm": lambda: fit_of("lm", "poly(x, z, degree = 2) + g", weights="n"),
    "glm": lambda: fit_of("glm", "scale(x) * g + I(2 * z) + z", offset="log(n)"),
    "glm_nb": lambda: fit_of("glm_nb", weights="n"),
    "multinom": lambda: fit_of("multinom", weights="n"),
    "firth": lambda: gk.glm("side ~ x + g", DATA, "binomial", method="firth"),
    "probit": lambda: gk.glm("I(count > 3) ~ x + g", DATA, "binomial", link="probit"),
    "large": lambda: gk.glm("y ~ x + g", many_rows(), "binomial", weights="w"),
}


@pytest.mark.parametrize("name", QUICK)
def test_refits_of_encoded_rows_equal_refits_of_the_formula(name, monkeypatch):
    fit = QUICK[name]()
    assert not learns_from_rows(fit._data)
    quick = gk.cross_validate(fit, 3)
    through_the_formula(monkeypatch)
    slow = gk.cross_validate(fit, 3)
    assert_close(quick.predictions, slow.predictions, 2e-4)
    assert_close(quick.scores, slow.scores, 1e-4)


LEARNING = {
    "knots": ("lm", "ns(x, 4) + bs(z, df = 5)", {}),
    "no margin": ("lm", "poly(x, 2):z", {}),
    "no intercept": ("lm", "0 + scale(x)", {}),
    "inside poly": ("lm", "poly(abs(x - median(x)), 2)", {}),
    "breaks": ("lm", "cut(x, c(-Inf, quantile(x, 1:2 / 3), Inf))", {}),
    "target coding": ("lm", "ave(size, g)", {}),
    "order of levels": ("lm", "as.numeric(reorder(g, size))", {}),
    "own function": ("lm", "I(centred(x)^2)", {"context": {"centred": lambda x: x - x.mean()}}),
    "offset": ("lm", "z", {"offset": "x / sd(x)"}),
    "weights": ("lm", "z", {"weights": "1 + (x > mean(x))"}),
    "theta": ("glm_nb", "x + g", {}),
    "penalty": ("ridge", "scale(x) + z", {"penalty": None}),
    "evidence": ("bayes_lm", "x + z", {"alpha": None, "beta": None}),
    "width": ("kernel_lm", "x + z", {"kernel": None, "penalty": None, "scale": True}),
}


@pytest.mark.parametrize("name", LEARNING)
def test_each_fold_learns_again_and_nothing_from_its_own_rows(name):
    model, terms, options = LEARNING[name]

    def fitted(data):
        return fit_of(model, terms, data, **options)

    found = gk.cross_validate(fitted(DATA), FOLDS).predictions
    assert_close(found, by_hand(fitted, DATA, FOLDS), 1e-5)
    if name != "own function":  # which sees a fold's rows together, as in any prediction
        # Row 0 is held out with these, so its prediction cannot feel them.
        moved, others = DATA.copy(), (FOLDS == 0) & (DATA.index > 0)
        moved.loc[others, ["x", "z", "size", "count"]] += 2
        again = gk.cross_validate(fitted(moved), FOLDS).predictions
        assert again[0] == pytest.approx(found[0], rel=1e-5)
        assert again[1] != pytest.approx(found[1], rel=1e-3)


@pytest.mark.parametrize("terms", ["wt + factor(carb)", "ns(wt, 2) + factor(carb)"])
def test_a_level_that_only_its_fold_has_is_not_predicted(terms):
    fit = gk.lm(f"mpg ~ {terms}", CARS, contrasts={"factor(carb)": "contr.sum"})
    with pytest.warns(gk.GlmkitWarning, match="No prediction for 2 of the 32 rows"):
        found = gk.cross_validate(fit, np.arange(32) % 4)
    assert found.predictions.isna().equals(CARS["carb"] > 4)
    assert found.scores["mae"] == pytest.approx((found.predictions - CARS["mpg"]).abs().mean())
    training = fit.residuals[CARS["carb"] <= 4].abs().mean()
    assert found.to_frame().loc["mae", "Training"] == pytest.approx(training)
    assert "No prediction for 2" in str(found)


def test_a_value_beyond_the_breaks_of_its_fold_is_not_predicted():
    with pytest.warns(gk.GlmkitWarning, match="No prediction for 2 of"):
        found = gk.cross_validate(gk.lm("mpg ~ cut(hp, 2)", CARS), "loo").predictions
    assert set(found.index[found.isna()]) == {CARS["hp"].idxmin(), CARS["hp"].idxmax()}


@pytest.mark.parametrize("model", ["multinom", "lda"])
def test_a_class_that_only_its_fold_has_gets_no_chance(model):
    data = DATA.assign(kind=DATA["kind"].mask(DATA.index.isin([0, 3, 6]), "pq"))
    with pytest.warns(gk.GlmkitWarning, match="Only this fold has rows of pq"):
        found = gk.cross_validate(fit_of(model, "z", data), FOLDS)
    wanted = fit_of(model, "z", data[FOLDS != 0]).predict(data[FOLDS == 0], "prob")
    assert_close(found.predictions[FOLDS == 0], wanted.assign(pq=0)[["p", "pq", "q", "r"]])
    assert found.scores["log_loss"] == np.inf and 0 < found.scores["accuracy"] < 1


def test_folds_that_fail_or_separate_are_reported():
    with pytest.warns(gk.GlmkitWarning) as heard:
        found = gk.cross_validate(gk.lm("mpg ~ ns(wt, 2) + factor(carb > 6)", CARS), "carb")
    assert found.problems[["fold", "kind"]].to_numpy().tolist() == [[8, "failure"]]
    assert "Failure in 1 of the 6 folds" in str(heard[0].message) and "one level" in str(found)

    data = {"x": [1, 2, 3, 4, 5, 6], "y": [0, 0, 1, 0, 1, 1]}
    with pytest.warns(gk.SeparationWarning, match="2 of the 6 folds") as heard:
        found = gk.cross_validate(gk.glm("y ~ x", data, "binomial"), "loo")
    assert (found.problems["fold"].tolist(), len(heard)) == ([2, 3], 1)


@pytest.mark.parametrize("model", ["lm", "ridge"])
def test_a_function_of_the_other_rows_is_refused(model):
    with pytest.raises(gk.DataError, match="depends on the other rows"):
        gk.cross_validate(fit_of(model, "rank(x)"))


@pytest.mark.parametrize("terms", ["x", "ns(x, 2)"])
def test_arrays_follow_their_rows(terms):
    data = DATA.assign(x=DATA["x"].mask(DATA.index % 7 == 0), fold=FOLDS)
    options = {"weights": "n", "offset": "spare", "subset": "z < 1"}
    named = gk.cross_validate(gk.lm(f"size ~ {terms} + z", data, **options), "fold")
    arrays = {"weights": data["n"], "offset": data["spare"].to_numpy(), "subset": data["z"] < 1}
    fit = gk.lm(f"size ~ {terms} + far", data, context={"far": data["z"].to_numpy()}, **arrays)
    for folds in (FOLDS, data["fold"][::-1]):
        assert_close(gk.cross_validate(fit, folds).predictions, named.predictions)
    dealt = gk.cross_validate(fit, 3)
    assert_close(gk.cross_validate(fit, dealt.folds).predictions, dealt.predictions)
    other = gk.lm(f"size ~ {terms} + z", pl.from_pandas(data), **options)
    assert_close(gk.cross_validate(other, "fold").scores, named.scores)
    size, x = data["size"].to_numpy(), data["x"].to_numpy()  # noqa: F841
    loose = gk.cross_validate(gk.lm(f"size ~ {terms}"), FOLDS)
    assert_close(loose.scores, gk.cross_validate(gk.lm(f"size ~ {terms}", data), FOLDS).scores)


def test_copies_of_a_row_are_held_out_with_it():
    twice = gk.lm("mpg ~ wt", CARS, subset=np.tile(np.arange(32), 2))
    once = gk.cross_validate(gk.lm("mpg ~ wt", CARS), "loo").predictions
    assert_close(gk.cross_validate(twice, "loo").predictions, np.tile(once, 2))


def test_dealt_folds_are_seeded_even_and_share_each_class():
    fit = fit_of("lda")
    folds = gk.cross_validate(fit, 7, seed=4).folds
    assert folds.equals(gk.cross_validate(fit_of("qda"), 7, seed=4).folds)
    assert not folds.equals(gk.cross_validate(fit, 7, seed=5).folds)
    assert np.ptp(pd.crosstab(folds, DATA["kind"], margins=True)[:-1], axis=0).max() == 1


@pytest.mark.parametrize("terms", ["x + g", "ns(x, 3) + g"])
def test_threads_change_no_digit(terms, monkeypatch):
    fit = gk.glm(f"y ~ {terms}", many_rows(), "binomial")
    results = []
    for threads, seconds in ((1, np.inf), (3, 0)):
        monkeypatch.setattr(attempts, "_WORTH_THREADS", seconds)
        with threadpool_limits(threads):
            found = gk.cross_validate(fit, 4).predictions, fit.bootstrap(4).draws
            results.append([*found, fit.simulate(3, seed=1)])
    assert all(one.equals(other) for one, other in zip(*results, strict=True))


def test_warnings_on_threads_reach_the_result_and_leave_the_filters(monkeypatch):
    fit, filters = gk.glm("am ~ wt", CARS, "binomial"), list(warnings.filters)
    tables = []
    for seconds in (np.inf, 0):
        monkeypatch.setattr(attempts, "_WORTH_THREADS", seconds)
        with threadpool_limits(3), pytest.warns(gk.SeparationWarning) as heard:
            tables.append(fit.bootstrap(60).problems)
        assert [warning.filename for warning in heard] == [__file__]
    assert tables[0].equals(tables[1]) and warnings.filters == filters


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        (1, "folds must be a whole number, 2 or more"),
        (2.5, "folds must be a whole number"),
        (33, "only 32 rows"),
        ("cly", "Did you mean 'cyl'"),
        ("cyl + am", "one grouping only"),
        ([0, 1, 0], "folds has 3 values"),
        ([0] * 32, "folds has one value"),
        ([0, 1] * 15 + [None] * 2, "folds is missing in 2"),
    ],
)
def test_bad_folds(folds, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.cross_validate(gk.lm("mpg ~ wt", CARS), folds)


def test_limits():
    data = many_rows()
    with pytest.raises(gk.LimitError, match="24,000 folds"):
        gk.cross_validate(gk.glm("y ~ x", data, "binomial"), "loo")
    with pytest.raises(gk.DataError, match="in memory"):
        gk.cross_validate(gk.lm("y ~ x", pl.from_pandas(data).lazy()))
