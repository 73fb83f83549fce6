"""What follows a fit of polr, where it differs from other models'."""

import warnings

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from oracle import assert_close, reference
from ordinal_cases import NOISES, derivative, row_logliks, simulated
from scipy import optimize, stats

import glmkit as gk
from glmkit.sklearn import FormulaClassifier

R = reference("ordinal")["toolbox"]
DATA = simulated()
INFERT = gk.dataset("infert").assign(y=lambda d: d["spontaneous"], kind=lambda d: d["case"] > 0)


@pytest.fixture(scope="module")
def fit():
    return gk.polr("y ~ education + kind + parity", INFERT)


def means(table):
    return table.to_frame()[["estimate", "std_error"]]


def slope_test(fit):
    return fit.test("proportional-odds").to_frame()


def test_emmeans_are_latent_unless_classes_are_asked_for(fit):
    assert_close(means(fit.emmeans("education")), R["latent"], 1e-6)
    assert "on the latent scale" in str(fit.emmeans("education"))
    assert_close(means(fit.emmeans("education", pairwise=True)), R["pairs"], 1e-6)
    assert_close(means(fit.emmeans("kind", trend="parity")), R["trend"], 1e-6)
    assert_close(means(fit.emmeans("education", type="response")), R["probabilities"], 1e-6)
    assert_close(means(fit.emmeans("y | kind")), R["classes"], 1e-6)


def test_sandwiches_and_deletions_are_rs(fit):
    assert_close(fit.robust().tidy()["std_error"], R["sandwich"], 1e-6)
    assert_close(fit.robust(cluster="stratum").tidy()["std_error"], R["clustered"], 1e-3)
    assert_close(fit.drop1("Chisq").to_frame()["LRT"][1:], R["drop1"], 1e-6)


def test_ratios_are_of_the_slopes(fit):
    table = fit.ratios(method="profile").to_frame()
    assert table.index[:3].tolist() == ["education0-5yrs", "education6-11yrs", "education12+ yrs"]
    assert_close(table.iloc[-1, 1:3], np.exp(fit.confint().loc["parity"]))
    assert "higher class" in str(fit.ratios())
    with pytest.raises(gk.OptionError, match="probit"):
        fit.update(link="probit").ratios()


@pytest.mark.parametrize("name", ["year", "1|2"])
@pytest.mark.parametrize("rows", [12, 200])
def test_a_profile_limit_raises_the_deviance_by_the_quantile(name, rows):
    data = simulated(rows).assign(year=lambda d: 20 + d["x"])
    fit = gk.polr("y ~ year", data)
    x, y, coef = data[["year"]].to_numpy(), data["y"].to_numpy(), fit.tidy()["estimate"].to_numpy()
    at, vcov = fit.vcov.index.get_loc(name), fit.vcov.to_numpy()

    def deviance(others, value):
        return np.fmin(-2 * row_logliks(np.insert(others, at, value), x, y).sum(), 1e9)

    for limit in fit.confint(parm=name).iloc[0]:
        start = np.delete(coef + vcov[at] / vcov[at, at] * (limit - coef[at]), at)
        with np.errstate(all="ignore"):
            least = optimize.minimize(deviance, start, (limit,), "Nelder-Mead").fun
        assert least - fit.deviance == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_every_table_of_terms_agrees():
    large, small = gk.polr("y ~ x + g + z", DATA), gk.polr("y ~ x + z", DATA)
    for test in ("Chisq", "Rao", "Wald"):
        between = gk.anova(small, large, test=test).to_frame().iloc[1, -1]
        last = gk.anova(gk.polr("y ~ x + z + g", DATA), test=test).to_frame().iloc[-1, -1]
        assert between == pytest.approx(last, rel=1e-5)
    assert large.hypothesis(["g1", "g2"]).joint.p_value == pytest.approx(last)
    with pytest.raises(gk.DataError, match="links"):
        gk.anova(small.update(link="probit"), large)


@pytest.mark.parametrize("robust", [False, True])
def test_type_3_tests_are_those_of_sum_contrasts(robust):
    fits = [gk.polr("y ~ x * g", DATA, contrasts=c) for c in (None, {"g": "contr.sum"})]
    tables = [gk.anova(each.robust() if robust else each, type=3).to_frame() for each in fits]
    assert_close(*tables, 1e-5)


def test_a_threshold_can_be_named_in_a_hypothesis(fit):
    gap = fit.hypothesis("`1|2` - `0|1`").to_frame()["estimate"]
    assert_close(gap, np.diff(fit.thresholds))


@pytest.mark.parametrize("link", NOISES)
def test_errors_of_margins_are_by_the_delta_method(link):
    fit = gk.polr("y ~ x + offset(o / 2)", DATA, link)

    def effects(coef):
        cuts = coef[1:, None] - (coef[0] * DATA["x"] + DATA["o"] / 2).to_numpy()
        return -coef[0] * np.diff(NOISES[link].pdf(cuts).mean(axis=1), prepend=0, append=0)

    gradients = derivative(effects, coef := fit.tidy()["estimate"].to_numpy())
    errors = np.sqrt(np.diag(gradients.T @ fit.vcov.to_numpy() @ gradients))
    assert_close(means(fit.margins("x")).T, [effects(coef), errors], 1e-4)


def test_an_offset_from_an_array_is_given_again_for_new_rows():
    fit = gk.polr("y ~ x", DATA, offset=DATA["o"].to_numpy())
    assert_close(fit.predict(DATA, "prob", offset=DATA["o"]), fit.fitted_values)
    assert fit.predict(DATA, offset="o").equals(fit.predict())
    assert fit.predict(dd.from_pandas(DATA), offset="o").compute().tolist() == list(fit.predict())
    assert fit.plot().get_xlabel() == fit.plot_effect().get_xlabel() == "x"
    with pytest.raises(gk.OptionError, match="no offset"):
        gk.polr("y ~ x", DATA).predict(DATA, offset="o")


def test_an_unseen_level_is_averaged_on_the_latent_scale():
    fit = gk.polr("y ~ g", DATA)
    below = fit.predict({"g": [9]}, "prob", unseen="average").cumsum(axis=1).iloc[0, :-1]
    assert_close(below, stats.logistic.cdf(fit.thresholds - fit.coefficients.sum() / 3))


def test_resampling_reports_a_class_that_is_lost():
    fit = gk.polr("y ~ x", DATA.assign(y=DATA["y"].mask(DATA.index == 0, 9)))
    with pytest.warns(gk.GlmkitWarning):
        assert gk.cross_validate(fit, 3, seed=1).predictions.loc[0, 9] == 0
    with pytest.warns(gk.GlmkitWarning):
        assert "class of y has no rows" in " ".join(str(fit.bootstrap(10, seed=1)).split())


def test_scikit_learn_keeps_the_order_of_a_categorical():
    y = pd.Series(pd.Categorical.from_codes(DATA["y"], list("dbca"), ordered=True))
    model = FormulaClassifier("~ x", "polr").fit(DATA[["x"]], y)
    wanted = gk.polr("y ~ x", DATA.assign(y=y)).fitted_values
    assert_close(model.predict_proba(DATA[["x"]]), wanted[model.classes_])


def test_the_slope_test_is_the_score_test_of_the_wider_model():
    fit = gk.polr("y ~ x + g + offset(o / 2)", DATA, "probit", weights="n")
    x, weights = fit.model_matrix().to_numpy(), DATA["n"].to_numpy()
    counts = weights * (DATA["y"].to_numpy() == np.arange(4)[:, None])

    def logs(free):
        cuts = free.reshape(3, 4) @ x.T - DATA["o"].to_numpy() / 2
        return np.log(np.diff(stats.norm.cdf(cuts), axis=0, prepend=0, append=1))

    free = np.c_[fit.thresholds, -np.tile(fit.coefficients, (3, 1))].ravel()
    scores, blend = derivative(logs, free), 0.1 * counts + 0.9 * weights * np.exp(logs(free))
    gradient = np.einsum("pcr,cr->p", scores, counts)
    information = np.einsum("pcr,qcr,cr->pq", scores, scores, blend)
    for term, freed in {"Overall": [0, 1, 2, 3], "x": [0, 1], "g": [0, 2, 3]}.items():
        basis = np.c_[np.kron(np.eye(3), np.eye(4)[:, freed]), np.tile(np.eye(4), (3, 1))]
        along = gradient @ basis
        statistic = along @ np.linalg.pinv(basis.T @ information @ basis, 1e-10) @ along
        assert_close(slope_test(fit).loc[term][:2], [statistic, 2 * (len(freed) - 1)], 1e-5)


def test_the_slope_test_is_near_ordinals_likelihood_ratios(fit):
    assert_close(slope_test(fit)["statistic"][1:], R["nominal"], 0.1, 1.0)


@pytest.mark.parametrize(("rows", "levels", "least"), [(300, 3, 0.02), (80, 8, 0)])
def test_the_slope_test_holds_its_size(rows, levels, least):
    data, rng, p_values = simulated(rows, levels=levels), np.random.default_rng(0), []
    eta = 1.5 * data["x"].to_numpy() + np.sin(data["g"].to_numpy(int))
    for noise in rng.logistic(size=(200, rows)):
        data["y"] = np.digitize(eta + noise, [-1.5, 0, 1.5])
        with warnings.catch_warnings(action="ignore", category=gk.SeparationWarning):
            p_values.append(slope_test(gk.polr("y ~ x + g", data))["p_value"].iloc[0])
    assert least <= np.mean(np.less(p_values, 0.05)) < 0.08
    assert min(p_values) > 5e-4


def test_check_names_the_term_whose_slopes_differ():
    data, rng = simulated(2000), np.random.default_rng(1)
    assert not gk.polr("y ~ x + g + z", data).check()
    spread = np.where(data["g"] == 1, 3, 1)
    data["y"] = np.digitize(data["x"] + spread * rng.logistic(size=2000), [-1, 0, 1])
    (finding,) = gk.polr("y ~ x + g + z", data).check()
    assert finding.kind == "non-proportional odds"
    assert "most clearly for g," in finding.message


def test_many_classes_are_pooled_for_the_test():
    data = simulated(3000, 40).assign(y=lambda d: d["y"].clip(15))
    table = gk.polr("y ~ x + z", data).test("proportional-odds")
    assert table.to_frame()["df"].tolist() == [18, 9, 9]
    assert table.to_frame()["p_value"].min() > 0.01
    assert "pooled into 11 groups" in str(table)


def test_the_slope_test_leaves_out_what_is_aliased_or_separated():
    data = DATA.assign(y=DATA["y"].mask(DATA["g"] == 2, 3))
    with pytest.warns(gk.SeparationWarning):
        fit = gk.polr("y ~ x + g + I(2 * x)", data)
    rest = gk.polr("y ~ x + g", data, subset="g != 2")
    assert_close(slope_test(fit), np.vstack([slope_test(rest), [np.nan, 0, np.nan]]), 1e-4)


@pytest.mark.parametrize("formula", ["y ~ 1", "y > 1 ~ x"])
def test_the_slope_test_needs_slopes_and_two_thresholds(formula):
    fit = gk.polr(formula, DATA)
    with pytest.raises(gk.DataError, match="three classes and a term"):
        fit.test("proportional-odds")
    assert not fit.check()


def test_lack_of_fit_is_against_each_patterns_own_shares():
    fit, saturated = gk.polr("y ~ g", DATA), gk.multinom("y ~ g", DATA)
    found = fit.test("lack-of-fit").to_frame().iloc[0]
    assert_close(found[["statistic", "df"]], [fit.deviance - saturated.deviance, 4], 1e-6)


@pytest.mark.parametrize("lazily", [lambda d: pl.from_pandas(d).lazy(), dd.from_pandas])
def test_batches_give_the_analysis_in_memory(lazily):
    data = DATA.assign(g=DATA["g"].astype(str), firm=DATA.index % 40)[:100]
    options = {"link": "cauchit", "weights": "n", "offset": "o / 3"}
    held, lazy = (gk.polr("y ~ x + g", each, **options) for each in (data, lazily(data)))
    assert_close(lazy.robust(cluster="firm").vcov, held.robust(cluster="firm").vcov, 1e-5)
    assert_close(lazy.confint(parm="x"), held.confint(parm="x"), 1e-5)
    assert_close(slope_test(lazy), slope_test(held), 1e-5)
