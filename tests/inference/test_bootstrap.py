"""The bootstrap's draws are refits of its resamples, and its intervals are R's and cover."""

import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from every_model import DATA, fit_of
from oracle import assert_close, reference

import glmkit as gk
from glmkit.inference.resampling import attempts
from glmkit.inference.resampling.bootstrap_table import Bootstrap

CARS = gk.dataset("mtcars")


def resamples(fit, n, **options):
    """The labels of each one's rows, and the result for its coefficients."""
    seen = []
    fit.bootstrap(n, statistic=lambda r: seen.append(r.predict().index) or 0, **options)
    return seen[1:], fit.bootstrap(n, **options)


@pytest.mark.parametrize("method", ["percentile", "basic", "normal"])
def test_intervals_are_those_of_boot_ci(method):
    case = reference("validation")["bootstrap"]
    found = Bootstrap(pd.Series([case["estimate"]]), np.c_[case["draws"]], None, "", [])
    assert_close(found.confint(0.9, method), case[method], 1e-10)


@pytest.mark.parametrize("model", ["lm", "glm", "glm_nb", "multinom", "ridge"])
def test_draws_are_fits_to_the_resampled_rows(model):
    data = DATA.assign(x=DATA["x"].mask(DATA.index % 9 == 0))
    options = {"weights": "n", "subset": "z < 1.5"} | (
        {"penalty": None} if model == "ridge" else {}
    )
    fit = fit_of(model, data=data, **options)
    rows, found = resamples(fit, 3)
    assert [len(labels) for labels in rows] == [fit.nobs] * 3
    wanted = [fit_of(model, data=data.loc[labels], **options).tidy() for labels in rows]
    assert_close(found.draws, [table["estimate"] for table in wanted], 1e-4)
    errors = fit.bootstrap(3, statistic=lambda refit: refit.tidy()["std_error"]).draws
    assert_close(errors, [table["std_error"] for table in wanted], 1e-3)


def test_trials_and_offsets_follow_their_rows():
    data = gk.dataset("esoph").assign(shift=np.linspace(0, 1, 88))
    formula = "cbind(ncases, ncontrols) ~ tobgp"
    rows, found = resamples(gk.glm(formula, data, "binomial", offset=data["shift"]), 2)
    wanted = [gk.glm(formula, data.loc[r], "binomial", offset="shift").coefficients for r in rows]
    assert_close(found.draws, wanted, 1e-5)


@pytest.mark.parametrize("model", ["lm", "ridge"])
def test_a_basis_is_held(model):
    fit = fit_of(model, "poly(x, 2) + ns(z, 3)")
    columns = fit.model_matrix().iloc[:, 1:].set_axis(list("abcde"), axis=1)
    rows, found = resamples(fit, 2)
    refits = [fit_of(model, "a + b + c + d + e", DATA.join(columns).loc[labels]) for labels in rows]
    assert_close(found.draws, [refit.coefficients for refit in refits], 1e-6)


def test_clusters_are_drawn_whole_and_a_clustered_fit_implies_them():
    data = DATA.assign(firm=(DATA.index**2 % 101).astype(str))
    fit = gk.lm("size ~ x", data)
    rows, found = resamples(fit, 3, cluster="firm")
    for labels in rows:
        by_firm = labels.value_counts().reindex(data.index, fill_value=0).groupby(data["firm"])
        assert by_firm.nunique().max() == 1 and by_firm.first().sum() == by_firm.ngroups
    assert "51 clusters by firm" in str(found)
    assert fit.robust(cluster="firm").bootstrap(3).draws.equals(found.draws)
    other = gk.lm("size ~ x", pl.from_pandas(data))
    assert_close(other.bootstrap(3, cluster=data["firm"].to_numpy()).draws, found.draws)
    with pytest.raises(gk.OptionError, match="one grouping only, not firm, n"):
        fit.robust(cluster="firm + n").bootstrap(3)


def test_a_lost_level_spoils_only_the_coefficients_that_need_it():
    fit = gk.lm('mpg ~ wt + relevel(factor(pmin(carb, 5)), "5")', CARS)
    with pytest.warns(gk.GlmkitWarning, match="Lost level in"):
        rows, found = resamples(fit, 40)
    lost = [at for at, labels in enumerate(rows) if CARS.loc[labels, "carb"].max() < 5]
    assert lost and set(lost) <= set(found.problems["resample"])
    assert found.draws.drop(columns="wt").iloc[lost].isna().all(axis=None)
    slope = gk.lm("mpg ~ wt + factor(carb)", CARS.loc[rows[lost[0]]]).coefficients["wt"]
    assert found.draws["wt"][lost[0]] == pytest.approx(slope)
    assert found.to_frame()["Draws"].tolist()[:2] == [40 - len(lost), 40]
    with pytest.warns(gk.GlmkitWarning) as heard:
        fit.bootstrap(40, statistic=lambda refit: refit.coefficients.dropna().to_numpy())
    assert "statistic gave 5 numbers, and 6 for the fit" in str(heard[-1].message)


def test_separated_resamples_are_infinite_and_count_in_the_interval():
    with pytest.warns(gk.SeparationWarning, match="of the 100 resamples"):
        rows, found = resamples(gk.glm("am ~ wt", CARS, "binomial"), 100)
    weights = [CARS.loc[labels].groupby("am")["wt"] for labels in rows]
    apart = [at for at, by in enumerate(weights) if by.max()[1] < by.min()[0]]
    assert found.problems["resample"].tolist() == apart
    assert np.flatnonzero(found.draws["wt"] == -np.inf).tolist() == apart
    lower, upper = found.confint().loc["wt"]
    assert (found.std_errors["wt"], lower) == (np.inf, -np.inf) and -4 < upper < 0


def test_failures_are_counted():
    def fussy(refit):
        if refit.coefficients["wt"] < -6:
            raise ValueError("Too steep.")
        return refit.coefficients

    fit = gk.lm("mpg ~ wt", CARS)
    is_steep = fit.bootstrap(30).draws["wt"] < -6
    with pytest.warns(gk.GlmkitWarning, match=f"Failure in {is_steep.sum()} of the 30 .* Too st"):
        assert fit.bootstrap(30, statistic=fussy).draws["wt"].isna().equals(is_steep)
    rare = DATA.assign(kind=DATA["kind"].mask(DATA.index == 0, "s"))
    with pytest.warns(gk.GlmkitWarning, match="A class of kind has no rows"):
        fit_of("lda", "x", rare).bootstrap(10, statistic=lambda refit: refit.accuracy)


def test_a_statistic_has_the_whole_toolbox_and_the_callers_thread(monkeypatch):
    monkeypatch.setattr(attempts, "_WORTH_THREADS", 0)

    def statistic(refit):
        assert threading.current_thread() is threading.main_thread()
        wider = refit.update("~ . + hp")
        return {"hp": wider.coefficients["hp"], "error": refit.std_errors["wt"]}

    fit = gk.lm("mpg ~ wt", CARS)
    found = fit.robust().bootstrap(4, statistic=statistic)
    assert_close(found.draws["hp"], fit.update("~ . + hp").bootstrap(4).draws["hp"])
    assert found.estimates["error"] == pytest.approx(fit.std_errors["wt"])
    classes = fit_of("multinom")
    by_class = classes.bootstrap(2, statistic=lambda refit: refit.coefficients).draws
    assert_close(by_class["r"]["x"], classes.bootstrap(2).draws["r:x"], 1e-5)


def test_a_seed_fixes_each_draw_however_many_follow():
    fit = gk.lm("mpg ~ wt", CARS)
    assert fit.bootstrap(5, 1).draws.equals(fit.bootstrap(9, 1).draws.head())
    assert not fit.bootstrap(5, 1).draws.equals(fit.bootstrap(5, 2).draws)


def test_intervals_cover_where_the_models_own_do_not():
    rng, own, drawn = np.random.default_rng(5), 0, 0
    firm = np.arange(300) // 5
    for seed in range(80):
        x = rng.normal(size=60)[firm]
        y = x + rng.normal(size=60)[firm] + 0.3 * rng.normal(size=300)
        fit = gk.lm("y ~ x", {"x": x, "y": y})
        tables = fit.confint(0.9), fit.bootstrap(59, seed, cluster=firm).confint(0.9)
        hits = [table.iloc[1, 0] < 1 < table.iloc[1, 1] for table in tables]
        own, drawn = own + hits[0], drawn + hits[1]
    # 72 are expected, with a standard deviation of 2.7.
    assert own < 55 and 64 <= drawn < 80


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": 1}, "n must be a whole number, 2 or more"),
        ({"n": 10**9}, "n is limited to"),
        ({"seed": "a"}, "seed must be"),
        ({"statistic": "wt"}, "must be a function"),
        ({"statistic": lambda refit: None}, "must return a number"),
        ({"statistic": lambda refit: refit.vif}, "must return a number"),
        ({"cluster": "mpg > 0"}, "one value"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gk.GlmkitError, match=message):
        gk.lm("mpg ~ wt", CARS).bootstrap(**options)


def test_the_bootstrap_draws_the_estimates_of_a_table():
    fit = gk.lm("size ~ x + z", DATA)
    found = fit.bootstrap(5, statistic=lambda refit: refit.margins())
    assert_close(found.draws, fit.bootstrap(5).draws[["x", "z"]], 1e-6)
