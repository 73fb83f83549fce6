"""lmer, glmer and glmer_nb against lme4 and lmerTest, and what they refuse."""

import io
import re
from contextlib import nullcontext
from functools import cache, partial

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, numbers, reference
from scipy import stats

import glmkit as gk

R = reference("mixed")
d = pd.DataFrame(R["data"]).assign(gappy=numbers(R["data"]["gappy"]))
NEW = pd.DataFrame(R["new"])
CALLS = {
    "slopes": lambda d: gk.lmer("y ~ a * b + x + (x | g) + (1 | h)", d),
    "apart": lambda d: gk.lmer(
        "y ~ a + gappy + offset(w / 3) + (x || g)", d, reml=False, weights="w", subset="trials > 4"
    ),
    "nested": lambda d: gk.lmer("y ~ x + (1 | g/a)", d),
    "factor": lambda d: gk.lmer("y ~ a + x + (0 + a | g)", d),
    "logit": lambda d: gk.glmer("cbind(hits, trials - hits) ~ a + x + (x | g)", d, "binomial"),
    "counts": lambda d: gk.glmer(
        "count ~ a + x + offset(log(w)) + (1 | g) + (1 | h)", d, "poisson"
    ),
}


@cache
def fitted(name):
    with (
        pytest.warns(gk.BoundaryWarning, match="2 dimensions")
        if R[name]["singular"]
        else nullcontext()
    ):
        return CALLS[name](d)


def reloaded(fit):
    fit.save(file := io.BytesIO())
    file.seek(0)
    return gk.load(file)


def stacked(frames):
    return np.concatenate([frame.to_numpy().T.ravel() for frame in frames.values()])


@pytest.mark.parametrize("name", CALLS)
def test_a_fit_is_lme4s(name):
    fit, wanted = fitted(name), R[name]
    assert_close(fit.coef_table().iloc[:, :-1], numbers(wanted["table"])[:, :-1], 3e-4)
    assert_close([fit.loglik, fit.aic, fit.bic, fit.df_residual], wanted["figures"], 1e-8)
    assert fit.variance_components["grp"].tolist() == wanted["groups"]
    assert_close(fit.variance_components[["vcov", "sdcor"]], wanted["variances"], 1e-3)
    assert {g: list(frame.index) for g, frame in fit.random_effects.items()} == wanted["levels"]
    assert_close(stacked(fit.random_effects), wanted["effects"], atol=1e-4)
    assert_close(stacked(fit.random_effect_errors), wanted["errors"], 3e-4)
    assert_close(fit.resid("pearson").head(20), wanted["pearson"], atol=1e-4)
    assert fit.singular == wanted["singular"]


@pytest.mark.parametrize("name", CALLS)
def test_predictions_are_lme4s_before_and_after_saving(name):
    fit, wanted = fitted(name), R[name]
    for each in (fit, loaded := reloaded(fit)):
        assert_close(each.predict(NEW, "response", unseen="average"), wanted["new"], 1e-4)
        assert_close(each.predict(NEW.drop(columns="g"), random=False), wanted["typical"], 1e-4)
    assert str(loaded.summary()) == str(fit.summary())
    assert_close(stacked(loaded.random_effect_errors), stacked(fit.random_effect_errors))


@pytest.mark.parametrize("name", ["slopes", "logit"])
def test_the_summary_is_lme4s(name):
    text = str(fitted(name).summary())
    # The logit's intercept is near zero, so it is shown to more digits than lme4 settles.
    shown = partial(re.sub, r"(?<=\.\d{4})\d\d\b", "__")
    lines = (each.splitlines() for each in (text[text.index("Formula:") :], R[name]["text"]))
    found, wanted = ([shown(line.rstrip()) for line in each] for each in lines)
    assert found == wanted


def test_quadrature_and_theta_are_lme4s():
    fit = gk.glmer("cbind(hits, trials - hits) ~ x + (1 | g)", d, "binomial", quadrature=11)
    assert_close(fit.coef_table().iloc[:, :3], numbers(R["quadrature"]["table"])[:, :3], 1e-4)
    assert_close(fit.variance_components["sdcor"], R["quadrature"]["sd"], 1e-4)
    fit, wanted = gk.glmer_nb("count ~ a + x + offset(log(w)) + (1 | g)", d), R["theta"]
    assert_close([*fit.coefficients, fit.theta], [*wanted["coefficients"], wanted["theta"]], 1e-3)
    assert_close(fit.aic, wanted["aic"], 1e-8)


@pytest.mark.parametrize("type", [1, 2, 3, None])
def test_f_tests_are_lmertests_on_unbalanced_data(type):
    for fit in (fitted("slopes"), reloaded(fitted("slopes"))):
        assert_close(
            gk.anova(fit, type=type).to_frame(), R["slopes"]["anova"][(type or 3) - 1], 2e-4
        )


def test_type_2_does_not_depend_on_the_origin_of_a_number():
    formula = "y ~ x * a + (1 | g)"
    fit, moved = gk.lmer(formula, d), gk.lmer(formula, d.assign(x=d["x"] + 9))
    sequential = gk.anova(fit, type=1).to_frame().loc["a"]
    assert_close(gk.anova(moved, type=2).to_frame().loc["a"], sequential, 1e-5)


def test_the_errors_of_a_singular_glmer_allow_for_the_variances():
    with pytest.warns(gk.BoundaryWarning, match="correlation"):
        fit = gk.glmer("I(y > 0) ~ x + (x | h)", d, "binomial")
    assert_close(fit.coef_table().iloc[:, :2], R["bound"], 1e-3)


def test_means_have_satterthwaites_df():
    found = fitted("slopes").emmeans("a").to_frame()[["estimate", "std_error", "df"]]
    assert_close(found, R["slopes"]["means"], 1e-4)


def test_models_are_compared_by_maximum_likelihood():
    table = gk.anova(fitted("slopes"), fitted("nested"), gk.lm("y ~ x", d))
    assert_close(table.to_frame(), R["slopes"]["several"], 1e-5)
    assert "in place of REML" in str(table)
    for name in ("slopes", "counts"):
        assert_close(fitted(name).drop1("Chisq").to_frame(), R[name]["drop1"], 1e-4)
    assert_close(fitted("counts").deviance, R["counts"]["deviance"], 1e-5)


def test_a_wald_comparison_is_the_f_test():
    large = fitted("slopes")
    found = gk.anova(large.update("~ . - x"), large, test="Wald").to_frame().iloc[1, -3:]
    assert_close(found, gk.anova(large).to_frame().loc["x"].iloc[-3:])


@pytest.mark.parametrize("name", ["slopes", "factor"])
def test_random_terms_are_tested_on_the_boundary(name):
    found = fitted(name).test("random-effects").to_frame()
    assert_close(found.iloc[:, :3], R[name]["ranova"], 1e-6)
    ratio, df = found["statistic"], found["df"]
    fewer = np.nan_to_num(stats.chi2.sf(ratio, df - 1))
    assert_close(found["p_value"], (stats.chi2.sf(ratio, df) + fewer) / 2)


def test_the_last_random_term_is_tested_against_the_plain_model():
    pairs = [
        (gk.lmer("y ~ x + (1 | g)", d, reml=False), gk.lm("y ~ x", d).loglik),
        (gk.glmer("count ~ x + (1 | g)", d, "poisson"), gk.glm("count ~ x", d, "poisson").loglik),
        (gk.glmer_nb("count ~ x + (1 | g)", d), gk.glm_nb("count ~ x", d).loglik),
    ]
    amounts = d["count"] + 1.0
    best = stats.gamma.logpdf(amounts, *stats.gamma.fit(amounts, floc=0)).sum()
    pairs.append((gk.glmer("I(count + 1) ~ (1 | g)", d, "Gamma", link="log"), best))
    family = "tweedie(1.5)"
    pairs.append((gk.glmer("count ~ (1 | g)", d, family), gk.glm("count ~ 1", d, family).loglik))
    for fit, loglik in pairs:
        assert_close(fit.test("random-effects").to_frame()["loglik"], loglik)


def test_profile_intervals_are_lme4s():
    fit = fitted("nested")
    found = np.vstack([fit.variance_intervals().iloc[:, 1:], fit.confint()])
    assert_close(found, R["nested"]["profile"], atol=2e-4)


def test_shares_of_the_variance():
    fit = fitted("slopes")
    intercept, slope, covariance, crossed, noise = fit.variance_components["vcov"]
    random = (intercept + 2 * covariance * d["x"] + slope * d["x"] ** 2).mean() + crossed
    fixed = fit.predict(random=False).var()
    wanted = np.array([fixed, fixed + random]) / (fixed + random + noise)
    assert_close([fit.r_squared_marginal, fit.r_squared_conditional], wanted)
    assert_close(fit.icc, random / (random + noise))
    fit = gk.glmer("I(hits > 3) ~ x + (1 | g)", d, "binomial")
    assert_close(fit.icc, 1 / (1 + np.pi**2 / 3 / fit.variance_components["vcov"]))
    fit = gk.glmer("count ~ x + (1 | g) + (1 | row)", d.assign(row=d.index), "poisson")
    by_row, between = fit.variance_components["vcov"]
    assert_close(fit.icc, between / (between + by_row + np.log1p(1 / d["count"].mean())))


def test_a_singular_fit_names_its_bound():
    flat = d.assign(y=d["y"] - d.groupby("g")["y"].transform("mean"))
    with pytest.warns(gk.BoundaryWarning, match=r"variance of \(Intercept\) in g is zero"):
        fit = gk.lmer("y ~ (1 | g)", flat)
    assert fit.singular and "Singular fit" in str(fit.summary())
    assert_close(fit.std_errors, gk.lm("y ~ 1", flat).std_errors)
    assert fit.test("random-effects").to_frame()["p_value"].item() == 1
    within = gk.lm("y ~ factor(g) * x", d).residuals
    with pytest.warns(gk.BoundaryWarning, match=r"of \(Intercept\) and x in g is -1"):
        gk.lmer("y ~ x + (x | g)", d.assign(y=within + np.cos(d["g"]) * (1 - d["x"])))


@pytest.mark.parametrize(
    "lazy", [lambda d: pl.from_pandas(d).lazy(), lambda d: dd.from_pandas(d, 3)]
)
def test_lmer_reads_its_rows_in_batches(lazy):
    fit, whole = CALLS["apart"](lazy(d)), fitted("apart")
    assert_close(fit.coef_table(), whole.coef_table(), 1e-6)
    assert_close(fit.glance(), whole.glance(), 1e-6)
    assert_close(fit.score(), whole.score(), 1e-6)
    found = fit.predict(lazy(NEW), unseen="average")
    found = found.collect() if isinstance(found, pl.LazyFrame) else found.compute()
    assert_close(found.to_numpy(), R["apart"]["new"], 1e-4)


@pytest.mark.parametrize("group", ["day", "I(g / 3)", "factor(g)", "paste(g)", "as.character(day)"])
def test_a_grouping_may_have_any_type(group):
    data = d.assign(day=pd.Timestamp("2024-01-01") + pd.to_timedelta(d["g"], "D"))
    fit = gk.lmer(f"y ~ (1 | {group})", data)
    assert_close(reloaded(fit).predict(data), gk.lmer("y ~ (1 | g)", d).fitted_values, 1e-6)
    assert "day" not in group or fit.random_effects[group].index[0] == "2024-01-02"


@pytest.mark.parametrize("group", ["g", "factor(g)"])
def test_new_and_missing_groups(group):
    fit, new = gk.lmer(f"y ~ (1 | {group})", d), {"g": [1, 99, None]}
    mean, first = fit.coefficients.iloc[0], fit.random_effects[group].iloc[0, 0]
    assert_close(fit.predict(new, unseen="average"), [mean + first, mean, np.nan])
    assert_close(fit.predict(new, unseen="nan"), [mean + first, np.nan, np.nan])
    assert_close(fit.predict(new, random=False), [mean] * 3)
    with pytest.raises(gk.DataError, match=r"never saw: '99'.*unseen="):
        fit.predict(new)


def test_times_within_a_second_are_different_groups():
    fit = gk.lmer("y ~ (1 | t)", d.assign(t=pd.to_datetime(d["g"] * 250, unit="ms")))
    assert_close(fit.loglik, gk.lmer("y ~ (1 | g)", d).loglik)
    assert fit.random_effects["t"].index[0] == "1970-01-01 00:00:00.25"


def test_an_incomplete_row_needs_no_known_group():
    data = d.assign(g=d["g"].mask(d["gappy"].isna(), 99))
    fit = gk.lmer("y ~ gappy + (1 | g)", data)
    assert_close(fit.predict(data), fit.fitted_values.reindex(data.index))


def test_a_prediction_interval_is_for_a_new_group():
    fit, new = fitted("apart"), NEW.drop(columns="g")
    found = fit.predict(new, interval="prediction", se_fit=True, random=False)
    intercept, slope, noise = fit.variance_components["vcov"]
    variance = found["se_fit"] ** 2 + intercept + slope * new["x"] ** 2 + noise / new["w"]
    multiple = (found["upr"] - found["fit"]) / np.sqrt(variance)
    assert multiple.between(stats.t.ppf(0.975, 40), stats.t.ppf(0.975, 13)).all()
    own = fit.predict(interval="prediction", random=False)
    assert_close(own, fit.predict(d.loc[own.index], interval="prediction", random=False))


def test_simulations_have_new_effects_unless_they_are_conditional():
    fit, rows = fitted("slopes"), d.index[d["g"] == 3]
    drawn = fit.simulate(3000, seed=1).loc[rows]
    intercept, slope, covariance, crossed, noise = fit.variance_components["vcov"]
    z, h = np.column_stack([np.ones(len(rows)), d["x"][rows]]), d["h"][rows].to_numpy()
    wanted = z @ [[intercept, covariance], [covariance, slope]] @ z.T + crossed * (h[:, None] == h)
    assert_close(np.cov(drawn), wanted + noise * np.eye(len(rows)), 0.06, 0.08)
    given = fit.simulate(500, seed=1, conditional=True)
    assert_close(given.mean(axis=1), fit.fitted_values, atol=4 * fit.sigma / 500**0.5)


def test_the_bootstrap_refits_simulated_responses():
    fit = fitted("nested")
    draws, responses = fit.bootstrap(2, seed=4).draws, fit.simulate(2, seed=4)
    direct = CALLS["nested"](d.assign(y=responses["sim_2"]))
    wanted = [*direct.coefficients, *direct.variance_components["sdcor"]]
    assert_close(draws.iloc[1], wanted, 1e-4)


def test_groups_that_are_held_out_are_predicted_as_average():
    fit, folds = gk.lmer("y ~ x + (1 | g)", d), d["g"] % 2
    wanted = fit.update(data=d[folds == 0]).predict(d[folds == 1], random=False)
    assert_close(gk.cross_validate(fit, folds, unseen="average").predictions[folds == 1], wanted)


def test_random_effects_are_no_exposure():
    assert_close(fitted("counts").score(), fitted("counts").score(d))


def test_check_and_the_dispersion_test():
    fit = fitted("counts")
    squares = (fit.resid("pearson") ** 2).sum()
    assert_close(fit.test("dispersion").to_frame()["dispersion"], squares / fit.df_residual)
    assert [finding.kind for finding in fit.check()] == ["overdispersion"]
    assert not fitted("slopes").check()
    skewed = gk.lmer("count ~ x + (1 | g) + (1 | w)", d)
    assert [finding.kind for finding in skewed.check()] == ["few groups", "unequal variance"]


def test_reports_have_groups_variances_and_scales():
    text = str(gk.compare(fitted("slopes"), fitted("apart")))
    (line,) = [line for line in text.splitlines() if line.startswith("Var: x | g")]
    assert len(line.split()) == 6 and "Groups: h" in text and "REML" in text
    assert "typical group" in str(fitted("logit").margins("x"))
    assert "typical group" in " ".join(fitted("logit").plot_effect("x").get_title().split())


def test_the_caterpillar_plot_is_in_order():
    fit = fitted("slopes")
    ordered = fit.random_effects["g"].sort_values("(Intercept)", ascending=False)
    for ax, name in zip(fit.plot_random_effects().axes, ordered, strict=True):
        assert_close(ax.lines[-1].get_xdata(), ordered[name])
    assert_close(fit.plot().axes[0].collections[0].get_offsets()[:, 1], fit.residuals)


def test_a_doubt_of_the_structure_stays_with_the_fit():
    with pytest.warns(gk.SeparationWarning, match="never varies within a level of g"):
        fit = gk.glmer("I(g > 8) ~ x + (1 | g)", d, "binomial")
    assert "never varies" in str(reloaded(fit).summary())
    assert "separation" in [finding.kind for finding in fit.check()]


def test_update_changes_random_terms():
    assert fitted("slopes").update(". ~ . - (1 | h) - a:b").formula == "y ~ a + b + x + (x | g)"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: gk.lm("y ~ x + (1 | g)", d), r"\(1 \| g\) is a random term.*lmer"),
        (lambda: gk.zeroinfl("count ~ x | (1 | g)", d), "zeroinfl cannot fit"),
        (lambda: gk.lda("a ~ x", d).update("~ . + (1 | g)"), "lda cannot fit"),
        (lambda: gk.lm("y ~ x", d).add1("~ . + (1 | g)"), "scope is of fixed terms"),
        (lambda: fitted("slopes").drop1(scope="(1 | h)"), "scope is of fixed terms"),
        (lambda: gk.lmer("y ~ x", d), r"no random term.*lm\(\)"),
        (lambda: gk.lmer("y ~ x | g", d), "in brackets"),
        (lambda: gk.lmer("y ~ (y | g)", d), "both sides"),
        (lambda: gk.lmer("y ~ (1 | b)", d, subset="b == 'u'"), "b has one level, 'u'"),
        (lambda: gk.lmer("y ~ (1 | row)", d.assign(row=d.index)), "row has a level for each"),
        (lambda: gk.lmer("y ~ (x | two)", d.assign(two=d.index // 2)), "160 random effects"),
        (lambda: gk.lmer("y ~ h + (1 | h)", d), "already give each level of h"),
        (lambda: gk.lmer("y ~ (1 | g) + (1 | factor(g))", d), "same variation"),
        (lambda: gk.lmer("I(2 * x) ~ x + (1 | g)", d), "exactly"),
        (lambda: gk.glmer("y ~ (1 | g)", d), r"for lmer\(\)"),
        (lambda: gk.glmer("count ~ (1 | g)", d, "quasipoisson"), "no likelihood"),
        (lambda: gk.glmer("count ~ (x | g)", d, "poisson", quadrature=5), "one random effect"),
        (lambda: fitted("slopes").predict(NEW, se_fit=True), "random=False"),
        (lambda: fitted("slopes").predict(NEW.drop(columns="g")), "random=False"),
        (lambda: fitted("slopes").drop1("F"), r"anova\(fit\)"),
        (lambda: fitted("slopes").bootstrap(cluster="g"), "new groups"),
        (lambda: gk.anova(fitted("slopes"), fitted("nested"), test="Wald"), "likelihoods"),
        (lambda: gk.anova(fitted("slopes"), gk.lm("y ~ x", d).robust()), "plain fits"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(gk.GlmkitError, match=message):
        call()
