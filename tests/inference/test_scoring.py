"""Scores, curves and confusion tables, against R and against their definitions."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import DATA, fit_of
from oracle import assert_close, reference
from scipy import stats
from sklearn import metrics

import glmkit as gk

CARS, ESOPH = gk.dataset("mtcars"), gk.dataset("esoph")
TRAIN, TEST = DATA[:100], DATA[100:]
BINARY = 'I(kind == "r") ~ x + g'


def test_auc_with_ties_is_procs():
    fit = gk.glm("case ~ spontaneous + induced", gk.dataset("infert"), "binomial")
    assert fit.score()["auc"] == pytest.approx(reference("validation")["auc"], rel=1e-12)
    across, up = fit.plot_roc().lines[0].get_data()
    assert len(across) == 9 and np.trapezoid(up, across) == pytest.approx(fit.score()["auc"])


def test_weighted_binary_scores_on_new_rows():
    fit = gk.glm(BINARY, TRAIN, "binomial", weights="n")
    y, p, options = TEST["kind"] == "r", fit.predict(TEST, "response"), {"sample_weight": TEST["n"]}
    loss, auc = metrics.log_loss(y, p, **options), metrics.roc_auc_score(y, p, **options)
    wanted = {
        "deviance": 2 * loss * TEST["n"].sum(),
        "auc": auc,
        "gini": 2 * auc - 1,
        "brier": metrics.brier_score_loss(y, p, **options),
        "log_loss": loss,
        "accuracy": metrics.accuracy_score(y, p > 0.5, **options),
    }
    assert fit.score(TEST).to_dict() == pytest.approx(wanted)
    counts = metrics.confusion_matrix(y, p > 0.3, **options)
    assert_close(fit.confusion(TEST, 0.3).to_frame(), counts)
    assert fit.score(TEST, weights=1)["auc"] == pytest.approx(metrics.roc_auc_score(y, p))


def test_several_classes():
    fit = fit_of("multinom", data=TRAIN)
    y, p, found = TEST["kind"], fit.predict(TEST, "prob"), fit.score(TEST)
    assert found["auc"] == pytest.approx(metrics.roc_auc_score(y, p, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(y, p))
    assert found["brier"] == pytest.approx(((pd.get_dummies(y) - p) ** 2).sum(axis=1).mean())
    two = TEST[y != "q"]
    assert len(fit.plot_roc(two).get_legend().texts) == 2 and 0.5 < fit.score(two)["auc"] < 1


@pytest.mark.parametrize("model", ["glm", "multinom"])
def test_counts_score_as_their_trials_would(model):
    options = {"family": "binomial"} if model == "glm" else {}
    pair = "ncases, ncontrols" if model == "glm" else "ncontrols, ncases"
    fit = getattr(gk, model)(f"cbind({pair}) ~ agegp + tobgp", ESOPH, **options)
    long = ESOPH.melt(["agegp", "tobgp"], ["ncontrols", "ncases"])
    long = long.loc[long.index.repeat(long["value"])]
    each = gk.glm('I(variable == "ncases") ~ agegp + tobgp', long, "binomial")
    for found in (fit.score(), fit.score(ESOPH)):
        assert found["deviance"] == pytest.approx(fit.deviance)
        assert_close(found[1:], each.score()[1:], 1e-6)
    assert_close(fit.confusion(ESOPH).to_frame(), each.confusion().to_frame())


def test_gini_is_the_share_of_a_perfect_ranking():
    fit = fit_of("glm", "g")
    y, ranks = DATA["count"], stats.rankdata(fit.fitted_values.round(9))
    wanted = np.cov(y, ranks)[0, 1] / np.cov(y, stats.rankdata(y))[0, 1]
    assert fit.score()["gini"] == pytest.approx(wanted)


def test_exposure_is_no_skill():
    counts = fit_of("glm", offset="log(n)")
    rates = gk.glm("I(count / n) ~ x + z + g", DATA, "quasipoisson", weights="n")
    assert_close(
        counts.score(DATA)[["deviance", "gini"]], rates.score()[["deviance", "gini"]], 1e-5
    )
    charts = [[line.get_ydata() for line in f.plot_calibration().lines] for f in (counts, rates)]
    assert_close(*charts, 1e-5)
    assert fit_of("glm", "1", offset="log(n)").score()["gini"] == pytest.approx(0, abs=1e-12)


def test_calibration_groups_are_quantiles_with_wilson_intervals():
    fit = gk.glm(BINARY, TRAIN, "binomial")
    p, ax = fit.predict(TEST, "response"), fit.plot_calibration(TEST, groups=5)
    groups = pd.DataFrame({"p": p, "y": TEST["kind"] == "r"}).groupby(pd.qcut(p, 5, labels=False))
    assert_close(ax.lines[0].get_xydata(), groups.mean())
    limits = stats.binomtest(int(groups.sum()["y"][0]), 10).proportion_ci(method="wilson")
    assert_close(ax.collections[0].get_segments()[0][:, 1], limits, 1e-4)
    assert len(fit_of("glm", "g").plot_calibration().lines[0].get_ydata()) == 3


def test_a_sure_miss_keeps_its_digits():
    fit, new = gk.glm("am ~ wt", CARS, "binomial"), {"wt": [-20, 3], "am": [0, 1]}
    found, eta = fit.score(new), fit.predict(new).to_numpy()
    wanted = np.logaddexp(0, eta * [1, -1]).sum()
    assert (found["deviance"], found["log_loss"]) == pytest.approx((2 * wanted, wanted / 2))


def test_a_mean_that_the_family_rules_out_has_infinite_deviance():
    fit = gk.glm("carb ~ hp", CARS, "poisson", link="identity")
    found = fit.score({"hp": [-500, 100], "carb": [1, 2]})
    assert found["deviance"] == np.inf and np.isfinite(found["rmse"])


def test_rows_that_cannot_be_scored_are_counted():
    fit = gk.lm("size ~ x + twice", DATA.assign(twice=2 * DATA["x"]), weights="n")
    new = TEST.assign(twice=2 * TEST["x"]).astype({"n": float})
    whole = fit.score(new[5:])
    for row, column in zip(new.index, ["size", "x", "n"], strict=False):
        new.loc[row, column] = np.nan
    new.loc[103, "twice"], new.loc[104, "n"] = 9, 0
    with pytest.warns(gk.GlmkitWarning, match="4 of the 49 rows"):
        assert_close(fit.score(new), whole)


@pytest.mark.parametrize("response", ["side", "factor(n > 1)", "coded"])
def test_labels_of_a_binomial_response(response):
    data = DATA.assign(coded=pd.Categorical(1 + (DATA["n"] > 1)))
    fit = gk.glm(f"{response} ~ z", data, "binomial")
    assert_close(fit.score(data.astype({"coded": int})), fit.score())
    labels = {"side": ["left", "right"], "coded": [1, 2]}.get(response, [False, True])
    assert list(map(str, fit.confusion().to_frame().index)) in (
        list(map(str, labels)),
        ["FALSE", "TRUE"],
    )


@pytest.mark.parametrize("model", ["glm", "bayes_glm", "multinom"])
def test_lazy_frames_and_loaded_fits(model):
    fit = fit_of(model, weights="n")
    fit.save(file := io.BytesIO())
    loaded = gk.load(io.BytesIO(file.getvalue()))
    for lazy in (pl.from_pandas(DATA).lazy(), dd.from_pandas(DATA, 3)):
        assert_close(loaded.score(lazy), fit.score())
    assert_close(fit_of(model, data=pl.from_pandas(DATA).lazy(), weights="n").score(), fit.score())


POISSON = fit_of("glm", weights="n")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: POISSON.score(DATA.drop(columns="count")), "count"),
        (lambda: POISSON.score(DATA.drop(columns="n")), "lacks a column of weights = n"),
        (lambda: POISSON.score(DATA.assign(count=-1)), "such as -1, which the poisson"),
        (lambda: POISSON.score(DATA.assign(count="a")), "text or categories"),
        (lambda: POISSON.score(DATA.assign(x=np.nan)), "No row has both"),
        (lambda: POISSON.score(DATA, weights=-DATA["n"]), "negative"),
        (lambda: POISSON.score(weights="n"), "is for newdata"),
        (lambda: fit_of("glm", weights=DATA["n"]).score(DATA), "weights were an array"),
        (lambda: fit_of("lda").score(DATA.assign(kind="s")), "never saw"),
        (lambda: fit_of("lda").plot_roc(DATA.assign(kind="p")), "two classes"),
        (lambda: POISSON.plot_roc(), "is for classes"),
        (lambda: POISSON.plot_calibration(groups=1), "groups must be"),
        (lambda: POISSON.confusion(), "binomial family"),
        (lambda: gk.glm(BINARY, DATA, "binomial").confusion(threshold=50), "a probability"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(gk.GlmkitError, match=message):
        call()
